"""A table in memory, whatever its file's format."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from unicodedata import normalize

import numpy as np
import polars as pl

from samestep.data.messages import listed, quoted
from samestep.data.tables.source import Table
from samestep.errors import BadInput
from samestep.graph.records import Array

LABEL_NAMES = ("label", "class", "target")
MAX_COLUMNS = 200_000
MAX_ROWS = 100_000_000
MAX_VALUES = 2**31  # 8 GiB as float32


@dataclass(frozen=True)
class Columns:
    """Plain numbers in one matrix. The other columns stay text until the training part says what they are."""

    names: list[str]  # in the file's order
    numbers: Array  # float32, (rows, the names not in `texts`); NaN where missing
    texts: dict[str, pl.Series]
    decimal: str = "."
    notes: list[str] = field(default_factory=list)
    picture: tuple[int, ...] | None = None  # the shape of a row, if the file gives one
    tested: Array | None = None  # the test rows, if the file marks them
    headed: bool = True  # the names are the file's own
    label: str = ""  # if the format says which column it is
    hides_labels: bool = False  # −1 may stand for no label

    @property
    def number_names(self) -> list[str]:
        return [name for name in self.names if name not in self.texts]

    def cells(self, name: str) -> pl.Series:
        """Any column as text."""
        if name in self.texts:
            return self.texts[name]
        return pl.Series(self.numbers[:, self.number_names.index(name)], nan_to_null=True).cast(pl.String).fill_null("")

    def rows(self, kept: Array) -> "Columns":
        if kept.all():
            return self
        texts = {name: cells.filter(kept) for name, cells in self.texts.items()}
        tested = None if self.tested is None else self.tested[kept]
        return replace(self, numbers=self.numbers[kept], texts=texts, tested=tested)

    def without(self, names: Iterable[str]) -> "Columns":
        gone = set(names)
        kept = np.array([name not in gone for name in self.number_names], bool)
        return replace(
            self,
            names=[name for name in self.names if name not in gone],
            numbers=self.numbers if kept.all() else self.numbers.compress(kept, axis=1),
            texts={name: cells for name, cells in self.texts.items() if name not in gone},
        )


def check_shape(rows: int, columns: int, fix: str = "use a part of it") -> None:
    for count, what, limit in (
        (rows, "rows", MAX_ROWS),
        (columns, "columns", MAX_COLUMNS),
        (rows * columns, "values", MAX_VALUES),
    ):
        if count > limit:
            raise BadInput(f"it has {count:,} {what} or more, and the limit is {limit:,}; {fix}")


def distinct_names(header: Sequence[str]) -> list[str]:
    names = [normalize("NFC", name).strip() or f"unnamed {place}" for place, name in enumerate(header, 1)]
    counts = Counter(names)
    return [name if counts[name] == 1 else f"{name} ({place})" for place, name in enumerate(names, 1)]


def find_column(names: Sequence[str], column: str | int) -> str:
    """By name, or by position from 1; −1 is the last."""
    if column in names:
        return str(column)
    if isinstance(column, str) and (alike := _called(names, column)):
        if len(alike) > 1:
            raise BadInput(f"the columns {listed(alike)} share a name; give the position of one")
        return alike[0]
    if re.fullmatch(r"-?[0-9]{1,9}", str(column)) and 0 < abs(place := int(column)) <= len(names):
        return names[place - 1 if place > 0 else place]
    raise BadInput(
        f"it has no column {quoted(column)}; name one of {listed(names)}, or a position from 1 to {len(names):,}"
    )


def find_label(names: Sequence[str], column: str | int | None) -> str:
    return find_column(names, (usual_label(names) or -1) if column is None else column)


def usual_label(names: Sequence[str]) -> str | None:
    return next((name for name in LABEL_NAMES if _called(names, name)), None)


def named_columns(names: Sequence[str], options: Table) -> set[str]:
    """The label and the other columns that have a use of their own, which a reader leaves as text."""
    return {find_label(names, options.label), *(find_column(names, each) for each in options.named())}


def as_float32(numbers: Array) -> Array:
    with np.errstate(over="ignore"):  # what is too large becomes infinite, and is counted with the gaps
        return numbers.astype(np.float32)


def needs_float64(sample: Array) -> Array:
    """Columns, such as timestamps, that vary in digits which float32 would lose."""
    low, high = np.fmin.reduce(sample, axis=0), np.fmax.reduce(sample, axis=0)
    with np.errstate(invalid="ignore"):
        return (low < high) & (high - low < 1e-4 * abs(high))


def _called(names: Sequence[str], name: str) -> list[str]:
    pattern = re.compile(re.escape(normalize("NFC", name).strip()) + r"( \([0-9]+\))?", re.IGNORECASE)
    return list(filter(pattern.fullmatch, names))
