"""Counts and lists, short enough for a note or a one-line error."""

from collections.abc import Iterable

SHOWN = 5


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


def quoted(value: object) -> str:
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(values: Iterable[object]) -> str:
    every = list(values)
    rest = f" and {len(every) - SHOWN:,} more" if len(every) > SHOWN else ""
    return ", ".join(map(quoted, every[:SHOWN])) + rest
