"""How many times as fast a case is as its counterpart. None where that has no timing, or either is too noisy."""

from samestep.compare.intervals import Estimate
from samestep.report.sheets import Entry, Sheet
from samestep.results.table import Place


def from_place(sheet: Sheet, entry: Entry) -> Estimate | None:
    return _gain(sheet, entry, sheet.bases[entry.place], entry.result.style)


def from_tuning(sheet: Sheet, entry: Entry) -> Estimate | None:
    return _gain(sheet, entry, entry.place, "stock") if entry.result.style == "tuned" else None


def _gain(sheet: Sheet, entry: Entry, place: Place | None, style: str) -> Estimate | None:
    for other in sheet.rankings.get(place, []) if place else []:
        if (other.result.label, other.result.style) == (entry.result.label, style):
            return None if (gain := other.cost / entry.cost).noisy else gain
    return None


def along_cores(sheet: Sheet, entry: Entry) -> list[Entry]:
    """The same framework and style at each number of cores."""
    row = next(row for row in sheet.rows if entry in row.values())
    return [
        row[place]
        for place in sheet.cores
        if place in row and row[place].result.samples and not row[place].result.noisy
    ]
