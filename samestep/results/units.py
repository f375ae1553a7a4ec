"""Numbers as people read them: three significant digits."""

import math


def figure(value: float) -> str:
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
