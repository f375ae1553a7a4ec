"""Whole trainings: their curves, and what the trained models do."""

from collections.abc import Callable, Sequence

from samestep.compare.intervals import Estimate
from samestep.report.charts import Axis, Lines, Point, Series, reach
from samestep.report.document import Figure, Line, Section, Span, Table
from samestep.report.parts import named
from samestep.report.sheets import Entry, Sheet
from samestep.results.records import Curves
from samestep.results.units import duration, figure, milliseconds, plural
from samestep.worker.contract import OWN_STYLES

Trace = Callable[[Curves], tuple[Sequence[float], Sequence[float]]]


def trainings(sheets: Sequence[Sheet]) -> Section:
    introduction = "By epoch the frameworks should coincide, since they compute the same steps. By time they part."
    panels = [panel for sheet in sheets for place in sheet.shown for panel in _panels(sheet, sheet.rankings[place])]
    caption = "Solid lines are tuned, dashed ones stock. The seconds include building and compiling."
    chart = Figure("training", "Loss by epoch, and test accuracy or error by time", caption, panels)
    return Section("training", "Training", [introduction], figure=chart, tables=[_table(sheet) for sheet in sheets])


def _panels(sheet: Sheet, entries: list[Entry]) -> list[Lines]:
    first = entries[0].result.curves
    assert first
    traces: dict[tuple[str, str], Trace] = {
        ("epoch", "training loss"): lambda curves: (curves.tested_epochs, curves.loss),
        ("seconds", f"test {first.score}"): lambda curves: (curves.seconds, curves.scores),
    }
    panels = []
    for (across_name, up_name), trace in traces.items():
        series = [_series(entry, trace) for entry in entries]
        spots = [0, *(point.x for each in series for point in each.points)]
        across = Axis.linear(across_name, spots, whole=all(isinstance(spot, int) for spot in spots))
        panels.append(Lines(*sheet.captions(entries[0].where), series, across, Axis.linear(up_name, reach(series))))
    return panels


def _series(entry: Entry, trace: Trace) -> Series:
    assert entry.result.curves
    pairs = zip(*trace(entry.result.curves), strict=False)
    points = [Point(x, Estimate(y), f"{y:.4f}", entry.anchor) for x, y in pairs]
    name = entry.who if entry.result.style in OWN_STYLES else entry.name
    return Series(name, entry.paint, points, dashed=entry.result.style != "tuned")


def _table(sheet: Sheet) -> Table:
    found = {entry: outcome(entry) for entry in sheet.timed}
    columns = list(dict.fromkeys(name for facts in found.values() for name in facts))
    rows: list[list[Line]] = [
        [
            [named(entry), Span(f"{entry.result.style}, {entry.where}", look="faint")],
            *([Span(facts.get(name, "not measured"), entry.anchor)] for name in columns),
        ]
        for entry, facts in found.items()
    ]
    return Table(f"{sheet.title}, {plural(sheet.first.epochs, 'epoch')}", ["", *columns], rows)


def outcome(entry: Entry) -> dict[str, str]:
    result = entry.result
    if not result.curves:
        return {}
    facts = {
        f"Test {result.curves.score}": f"{result.curves.scores[-1]:.4f}",
        **({} if result.guessing is None else {"With one answer for all": f"{result.guessing:.4f}"}),
        "Last loss": f"{result.curves.loss[-1]:.4f}",
        "With set-up": duration(result.curves.seconds[-1] + (result.extraction.seconds if result.extraction else 0)),
    }
    if result.predictions_per_second and result.latency_seconds:
        facts["Predictions a second"] = figure(result.predictions_per_second)
        facts["Latency"] = f"{milliseconds(result.latency_seconds)} ms"
    if result.target:
        reached = result.seconds_to_target
        facts[f"Time to {result.target:g}"] = "never" if reached is None else duration(reached)
    return facts
