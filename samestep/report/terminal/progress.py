"""A progress bar that is drawn only between blocks of steps: a refreshing thread would disturb the timings."""

import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress

from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from samestep.measure.case import Case
from samestep.report.terminal.console import make_console
from samestep.results.records import Result
from samestep.results.units import duration, milliseconds
from samestep.run.scheduler import Observer


class Progress(Observer):
    """On a terminal, one line that changes. In a log, a line for each event."""

    def __init__(self) -> None:
        self.console = make_console(stderr=True)
        self.live = Live(console=self.console, auto_refresh=False, transient=True, redirect_stdout=False)
        self.waiting: Counter[str] = Counter()  # by framework, whose import sets much of a case's length
        self.lengths: dict[str, list[float]] = defaultdict(list)
        self.done, self.began = 0, 0.0
        self.case: Case | None = None

    def __enter__(self) -> "Progress":
        if self.console.is_terminal:
            self.live.start()
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):  # the terminal may have been closed
            self.live.stop()

    def expect(self, cases: Sequence[Case]) -> None:
        self.waiting.update(case.framework.label for case in cases)

    def begin(self, case: Case) -> None:
        self.case, self.began = case, time.monotonic()
        self._draw("")

    def announce(self, text: str) -> None:
        if self.case and self.console.is_terminal:
            self._draw(text)
        else:
            self.console.print(f"  {text}" if self.case else text, soft_wrap=True)

    def end(self, result: Result) -> None:
        self.lengths[result.label].append(time.monotonic() - self.began)
        self.waiting[result.label] -= 1
        self.done, self.case = self.done + 1, None
        if not self.console.is_terminal or result.status == "failed":
            outcome = f"{milliseconds(result.step_seconds)} ms" if result.samples else result.status
            self.console.print(f"{self._count()} {result.name}: {outcome}{self._left()}", soft_wrap=True)

    def _count(self) -> str:
        return f"{self.done}/{self.done + self.waiting.total()}"

    def _left(self) -> str:
        everything = [length for lengths in self.lengths.values() for length in lengths]
        if not everything or not self.waiting.total():
            return ""
        seconds = sum(
            count * statistics.fmean(self.lengths[name] or everything) for name, count in self.waiting.items()
        )
        return f", {duration(max(1, seconds))} left"

    def _draw(self, text: str) -> None:
        if self.case and self.console.is_terminal:
            bar = Table.grid(padding=(0, 1))
            total = self.done + self.waiting.total()
            bar.add_row(ProgressBar(total, self.done, width=20), Text(f"{self._count()}{self._left()}"))
            bar.add_row("", f"{self.case.name}\n{text}".strip())
            self.live.update(bar, refresh=True)
