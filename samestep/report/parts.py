"""Cells, tables and panels that several sections are made of."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from samestep.compare.intervals import Estimate
from samestep.report.charts import Bar, Bars, Group
from samestep.report.document import Line, Span, Table
from samestep.report.sheets import Entry, Sheet, grouped
from samestep.results.privacy import scrub
from samestep.results.table import Place
from samestep.results.units import figure, noise_note
from samestep.worker.contract import OWN_STYLES

KEY = "Solid bars are tuned, faint ones stock."
WHISKERS = "Two cases tie where their whiskers overlap, unless they were timed in turns."


def times(value: float) -> str:
    return f"{figure(value)}×"


def span_of(estimate: Estimate, show: Callable[[float], str] = figure) -> str:
    return f"{show(estimate.low)}–{show(estimate.high)}"


def margin(estimate: Estimate) -> str:
    """The interval's wider side."""
    return "too noisy to rank" if estimate.noisy else f"±{estimate.high / estimate.value - 1:.0%}"


def named(entry: Entry) -> Span:
    return Span(entry.name, paint=entry.paint)


def remarks(sheet: Sheet) -> list[str]:
    """What a reader of its table should know."""
    found, results = [], [entry.result for entry in sheet.entries]
    for result in results:
        if result.extraction:
            found.append("The body is frozen, so the times are of whole trainings, with its one pass for features.")
        if result.nodes > 1 and result.link:
            found.append(f"The nodes are emulated on one machine (link: {result.link}).")
        found += result.notes
    if lost := [result.lost for result in results if result.noisy]:
        found.append(noise_note(lost))
    return [scrub(remark) for remark in dict.fromkeys([*found, *cautions(sheet)])]


def cautions(sheet: Sheet) -> list[str]:
    """What makes the timings that are ranked doubtful."""
    found = (each for entry in sheet.timed if not entry.result.noisy for each in entry.cautions)
    return list(filter(None, dict.fromkeys([*found, sheet.mixed])))


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def gain_cell(gain: Estimate, entry: Entry) -> Line:
    tie = "tie, " if gain.tie else ""
    return [Span(times(gain.value), entry.anchor), Span(tie + span_of(gain), look="faint")]


def sheet_tables(sheets: Iterable[Sheet], cell: Callable[[Sheet, Entry], Line]) -> list[Table]:
    """Framework and style × place, for each sheet in which `cell` finds something."""
    return [
        sheet_table(sheet, cells)
        for sheet in sheets
        if (cells := {entry: line for entry in sheet.timed if (line := cell(sheet, entry))})
    ]


def sheet_table(sheet: Sheet, cells: dict[Entry, Line], notes: Sequence[str] = (), whole: bool = False) -> Table:
    """Rows and columns without any of `cells` are left out, unless it is to be `whole`."""
    kept = set(sheet.entries if whole else cells)
    places = {entry.place: entry.where for entry in sorted(kept, key=lambda entry: (entry.place, entry.where))}
    reasons: dict[str, int] = {}

    def show(entry: Entry | None) -> Line:
        if not entry:
            return [Span("not run", look="faint")]
        if entry.result.samples:
            return cells.get(entry) or [Span("not measured", entry.anchor, "faint")]
        number = reasons.setdefault(f"{entry.result.status}: {scrub(entry.result.reason)}", len(reasons) + 1)
        return [Span(f"{entry.result.status} [{number}]", entry.anchor, "faint")]

    rows = []
    for row in sheet.rows:
        if not kept.isdisjoint(row.values()):
            one = next(iter(row.values()))
            rows.append([[named(one), Span(one.result.style, look="faint")], *map(show, map(row.get, places))])
    footnotes = [f"[{number}] {reason}" for reason, number in reasons.items()]
    return Table(sheet.title, ["", *places.values()], rows, [*notes, *footnotes])


def shown_places(sheets: Sequence[Sheet]) -> list[tuple[Sheet, Place]]:
    """What gets a panel, the CPU's before the GPU's."""
    return sorted(((sheet, place) for sheet in sheets for place in sheet.shown), key=lambda each: each[1].device)


def bar_panels(sheets: Sequence[Sheet], bar: Callable[[Sheet, Entry], Bar | None], mark: float = 0) -> list[Bars]:
    """Frameworks are in the order of their speed."""
    panels = []
    for sheet, place in shown_places(sheets):
        ranking, groups = sheet.rankings[place], []
        for own in grouped(ranking, lambda entry: entry.result.label).values():
            tuned_first = sorted(own, key=lambda entry: entry.result.style, reverse=True)
            if bars := [each for entry in tuned_first if (each := bar(sheet, entry))]:
                groups.append(Group(own[0].name, own[0].paint, bars))
        if groups:
            panels.append(Bars(*sheet.captions(ranking[0].where), groups, mark))
    return panels


def styled_bar(entry: Entry, estimate: Estimate, text: str) -> Bar:
    style = entry.result.style
    words = [text, *[style] * (style in OWN_STYLES), *["noisy"] * estimate.noisy]
    # Two 95% intervals can overlap where that of their ratio leaves out 1. Narrowed so, they agree with it.
    estimate = replace(estimate, error=0 if estimate.noisy else estimate.error / math.sqrt(2))
    return Bar(estimate, " ".join(words), entry.anchor, pale=style != "tuned")
