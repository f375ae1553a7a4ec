"""The tables of `samestep infer`: one for each model, batch size and place."""

from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from samestep.compare.answer import original_among, speed
from samestep.compare.latency import best_within
from samestep.report.terminal.console import Footnotes, make_table
from samestep.report.terminal.timings import print_findings
from samestep.results.records import FEWEST_TAIL_CALLS, Result
from samestep.results.table import Place, Table, tables
from samestep.results.units import FEW_CALLS, duration, figure, milliseconds, size
from samestep.worker.contract import OWN_STYLES


def print_servings(console: Console, results: Sequence[Result], max_latency: float | None) -> None:
    for table in tables(results):
        footnotes = Footnotes()
        console.print(f"\n{table.heading}", style="bold")
        console.print(f"{table.results[0].parameters:,} parameters; from host memory to host memory", style="dim")
        for place in table.places:
            _print_place(console, table, place, footnotes)
        if any(each.calls < FEWEST_TAIL_CALLS for each in table.timed):
            console.print(f"( ) {FEW_CALLS}")
        print_findings(console, table, footnotes)
    for model, data in dict.fromkeys((each.model, each.data) for each in results):
        own = [each for each in results if (each.model, each.data) == (model, data)]
        if max_latency and (answer := best_within(own, max_latency)):
            console.print(f"\n{model} on {data}: {answer}", style="bold")


def _print_place(console: Console, table: Table, place: Place, footnotes: Footnotes) -> None:
    results = [each for each in table.results if Place.of(each) == place]
    original, best = original_among(results), table.ranking(place)[:1]
    columns = ["median\nms", "p95\nms", "p99\nms", "examples\na second", "first\nanswer", "peak\nmemory"]
    shown = make_table([str(place), ""], columns + ["speed"] * bool(original))
    for result in sorted(results, key=_rank):
        if not result.samples:
            shown.add_row(result.framework_name, result.style, footnotes.mark(result))
            continue
        assert result.p95_seconds and result.p99_seconds and result.first_answer_seconds and result.peak_rss_bytes
        mark, p99 = "*" if result in best else "~" * result.noisy, milliseconds(result.p99_seconds)
        cells = [
            milliseconds(result.p95_seconds),
            f"({p99})" if result.calls < FEWEST_TAIL_CALLS else p99,
            figure(result.batch_size / result.step_seconds),
            duration(result.first_answer_seconds),
            size(result.peak_rss_bytes),
        ]
        if original and not (original.noisy or result.noisy):
            cells.append(f"{figure(speed(result, original).value)}×")
        median = Text(mark + milliseconds(result.step_seconds), "bold green" if result in best else "")
        shown.add_row(result.framework_name, result.style, median, *cells)
    console.print(shown)


def _rank(result: Result) -> tuple[int, float]:
    own = OWN_STYLES.index(result.style) if result.style in OWN_STYLES else len(OWN_STYLES)
    return own, 0 if own == 0 else result.step_seconds if result.samples else float("inf")
