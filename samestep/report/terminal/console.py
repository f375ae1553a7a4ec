"""The look that all tables share."""

import codecs
import io
import shutil
import sys
from collections.abc import Iterable
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from samestep.launch.local import failure_log
from samestep.results.records import Result
from samestep.results.table import Place
from samestep.results.units import printable

WIDTH = 100
_LOOKALIKES = {"×": "x", "–": "-", "−": "-", "·": "|", "…": ".", "≈": "~"}


def _lookalikes(error: UnicodeError) -> tuple[str, int]:
    """For a terminal whose encoding lacks a character."""
    assert isinstance(error, UnicodeEncodeError)
    return "".join(_LOOKALIKES.get(each, "?") for each in error.object[error.start : error.end]), error.end


codecs.register_error("samestep-lookalikes", _lookalikes)


class _Console(Console):
    def render_str(self, text: str, **settings: Any) -> Text:
        return super().render_str(printable(text), **settings)


def make_console(stderr: bool = False) -> Console:
    """Without markup or escape codes, so that users' names stay text."""
    if isinstance(stream := sys.stderr if stderr else sys.stdout, io.TextIOWrapper):
        stream.reconfigure(errors="samestep-lookalikes")
    width = max(WIDTH if not stderr else 0, min(WIDTH, shutil.get_terminal_size((WIDTH, 24)).columns))
    return _Console(width=width, stderr=stderr, markup=False, highlight=False, emoji=False)


def make_table(left: Iterable[str], right: Iterable[str] = ()) -> Table:
    """Columns of words, then columns of numbers."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading in left:
        table.add_column(heading, overflow="fold")
    for heading in right:
        table.add_column(heading, justify="right", overflow="fold")
    return table


def who(result: Result) -> tuple[str, str, str]:
    """The first cells of a case's own row."""
    return result.framework_name, result.style, str(Place.of(result))


class Footnotes:
    """The reasons for empty cells, each given once."""

    def __init__(self) -> None:
        self.numbers: dict[tuple[str, str], int] = {}

    def mark(self, result: Result) -> str:
        return f"[{self.numbers.setdefault((result.status, result.reason), len(self.numbers) + 1)}]"

    def print(self, console: Console) -> None:
        for (status, reason), number in self.numbers.items():
            console.print(f"[{number}] {status}: {reason}", style="red" if status == "failed" else "yellow")


def print_failure_hint(console: Console, results: Iterable[Result]) -> None:
    logs = {failure_log(result.label) for result in results if result.status == "failed"}
    for log in sorted(log for log in logs if log.exists()):
        console.print(f"The log of the last failure is in {log}", soft_wrap=True)
