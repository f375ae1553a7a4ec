"""The errors that end in a message instead of a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class BadInput(Exception):
    """An option or a file is wrong. The message names it, the cause and what to try."""


class NoTiming(Exception):
    """A case ends without a timing. The message is the reason shown in its place."""

    status: str


class Unavailable(NoTiming):
    """This machine can't run the case."""

    status = "unavailable"


class Unsupported(NoTiming):
    """The framework can't run the case."""

    status = "unsupported"


class Failed(NoTiming):
    """The case computed something else, crashed or missed a deadline."""

    status = "failed"


def unknown(what: str, value: object, choices: Iterable[str], otherwise: str = "") -> BadInput:
    """The one-line error for a value that is not among `choices`."""
    names = list(choices)
    close = get_close_matches(str(value).lower(), names, n=1)
    hint = f" (did you mean {close[0]}?)" if close else ""
    return BadInput(f"unknown {what} {value!r}{hint}; choose from {', '.join(names)}{otherwise}")
