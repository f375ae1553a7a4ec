"""Framework × place: the timings, and what more hardware and tuning bring."""

import math
from collections.abc import Callable, Sequence

from samestep.compare.intervals import Estimate
from samestep.report import gains
from samestep.report.charts import Axis, Bar, Lines, Point, Series, reach
from samestep.report.document import Figure, Line, Section, Span, Table
from samestep.report.parts import bar_panels, gain_cell, margin, remarks, sheet_table, sheet_tables, times
from samestep.report.sheets import Entry, Sheet, grouped
from samestep.results.units import duration, plural

Gain = Callable[[Sheet, Entry], Estimate | None]


def timings(sheets: Sequence[Sheet]) -> Section:
    introduction = (
        "The time of one step, and below it its 95% interval and the whole training's time. ≈ marks a projection. "
        "The fastest of a column is bold, and so is whatever ties with it."
    )
    return Section("timings", "Timings", [introduction], tables=[_timing_table(sheet) for sheet in sheets])


def _timing_table(sheet: Sheet) -> Table:
    cells = {entry: _timing(entry, sheet.rankings[entry.place][0]) for entry in sheet.timed}
    epochs = " or ".join(plural(count, "epoch") for count in sorted({entry.result.epochs for entry in sheet.entries}))
    steps = plural(sheet.first.steps_per_epoch, "step")
    size = f"{sheet.first.parameters:,} parameters; a training is {epochs} of {steps}."
    return sheet_table(sheet, cells, [size, *remarks(sheet)], whole=True)


def _timing(entry: Entry, best: Entry) -> Line:
    result = entry.result
    projected = "≈ " if result.projected else ""
    if result.extraction:
        main, rest = projected + entry.show(entry.cost.value), f"features {duration(result.extraction.seconds)}"
    else:
        main, rest = entry.show(entry.cost.value), f"in all {projected}{duration(result.training_seconds)}"
    value = Span(main, entry.anchor, "strong" if entry.ties_with(best) else "")
    return [value, Span(f"{margin(entry.cost)} · {rest}", look="faint")]


def pairs(sheets: Sequence[Sheet]) -> Section:
    introduction = (
        "How many times as long each row takes as each faster case, which its column names by rank. "
        "A tie is a ratio whose 95% interval includes 1."
    )
    tables = [table for sheet in sheets for each in sheet.rankings.values() if (table := _pair_table(sheet, each))]
    return Section("pairs", "Any two cases", [introduction], tables=tables, folded=True)


def _pair_table(sheet: Sheet, ranking: list[Entry]) -> Table | None:
    ranked, rows = [entry for entry in ranking if not entry.result.noisy], list[list[Line]]()
    for rank, entry in enumerate(ranked):
        cells = [
            [Span("tie", look="faint") if (each := entry.over(other)).tie else times(each.value)]
            for other in ranked[:rank]
        ]
        rows.append([[Span(f"{rank + 1}. {entry.who}", entry.anchor)], *cells, *[[""]] * (len(ranked) - 1 - rank)])
    columns = ["", *map(str, range(1, len(ranked)))]
    return Table(f"{sheet.title}, {ranking[0].where}", columns, rows) if len(ranked) > 1 else None


def scaling(sheets: Sequence[Sheet]) -> Section:
    introduction = "Cores are set against the fewest cores, a GPU against the most cores, and nodes against one node."
    caption = "Each framework in its faster style. Whiskers are 95% intervals."
    panels = [panel for sheet in sheets if (panel := _scaling_panel(sheet))]
    chart = Figure("scaling", "Speed-up by number of cores", caption, panels)
    tables = _gain_tables(sheets, gains.from_place)
    return Section("scaling", "Scaling", [introduction], figure=chart, tables=tables, folded=True)


def _scaling_panel(sheet: Sheet) -> Lines | None:
    series = []
    on_cores = [entry for entry in sheet.timed if entry.place in sheet.cores and not entry.result.noisy]
    for best, *_ in grouped(on_cores, lambda entry: entry.result.label).values():
        first, *others = gains.along_cores(sheet, best)
        if others and first.place == sheet.cores[0]:
            found = {first: Estimate(1)} | {entry: first.cost / entry.cost for entry in others}
            points = [Point(each.place.threads, gain, times(gain.value), each.anchor) for each, gain in found.items()]
            series.append(Series(best.name, best.paint, points))
    if not series:
        return None
    across = Axis("cores", {place.threads: str(place.threads) for place in sheet.cores}, math.log)
    return Lines(*sheet.captions(f"against {sheet.cores[0]}"), series, across, Axis.linear("speed-up", reach(series)))


def tuning(sheets: Sequence[Sheet]) -> Section:
    def bar(sheet: Sheet, entry: Entry) -> Bar | None:
        gain = gains.from_tuning(sheet, entry)
        return Bar(gain, times(gain.value) + (" tie" if gain.tie else ""), entry.anchor) if gain else None

    introduction = "How many times as fast as its stock each framework's tuned is. Both compute the same."
    caption = "The upright line is stock's speed. Whiskers are 95% intervals."
    chart = Figure("tuning", "Speed of tuned against stock", caption, bar_panels(sheets, bar, mark=1))
    tables = _gain_tables(sheets, gains.from_tuning)
    return Section("tuning", "Tuning", [introduction], figure=chart, tables=tables, folded=True)


def _gain_tables(sheets: Sequence[Sheet], find: Gain) -> list[Table]:
    return sheet_tables(sheets, lambda sheet, entry: gain_cell(gain, entry) if (gain := find(sheet, entry)) else [])
