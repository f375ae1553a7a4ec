"""Which column is the label, and its cells as classes or as numbers to predict."""

from dataclasses import dataclass
from unicodedata import normalize

import numpy as np
import polars as pl

from samestep.data.folders import natural
from samestep.data.messages import counted, listed, quoted
from samestep.data.tables.cells import MISSING, as_numbers, cleaned
from samestep.data.tables.columns import Columns, as_float32, find_column, find_label, usual_label
from samestep.data.tables.source import Table
from samestep.errors import BadInput
from samestep.graph.records import Array

FEW = 20  # so many different labels are never taken for measurements
SAMPLE = 1000  # rows that tell whether a column could be the label
TOTALS = r"(?i)^\s*((grand |sub)?totals?|sum|summe|average|mean):?\s*$"
# Words for a gap that are classes where every other label looks like them: NA beside EU, and - beside +.
LOOKALIKES = {"na": r"^(\p{L}{2}|\p{Lu}{2,5})$", "-": r"^[^\p{L}\p{N}]+$"}
CHOOSE = "choose another with --label"


@dataclass(frozen=True)
class Labels:
    values: Array  # classes, or numbers to predict, of the rows that have a label
    names: tuple[str, ...]
    labelled: Array
    notes: list[str]


def choose_label(columns: Columns, options: Table, regression: bool) -> tuple[str, str]:
    """The label's column and, if that is a guess among several, a sentence that says so."""
    if columns.label or options.label is not None or usual_label(columns.names):
        return columns.label or find_label(columns.names, options.label), ""
    taken = {find_column(columns.names, each) for each in options.named() if each not in options.categories}
    label = columns.names[-1]
    sample = columns.rows(np.arange(len(columns.numbers)) % (len(columns.numbers) // SAMPLE | 1) == 0)
    if regression:
        rivals = [name for name in columns.number_names if columns.headed and name not in taken]
    else:
        numbers = dict(zip(sample.number_names, sample.numbers.T, strict=True))
        sizes = {name: pl.Series(numbers.get(name, sample.texts.get(name))).n_unique() for name in columns.names}
        rivals = [name for name in sizes if 1 < sizes[name] <= min(FEW, len(sample.numbers) / 2) and name not in taken]
        worded = sample.texts[label].str.contains(r"\p{L}{2}").sum()
        is_prose = 2 * min(sizes[label], int(worded)) > len(sample.numbers)
        if not columns.headed or len(rivals) > FEW:  # in such tables the label comes first or last
            rivals = [name for name in rivals if name == columns.names[0]]
        if rivals and (label in taken or is_prose):
            label = rivals[0]
    if rivals := [name for name in rivals if name != label]:
        return label, f"the label is guessed to be {quoted(label)}, but could be {listed(rivals)}; name it with --label"
    return label, ""


def read_labels(columns: Columns, label: str, options: Table, regression: bool) -> Labels:
    missing, forced = options.missing, any(find_column(columns.names, each) == label for each in options.categories)
    raw = columns.cells(label)
    cells = cleaned(raw, _gaps(raw, columns.hides_labels and not regression) if missing is None else missing)
    labelled = cells.is_not_null().to_numpy(writable=True)
    notes = []
    if gaps := int((~labelled).sum()):
        spellings = raw.filter(~labelled).str.strip_chars().unique().sort()
        keep = "; if that is a class, set missing = [] in a dataset file" if (spellings != "").any() else ""
        notes.append(f"left out {counted(gaps, 'row')} without a label ({listed(spellings)}){keep}")
    first = columns.texts.get(columns.names[0], pl.Series([""]))
    if labelled[-1] and first.str.contains(TOTALS).arg_true().to_list() == [len(cells) - 1]:
        labelled[-1] = False
        notes.append("left out the last row, which holds totals")
    cells, column = cells.filter(labelled), f"the label column {quoted(label)}"
    if not regression:
        values, names = _classes(cells, column, columns.decimal, forced, notes)
        return Labels(
            values, names, labelled, [f"label {quoted(label)}, {counted(len(names), 'class')}: {listed(names)}", *notes]
        )
    values = as_float32(as_numbers(cells, columns.decimal)[0])
    if not len(cells) or not np.isfinite(values).all():
        raise BadInput(
            f"the model's loss needs a number to predict, but {column} holds "
            f"{listed(cells.filter(~np.isfinite(values)).unique(maintain_order=True)) or 'nothing'}; "
            f"{CHOOSE}, or remove `loss` from the model file"
        )
    return Labels(values, (), labelled, [f"label {quoted(label)}, from {values.min():g} to {values.max():g}", *notes])


def _gaps(cells: pl.Series, hides_labels: bool) -> tuple[str, ...]:
    """The words that stand for no label in this column."""
    counts = dict(cleaned(cells, None).drop_nulls().alias("label").value_counts().iter_rows())
    hidden = counts.pop("-1", 0) if hides_labels else 0  # as Hugging Face marks a few rows
    if hidden and {"0", "1"} <= counts.keys() and 2 * hidden < min(counts.values()):
        return (*MISSING, "-1")
    others = pl.Series(list(counts), dtype=pl.String)
    if others.str.to_lowercase().is_in(["yes", "no", "true"]).any():
        return MISSING
    return tuple(word for word in MISSING if word not in LOOKALIKES or not others.str.contains(LOOKALIKES[word]).all())


def _classes(
    cells: pl.Series, column: str, decimal: str, forced: bool, notes: list[str]
) -> tuple[Array, tuple[str, ...]]:
    spelt, counts = cells.alias("label").value_counts().sort("count", "label", descending=True)
    numbers, others = as_numbers(spelt, decimal)
    numeric = bool((abs(numbers) < 2**53).all() and spelt.str.contains(r"\d").all())  # not true and false
    if not forced and len(spelt) > FEW:
        found = f"{column} has {len(spelt):,} different values in {len(cells):,} rows"
        if numeric and (2 * len(spelt) > len(cells) or _is_quantity(numbers, counts.to_numpy())):
            raise BadInput(
                f'{found}, so it is a quantity; to predict it, set loss = "squared_error" in the model file. '
                f"Otherwise {CHOOSE}, or list it under `categories` in a dataset file if these are classes"
            )
        if 2 * len(spelt) > len(cells):
            raise BadInput(f"{found}, which are not classes; {CHOOSE}")
    words = others | np.isinf(numbers)
    if (~words).sum() > 1 and 0 < 10 * words.sum() < len(cells) and counts.filter(words).max() == 1:
        raise BadInput(
            f"{column} holds numbers, but also {listed(spelt.filter(words))}; "
            "mend that, or list it under `missing` in a dataset file"
        )
    if numeric:  # +1, 1 and 1.0 are one class
        meant = [np.format_float_positional(number + 0, trim="-") for number in numbers]
        names = sorted(set(meant), key=float)
    else:
        meant = _in_commonest_case(spelt.to_list())
        names = sorted(set(meant), key=lambda name: (natural(name.lower()), name))
        if len(names) < len(spelt):
            notes.append("labels that differ only in capitals or a final stop are one class")
    if len(names) < 2:
        raise BadInput(f"{column} holds {listed(names) or 'nothing'} in every row; {CHOOSE}")
    places = {name: place for place, name in enumerate(names)}
    classes = cells.replace_strict(spelt, [places[name] for name in meant], return_dtype=pl.Int32).to_numpy()
    if single := [name for name, size in zip(names, np.bincount(classes), strict=True) if size == 1]:
        notes.append(f"only one example of {listed(single)}")
    return classes, tuple(names)


def _is_quantity(numbers: Array, counts: Array) -> bool:
    """Many classes are whole numbers that are either counted from 0 or 1, or seldom seen only once."""
    counted_off = numbers.min() in (0, 1) and numbers.max() < 2 * len(numbers)
    return bool((numbers % 1).any() or (not counted_off and 5 * (counts == 1).sum() > len(counts)))


def _in_commonest_case(spellings: list[str]) -> list[str]:
    """Yes and yes are one class, but in a set of letters A and a are two."""
    if all(len(spelling) == 1 for spelling in spellings) and len(spellings) > 4:
        return spellings
    commonest: dict[str, str] = {}
    return [
        commonest.setdefault(normalize("NFKC", spelling).casefold().removesuffix("."), spelling)
        for spelling in spellings
    ]
