"""The timing table of a user's own model: their object first, and everything against it."""

import rich.table
from rich.text import Text

from samestep.compare.answer import answer, original_among, speed
from samestep.options import STYLES
from samestep.report.terminal.console import Footnotes, make_table
from samestep.results.records import Result
from samestep.results.table import Place, Table
from samestep.results.units import duration, figure, milliseconds

MOST_PLACES = 2  # side by side, within 100 columns


def against_original(table: Table, places: list[Place], footnotes: Footnotes) -> rich.table.Table:
    headings = [each for place in places for each in (f"{place}\nms/step", "\nspeed", "\nset-up", "\ntraining")]
    shown, labels = make_table(["", ""], headings), table.labels

    def rank(row: tuple[str, str]) -> tuple[int, ...]:
        label, style = row[0], STYLES.index(row[1])
        return min(style, 2), labels.index(label), style

    for label, style in sorted({(each.label, each.style) for each in table.results}, key=rank):
        name = next(each.framework_name for each in table.results if each.label == label)
        results = [table.cell(label, place, style) for place in places]
        shown.add_row(name, style, *(cell for each in results for cell in _cells(table, each, footnotes)))
    return shown


def answers(table: Table) -> list[str]:
    names = {place: "the GPU" if str(place) == "GPU" else str(place) for place in table.places}
    return list(filter(None, (answer(_at(table, place), name) for place, name in names.items())))


def _at(table: Table, place: Place) -> list[Result]:
    return [each for each in table.results if Place.of(each) == place]


def _cells(table: Table, result: Result | None, footnotes: Footnotes) -> list[Text | str]:
    if not (result and result.samples):
        return [footnotes.mark(result) if result else "–", "", "", ""]
    place = Place.of(result)
    original, best = original_among(_at(table, place)), result in table.ranking(place)[:1]
    step = ("*" if best else "~" if result.noisy else "") + milliseconds(result.step_seconds)
    gain = f"{figure(speed(result, original).value)}×" if original and not (original.noisy or result.noisy) else ""
    times = duration(result.set_up_seconds), duration(result.training_seconds)
    return [Text(step, "bold green" if best else ""), gain, *times]
