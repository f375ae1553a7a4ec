"""The timing tables: one for each workload."""

from collections.abc import Callable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from samestep.results.grid import Grid, Place, grids
from samestep.results.records import Result
from samestep.results.units import duration, figure, milliseconds, plural, ratio, size
from samestep.terminal.console import Footnotes, framework_name, make_table

MOST_CELLS = 8  # side by side, within 100 columns


def print_timings(console: Console, results: Sequence[Result]) -> None:
    for grid in grids(results):
        first, footnotes = grid.results[0], Footnotes()
        console.print(f"\n{grid.heading}", style="bold")
        how = "projected" if all(each.projected for each in grid.timed) else "measured"
        console.print(
            f"{first.parameters:,} parameters; training is {plural(first.epochs, 'epoch')} "
            f"of {plural(first.steps_per_epoch, 'step')}, {how}",
            style="dim",
        )
        together = MOST_CELLS // len(grid.styles)
        for start in range(0, len(grid.places), together):
            console.print(_table(grid, grid.places[start : start + together], footnotes))
        for line in _winners(grid) + _remarks(grid):
            console.print(line)
        footnotes.print(console)


def _table(grid: Grid, places: list[Place], footnotes: Footnotes) -> Table:
    columns = [(place, style) for place in places for style in grid.styles]
    table = make_table(["", ""], [f"{str(place).replace(' × ', chr(10))}\n{style}" for place, style in columns])
    winners = [ranking[0] for place in places if (ranking := grid.ranking(place))]
    rows: dict[str, Callable[[Result], str]] = {
        "ms/step": lambda result: ("*" if result in winners else "") + milliseconds(result.step_seconds),
        "features": lambda result: duration(result.extraction.seconds) if result.extraction else "",
        "training": lambda result: duration(result.training_seconds),
        "speed-up": lambda result: ratio(gain) if (gain := grid.speed_up(result)) else "",
        "sent": lambda result: "" if result.bytes_per_step is None else size(result.bytes_per_step),
    }
    for label in grid.labels:
        cells = [grid.cell(label, *column) for column in columns]
        name = framework_name(next(each for each in grid.results if each.label == label))
        for measure, show in rows.items():
            texts = [show(cell) if cell and cell.samples else "" for cell in cells]
            if name:
                texts = [
                    text or (footnotes.mark(cell) if cell else "–") for cell, text in zip(cells, texts, strict=True)
                ]
            if any(texts):
                styled = [Text(text, "bold green" if text.startswith("*") else "") for text in texts]
                table.add_row(name, measure, *styled, style="" if name else "dim")
            name = ""
    return table


def _winners(grid: Grid) -> list[str]:
    lines = []
    for place in grid.places:
        if ranking := grid.ranking(place):
            best = ranking[0]
            line = f"* {place}: {framework_name(best)} {best.style} is the fastest"
            if rival := next((each for each in ranking if each.label != best.label), None):
                lead = rival.training_seconds / best.training_seconds
                line += f"; {framework_name(rival)} {rival.style} takes {figure(lead)}× as long"
            lines.append(line)
    return lines


def _remarks(grid: Grid) -> list[str]:
    against: dict[Place, list[str]] = {}
    for place in grid.places:
        if (base := grid.base(place)) and grid.ranking(place):
            against.setdefault(base, []).append(str(place))
    remarks = [f"Speed-up of {', '.join(places)}: against {base}." for base, places in against.items()]
    for result in grid.timed:
        if result.gpu:
            remarks.append(f"GPU: {result.gpu.card}, driver {result.gpu.driver}.")
        if result.nodes > 1 and result.link:
            remarks.append(f"The nodes are emulated on this machine (link: {result.link}). Sent is per node and step.")
        if not result.pinned:
            remarks.append("Cores can't be pinned on this system, so only the thread settings limit a case.")
    return list(dict.fromkeys(remarks + [note for result in grid.results for note in result.notes]))
