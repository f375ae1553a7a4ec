"""The tables of `samestep train`."""

from collections.abc import Sequence

from rich.console import Console

from samestep.report.terminal.console import make_table, who
from samestep.results.records import Result
from samestep.results.table import Place, Table, tables
from samestep.results.units import duration, figure, milliseconds

STARVED = 0.1  # of the time, waiting for input


def print_trainings(console: Console, results: Sequence[Result]) -> None:
    for table in tables(results):
        if not table.timed:
            continue
        first = table.timed[0]
        assert first.curves
        target, score = first.target, first.curves.score
        console.print(f"\nThe trained {table.heading}", style="bold")
        headings = [f"test\n{score}", "last\nloss", "with\nset-up", "predictions\na second", "latency\nms"]
        shown = make_table(["", "", ""], headings + ([f"time to\n{target:g}"] if target else []))
        for result in table.timed:
            assert result.curves
            cells = [
                f"{result.curves.scores[-1]:.4f}",
                f"{result.curves.loss[-1]:.4f}",
                duration(result.curves.seconds[-1] + (result.extraction.seconds if result.extraction else 0)),
                figure(result.predictions_per_second) if result.predictions_per_second else "–",
                milliseconds(result.latency_seconds) if result.latency_seconds else "–",
            ]
            if target:
                cells.append("never" if result.seconds_to_target is None else duration(result.seconds_to_target))
            shown.add_row(*who(result), *cells)
        console.print(shown)
        if first.guessing is not None:
            guess = "the same number" if score == "error" else "the commonest class"
            console.print(f"Always answering {guess} gives an {score} of {first.guessing:.4f}.")
        if first.extraction:
            _print_stages(console, table)


def _print_stages(console: Console, table: Table) -> None:
    shown, remarks = make_table(["", "", ""], ["decoding", "features", "examples\na second", "classifier"]), []
    for result in table.timed:
        stage = result.extraction
        assert stage
        computing = stage.seconds - stage.waiting_seconds
        times = stage.decode_seconds, stage.seconds, result.training_seconds - stage.seconds
        decoding, features, classifier = map(duration, times)
        shown.add_row(*who(result), decoding, features, figure(stage.examples / stage.seconds), classifier)
        where = f"{result.framework_name} on {Place.of(result)}"
        if (share := stage.waiting_seconds / stage.seconds) > STARVED:
            remarks.append(f"Loading starves {where}: it waited for input {share:.0%} of the time.")
        if (times_longer := stage.decode_seconds / computing) > 1:
            remarks.append(f"Decoding would starve {where}: it takes {figure(times_longer)}× as long as the features.")
    console.print("\nThe training pictures are decoded once for all, and pass through the frozen body once:")
    console.print(shown)
    for remark in remarks:
        console.print(remark, style="yellow")
