"""Served models: throughput against latency, and each case's figures."""

from collections.abc import Sequence

from samestep.compare.intervals import Estimate
from samestep.report.charts import Axis, Lines, Point, Series, reach
from samestep.report.document import Figure, Line, Section, Span, Table
from samestep.report.parts import margin, remarks, sheet_table
from samestep.report.sheets import Entry, Sheet, grouped
from samestep.results.records import FEWEST_TAIL_CALLS, Result
from samestep.results.table import Place
from samestep.results.units import FEW_CALLS, figure, milliseconds, shortened


def serving(sheets: Sequence[Sheet]) -> Section:
    introduction = (
        "The median time of a call, from inputs in host memory to outputs there. Below it stand its 95% interval, "
        "the examples a second, and the times within which 95% and 99% of the calls ended."
    )
    caption = "Each framework in its fastest style, with a point for each batch size. Up and to the left is better."
    panels = [panel for own in by_model(sheets) for place in own[0].shown if (panel := _panel(own, place))]
    chart = Figure("serving", "Throughput against latency", caption, panels, slides=True)
    return Section("serving", "Serving", [introduction], figure=chart, tables=list(map(_table, sheets)))


def by_model(sheets: Sequence[Sheet]) -> list[list[Sheet]]:
    """The sheets of one model on one machine, from the smallest batch up."""
    groups = grouped(sheets, lambda sheet: (sheet.machine, sheet.first.model, sheet.first.data, sheet.first.precision))
    return [sorted(own, key=lambda sheet: sheet.first.batch_size) for own in groups.values()]


def tails(result: Result) -> str:
    assert result.p95_seconds and result.p99_seconds
    p99 = milliseconds(result.p99_seconds)
    return f"p95 {milliseconds(result.p95_seconds)}, p99 {f'({p99})' if result.calls < FEWEST_TAIL_CALLS else p99} ms"


def _table(sheet: Sheet) -> Table:
    def cell(entry: Entry) -> Line:
        look = "strong" if entry.ties_with(sheet.rankings[entry.place][0]) else ""
        rate = f"{margin(entry.cost)} · {figure(entry.result.batch_size / entry.cost.value)}/s"
        median = Span(entry.show(entry.cost.value), entry.anchor, look)  # type: ignore[arg-type]
        return [median, Span(rate, look="faint"), Span(tails(entry.result), look="faint")]

    few = [f"( ) {FEW_CALLS}"] * any(entry.result.calls < FEWEST_TAIL_CALLS for entry in sheet.timed)
    return sheet_table(sheet, {entry: cell(entry) for entry in sheet.timed}, [*few, *remarks(sheet)], whole=True)


def _panel(sheets: list[Sheet], place: Place) -> Lines | None:
    def name(entry: Entry) -> str:
        return "original" if entry.result.style == "original" and len(originals) == 1 else entry.name

    ranked = [[entry for entry in sheet.rankings.get(place, []) if not entry.result.noisy] for sheet in sheets]
    originals = {entry.name for ranking in ranked for entry in ranking if entry.result.style == "original"}
    best = [own[0] for ranking in ranked for own in grouped(ranking, name).values()]
    series = [
        Series(key, own[0].paint, list(map(_point, own)), key == "original") for key, own in grouped(best, name).items()
    ]
    if not series:
        return None
    first, across = sheets[0].first, [point.x for each in series for point in each.points]
    batches = "batch " + ", ".join(f"{sheet.first.batch_size:,}" for sheet in sheets)
    details = " · ".join(filter(None, [shortened(sheets[0].machine, 17), batches, first.precision]))
    axes = Axis.logarithmic("p99 latency, ms", across), Axis.logarithmic("examples a second", reach(series))
    return Lines(f"{shortened(first.model, 24)} · {best[0].where}", details, series, *axes)


def _point(entry: Entry) -> Point:
    result, rate = entry.result, Estimate(entry.result.batch_size) / entry.cost
    text = f"{result.style}, batch {result.batch_size:,}, {figure(rate.value)} a second, {tails(result)}"
    return Point(1000 * (result.p99_seconds or 0), rate, text, entry.anchor)
