"""A column of words or numbers to classes."""

from dataclasses import dataclass
from unicodedata import normalize

import numpy as np
import polars as pl

from samestep.data.readers.cells import as_numbers, cleaned
from samestep.data.readers.columns import Columns, as_float32
from samestep.data.readers.folders import natural
from samestep.data.readers.wording import counted, listed, quoted
from samestep.errors import BadInput
from samestep.worker.contract import Array

FEW = 20  # so many different labels are never taken for measurements
TOTALS = r"(?i)^\s*((grand |sub)?totals?|sum|summe|average|mean):?\s*$"


@dataclass(frozen=True)
class Labels:
    values: Array  # classes, or numbers to predict, of the rows that have a label
    names: tuple[str, ...]
    labelled: Array
    notes: list[str]


def read_labels(
    columns: Columns, label: str, missing: tuple[str, ...] | None, regression: bool, forced: bool
) -> Labels:
    cells = cleaned(columns.texts[label], missing)
    labelled = cells.is_not_null().to_numpy(writable=True)
    notes = []
    if gaps := int((~labelled).sum()):
        spellings = columns.texts[label].filter(~labelled).unique().sort()
        notes.append(f"left out {counted(gaps, 'row')} without a label ({listed(spellings)})")
    if labelled[-1] and _ends_in_totals(columns, cells):
        labelled[-1] = False
        notes.append("left out the last row, which holds totals")
    cells = cells.filter(labelled)
    if regression:
        values = as_float32(as_numbers(cells, columns.decimal)[0])
        if not len(cells) or not np.isfinite(values).all():
            raise BadInput(
                f"the model's loss needs a number to predict, but the label column {quoted(label)} holds "
                f"{listed(cells.filter(~np.isfinite(values)).unique(maintain_order=True)) or 'nothing'}; "
                "choose another with --label, or remove `loss` from the model file"
            )
        return Labels(
            values, (), labelled, [f"label {quoted(label)}, from {values.min():g} to {values.max():g}", *notes]
        )
    counts = cells.alias("label").value_counts().sort("count", "label", descending=True)
    spelt = counts["label"]
    numbers, others = as_numbers(spelt, columns.decimal)
    numeric = bool(not others.any() and np.isfinite(numbers).all() and (abs(numbers) < 2**53).all())
    numeric = numeric and spelt.str.contains(r"\d").all() is True  # not true and false
    if numeric and not forced and _is_quantity(numbers, counts["count"].to_numpy()):
        raise BadInput(
            f"the label column {quoted(label)} has {len(spelt):,} different values in {len(cells):,} rows, "
            'so it is a quantity; to predict it, set loss = "squared_error" in the model file. Otherwise choose '
            "another with --label, or list it under `categories` in a dataset file if these are classes"
        )
    if not forced and len(spelt) > FEW and 2 * len(spelt) > len(cells):
        raise BadInput(
            f"the label column {quoted(label)} has {len(spelt):,} different values in {len(cells):,} rows, "
            "which are not classes; choose another with --label"
        )
    words = others | np.isinf(numbers)
    if (~words).sum() > 1 and 0 < 10 * words.sum() < len(cells) and counts["count"].filter(words).max() == 1:
        raise BadInput(
            f"the label column {quoted(label)} holds numbers, but also {listed(spelt.filter(words))}; "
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
        raise BadInput(
            f"the label column {quoted(label)} holds {listed(names) or 'nothing'} in every row; "
            "choose another with --label"
        )
    places = {name: place for place, name in enumerate(names)}
    classes = cells.replace_strict(spelt, [places[name] for name in meant], return_dtype=pl.Int32).to_numpy()
    notes.insert(0, f"label {quoted(label)}, {counted(len(names), 'class')}: {listed(names)}")
    if single := [name for name, size in zip(names, np.bincount(classes), strict=True) if size == 1]:
        notes.append(f"only one example of {listed(single)}")
    return Labels(classes, tuple(names), labelled, notes)


def _is_quantity(numbers: Array, counts: Array) -> bool:
    """Many classes are whole numbers that recur, and are either numbered from 0 or 1 or seldom seen only once."""
    numbered = numbers.min(initial=2) in (0, 1) and numbers.max() < 2 * len(numbers)
    scattered = not numbered and 5 * (counts == 1).sum() > len(counts)
    return len(numbers) > FEW and bool((numbers % 1).any() or 2 * len(counts) > counts.sum() or scattered)


def _ends_in_totals(columns: Columns, labels: pl.Series) -> bool:
    first = columns.texts.get(columns.names[0])
    return first is not None and first.str.contains(TOTALS).arg_true().to_list() == [len(labels) - 1]


def _in_commonest_case(spellings: list[str]) -> list[str]:
    """Yes and yes are one class, but in a set of letters A and a are two."""
    if all(len(spelling) == 1 for spelling in spellings) and len(spellings) > 4:
        return spellings
    commonest: dict[str, str] = {}
    return [
        commonest.setdefault(normalize("NFKC", spelling).casefold().removesuffix("."), spelling)
        for spelling in spellings
    ]
