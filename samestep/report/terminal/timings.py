"""The timing tables: one for each workload."""

from collections.abc import Callable, Sequence

import rich.table
from rich.console import Console
from rich.text import Text

from samestep.compare.intervals import ratio
from samestep.report.terminal.console import Footnotes, make_table
from samestep.report.terminal.originals import MOST_PLACES, against_original, answers
from samestep.results import units
from samestep.results.records import Result
from samestep.results.table import Place, Table, tables
from samestep.results.units import duration, figure, milliseconds, noise_note, plural, size
from samestep.worker.contract import OWN_STYLES

MOST_CELLS = 8  # side by side, within 100 columns


def print_timings(console: Console, results: Sequence[Result]) -> None:
    for table in tables(results):
        first, footnotes = table.results[0], Footnotes()
        console.print(f"\n{table.heading}", style="bold")
        how = "projected" if all(each.projected for each in table.timed) else "measured"
        console.print(
            f"{first.parameters:,} parameters; training is {plural(first.epochs, 'epoch')} "
            f"of {plural(first.steps_per_epoch, 'step')}, {how}",
            style="dim",
        )
        own = any(style in OWN_STYLES for style in table.styles)
        together, draw = (MOST_PLACES, against_original) if own else (MOST_CELLS // len(table.styles), _table)
        for start in range(0, len(table.places), together):
            console.print(draw(table, table.places[start : start + together], footnotes))
        print_findings(console, table, footnotes)


def print_findings(console: Console, table: Table, footnotes: Footnotes) -> None:
    """What stands below a table."""
    own = any(style in OWN_STYLES for style in table.styles)
    noisy = [f"~ {noise_note(lost)}"] if (lost := [each.lost for each in table.timed if each.noisy]) else []
    bases = [] if own or table.results[0].task == "infer" else _bases(table)
    for line in ([] if own else _winners(table)) + noisy + _versions(table) + bases + _remarks(table):
        console.print(line)
    footnotes.print(console)
    for line in answers(table):
        console.print(line, style="bold")


def _table(table: Table, places: list[Place], footnotes: Footnotes) -> rich.table.Table:
    columns = [(place, style) for place in places for style in table.styles]
    shown = make_table(["", ""], [f"{str(place).replace(' × ', chr(10))}\n{style}" for place, style in columns])
    winners = [ranking[0] for place in places if (ranking := table.ranking(place))]
    rows: dict[str, Callable[[Result], str]] = {
        "ms/step": lambda result: (
            ("*" if result in winners else "~" if result.noisy else "") + milliseconds(result.step_seconds)
        ),
        "features": lambda result: duration(result.extraction.seconds) if result.extraction else "",
        "training": lambda result: duration(result.training_seconds),
        "speed-up": lambda result: units.ratio(gain) if (gain := table.speed_up(result)) else "",
        "of peak": lambda result: f"{share:.0%}" if result in winners and (share := result.share_of_peak) else "",
        "sent": lambda result: "" if result.bytes_per_step is None else size(result.bytes_per_step),
    }
    for label in table.labels:
        cells = [table.cell(label, *column) for column in columns]
        name = next(each.framework_name for each in table.results if each.label == label)
        for measure, show in rows.items():
            texts = [show(cell) if cell and cell.samples else "" for cell in cells]
            if name:
                texts = [
                    text or (footnotes.mark(cell) if cell else "–") for cell, text in zip(cells, texts, strict=True)
                ]
            if any(texts):
                styled = [Text(text, "bold green" if text.startswith("*") else "") for text in texts]
                shown.add_row(name, measure, *styled, style="" if name else "dim")
            name = ""
    return shown


def _winners(table: Table) -> list[str]:
    lines = []
    for place in table.places:
        if leaders := table.leaders(place):
            best, *rivals = leaders
            line = f"* {place}: {best.framework_name} {best.style} is the fastest"
            if any(each.noisy for each in table.timed if Place.of(each) == place):
                line += " of those that can be ranked"
            if ties := [each for each in rivals if ratio(each, best).low <= 1]:
                line += f", tied within noise with {', '.join(each.framework_name for each in ties)}"
            elif rivals:
                second = rivals[0]
                line += f"; {second.framework_name} {second.style} takes {figure(ratio(second, best).value)}× as long"
            lines.append(line)
    return lines


def _versions(table: Table) -> list[str]:
    lines = []
    for result, first in table.versions:
        change, where = ratio(result, first), f"{result.style}, {Place.of(result)}"
        how = ("; in turns" if result.turns_with(first) else "") + ("; too noisy to rank" if change.noisy else "")
        other = first.version if first.title == result.title else f"{first.title} {first.version}"
        lines.append(
            f"{result.title} {result.version} takes {change.value:.2f}× as long as {other} "
            f"({where}; 95% interval {change.low:.2f} to {change.high:.2f}{how})"
        )
    return lines


def _bases(table: Table) -> list[str]:
    against: dict[Place, list[str]] = {}
    for place in table.places:
        if (base := table.base(place)) and table.ranking(place):
            against.setdefault(base, []).append(str(place))
    return [f"Speed-up of {', '.join(places)}: against {base}." for base, places in against.items()]


def _remarks(table: Table) -> list[str]:
    remarks = []
    for result in table.timed:
        if result.gpu:
            remarks.append(f"GPU: {result.gpu.card}, driver {result.gpu.driver}.")
        if result.gpu and result.gpu.shared:
            remarks.append("Another program used the GPU meanwhile, which can slow these cases.")
        if result.nodes > 1 and result.link:
            remarks.append(f"The nodes are emulated on this machine (link: {result.link}). Sent is per node and step.")
        if not result.pinned:
            remarks.append("Cores can't be pinned on this system, so only the thread settings limit a case.")
    return list(dict.fromkeys(remarks + [note for result in table.results for note in result.notes]))
