"""Numbers and names as people read them."""

import math
import re

FEW_CALLS = "Under 100 calls were timed, so this p99 is the slowest of them. --calls takes more."


def figure(value: float) -> str:
    """To three significant digits."""
    if value == 0:
        return "0"
    return f"{value:,.{max(0, 2 - math.floor(math.log10(abs(float(f'{value:.3g}')))))}f}"


def milliseconds(seconds: float) -> str:
    return figure(seconds * 1000)


def duration(seconds: float) -> str:
    for unit, size, below in (("ms", 1e-3, 100), ("s", 1, 100), ("min", 60, 100), ("h", 3600, 100)):
        if (value := seconds / size) < below:
            return f"{value:.0f} {unit}" if value >= 9.95 else f"{value:.2g} {unit}"
    return f"{seconds / 86400:,.0f} d"


def size(count: float) -> str:
    power = min(4, int(math.log10(max(1, float(f"{count:.3g}")))) // 3)
    return f"{figure(count / 1000**power)} {'kMGT'[power - 1]}B" if power else f"{count:.0f} B"


def ratio(value: float) -> str:
    if value < 0.095:
        return f"{value:.2g}×"
    return f"{value:.2f}×" if value < 0.995 else f"{value:.1f}×" if value < 99.5 else f"{value:.0f}×"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def noise_note(lost: list[float]) -> str:
    """For timings from which other programs took these shares."""
    shares = " to ".join(dict.fromkeys(f"{share:.0%}" for share in (min(lost), max(lost))))
    return f"Too noisy to rank: other programs took {shares} of the cores. Run it again on a quiet machine."


def printable(text: str) -> str:
    """Without the codes that would command a terminal or reorder a line, and without bytes that are no text."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]", " ", text)


def shortened(text: str, length: int) -> str:
    """With its end, where similar names often differ."""
    return text if len(text) <= length else f"{text[: length - 7]}…{text[-6:]}"
