"""What was done to the data. It names classes and columns, so the terminal is the only place for it."""

from collections.abc import Iterable

from rich.console import Console

from samestep.data.dataset import Dataset


def print_data_notes(console: Console, datasets: Iterable[Dataset]) -> None:
    for name, notes in dict.fromkeys((dataset.name, dataset.contents.notes) for dataset in datasets):
        if notes:
            console.print(name, style="bold")
            console.print(*(f"  {note}" for note in notes), sep="\n")
