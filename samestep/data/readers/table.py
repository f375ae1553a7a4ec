"""A table's file as a source."""

from pathlib import Path

from samestep.data.readers.options import TableOptions
from samestep.data.source import Contents, Wanted


class Table(TableOptions, frozen=True):
    def files(self) -> list[Path]:
        return [Path(self.path)]

    def write(self, folder: Path, wanted: Wanted) -> Contents:
        from samestep.data.readers.examples import save_examples  # Polars, which a cached table doesn't need

        return save_examples(folder, self, wanted)
