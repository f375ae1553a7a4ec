"""The table of a run against its baseline."""

from collections.abc import Sequence

from rich.console import Console

from samestep.results.comparison import Change
from samestep.results.records import Result
from samestep.results.runs import Run
from samestep.results.units import milliseconds
from samestep.terminal.console import make_table, who


def print_comparison(console: Console, baseline: Run, changes: Sequence[Change]) -> None:
    console.print(f"\nCompared with run {baseline.number} of {baseline.datetime[:10]}", style="bold")
    table = make_table(["", "", "", ""], ["before, ms", "now, ms", "ratio"])
    for change in changes:
        result = change.after or change.before
        assert result
        ratio = f"{change.ratio:.2f}" if change.ratio else ""
        table.add_row(result.model, *who(result), _time(change.before), _time(change.after), ratio)
    console.print(table)


def _time(result: Result | None) -> str:
    return "not run" if result is None else milliseconds(result.step_seconds) if result.samples else result.status
