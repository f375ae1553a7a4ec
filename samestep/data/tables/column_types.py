"""What each column of a table is: numbers, categories, text, or of no use for learning."""

import re
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from samestep.data.messages import listed, quoted
from samestep.data.tables.cells import as_numbers, cleaned
from samestep.data.tables.columns import Columns, as_float32, needs_float64
from samestep.data.tables.source import Table
from samestep.errors import BadInput
from samestep.graph.records import Array

FEW = 20
SAMPLE = 10_000  # training rows that tell prose and dates from other text
IDENTIFIER = re.compile(r"(?i:(.*[ _.-])?(id|uuid|guid)|index|idx|row ?(number)?|unnamed: 0|unnamed 1)|.*[a-z]I[dD]")
DATE = (
    r"^\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}([ T].*)?$|^\d{1,2}[ -]\p{L}{3,9}\.?[ -]\d{2,4}$|^\p{L}{3,9}\.? \d{1,2}, \d{4}$"
)
NUMBER_LIKE = r"^[-+]?[0-9]*[.,][0-9.,]+$"
WORDS = r"\w\W+\w|[\p{Han}\p{Hiragana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]{3}"


@dataclass
class TypedColumns:
    numbers: Array  # float32, (rows, columns)
    categories: dict[str, pl.Series] = field(default_factory=dict)
    prose: dict[str, pl.Series] = field(default_factory=dict)
    unused: dict[str, list[str]] = field(default_factory=dict)  # by what they are

    def leave_out(self, name: str, kind: str) -> None:
        self.unused.setdefault(kind, []).append(name)

    def notes(self) -> list[str]:
        unused = self.unused | ({"free text": list(self.prose)} if self.prose else {})
        return [f"left out as {kind}: {listed(names)}" for kind, names in unused.items()]


def sort_out(columns: Columns, train: Array, forced: list[str], options: Table) -> TypedColumns:
    """`forced` are categories whatever they look like."""
    typed = TypedColumns(columns.numbers)
    numbers = dict(zip(columns.number_names, columns.numbers.T, strict=True))
    for name, column in columns.texts.items():
        cells = cleaned(column, options.missing)
        if name in forced:
            typed.categories[name] = cells
        elif (values := _numbers(name, cells, columns.decimal)) is None:
            _sort_text(typed, name, cells, train)
        else:
            numbers[name] = values
    kept = []
    for name in columns.names:
        if name not in numbers:
            continue
        values = numbers[name]
        is_code = IDENTIFIER.fullmatch(name) and not (values[np.isfinite(values)] % 1).any()
        is_first = not columns.headed and name == "column 1"
        if np.isnan(values[0]) and np.isnan(values).all():
            typed.leave_out(name, "empty")
        elif _counts_rows(values) or (is_code and not _repeats(values[train])) or (is_first and _is_serial(values)):
            typed.leave_out(name, "identifiers")
        elif is_code:
            typed.categories[name] = pl.Series(values, nan_to_null=True).cast(pl.String)
        else:
            kept.append(name)
    plain = columns.without(numbers.keys() - set(kept))
    typed.numbers = plain.numbers
    if late := [place for place, name in enumerate(kept) if name in columns.texts]:
        parsed = np.stack([_for_float32(numbers[kept[place]], train, options) for place in late], axis=1)
        typed.numbers = np.insert(plain.numbers, np.array(late) - np.arange(len(late)), parsed, axis=1)
    return typed


def _numbers(name: str, cells: pl.Series, decimal: str) -> Array | None:
    """A few words among measurements are a mistake, and must not turn them into categories."""
    values, others = as_numbers(cells, decimal)
    if not others.any():
        return values
    words, found = cells.filter(others), values[np.isfinite(values)]
    measured = len(found) > len(words) and (len(np.unique(found)) > FEW / 2 or (found % 1).any())
    misspelt = (
        words.str.contains(NUMBER_LIKE).all()
        and not words.str.contains(DATE).any()
        and not words.str.contains(r"\..*\.").all()
    )
    if not IDENTIFIER.fullmatch(name) and (misspelt or (measured and words.n_unique() <= FEW)):
        raise BadInput(
            f"the column {quoted(name)} holds numbers with the decimal mark {decimal!r}, but {quoted(words[0])} "
            f"in row {others.argmax() + 1:,} of the data is not one; mend it, or set `missing`, `decimal`, `header`, "
            "`categories` or `ignore` in a dataset file"
        )
    return None


def _sort_text(typed: TypedColumns, name: str, cells: pl.Series, train: Array) -> None:
    seen = cells.gather(train).drop_nulls()
    sample, distinct = seen.head(SAMPLE), seen.n_unique()
    varied = distinct == len(seen) or (distinct > FEW and 2 * distinct > len(seen))
    is_long = _most(sample.str.count_matches(r"\s+") > 4)
    has_words = _most(sample.str.contains(WORDS)) and not IDENTIFIER.fullmatch(name)
    if not len(seen):
        typed.leave_out(name, "empty")
    elif sample.str.contains(DATE).all():
        typed.leave_out(name, "dates")
    elif (distinct > FEW and is_long) or (varied and has_words):
        typed.prose[name] = cells
    elif varied:
        typed.leave_out(name, "identifiers")
    else:
        typed.categories[name] = cells


def _most(marks: pl.Series) -> bool:
    return 2 * len(marks.arg_true()) > len(marks)


def _counts_rows(values: Array) -> bool:
    """A row number, which in a file sorted by class would give the label away."""
    if len(values) < 5 or not values[0] < values[1] < values[2] < values[3] or values[0] % 1:
        return False
    steps = np.diff(values[: 2**23])  # as far as float32 can count
    return bool((steps > 0).all() and (steps == 1).mean() > 0.5)  # some rows may have been removed


def _is_serial(values: Array) -> bool:
    """Whole numbers of six digits or more that hardly repeat."""
    return bool(np.median(values) >= 1e5 and not (values % 1).any() and len(np.unique(values)) > 0.9 * len(values))


def _repeats(values: Array) -> bool:
    return 2 * len(np.unique(values)) <= len(values)


def _for_float32(values: Array, train: Array, options: Table) -> Array:
    if options.scale and needs_float64(values[train]):
        values = values - np.nanmin(values[train])  # standardising removes the shift again
    return as_float32(values)
