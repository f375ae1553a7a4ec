"""Numbers and categories to a model's features, by the training part's statistics alone."""

from pathlib import Path

import numpy as np
import polars as pl

from samestep.data.arrays import check_size, slices, stream_part
from samestep.data.messages import counted, listed
from samestep.data.parallel import in_parallel
from samestep.data.splitting import Split
from samestep.data.tables.column_types import TypedColumns
from samestep.data.tables.source import Table
from samestep.graph.records import Array

SUMMED_AT_ONCE = 1024  # rows, in float32


def save_features(
    folder: Path, typed: TypedColumns, labels: Array, split: Split, options: Table
) -> tuple[int, list[str]]:
    """Returns the number of features, and notes."""
    numbers = typed.numbers
    mean, deviation = _statistics(numbers, split.train)
    factor = (1 / np.where(deviation > 0, deviation, 1)).astype(np.float32)
    mean = mean.astype(np.float32)
    coded = [_coded(cells, split.train, options.max_categories) for cells in typed.categories.values()]
    hot = sum(count for _, count in coded)
    width = numbers.shape[1] + hot
    check_size(len(labels), (width,), np.float32, "lower `max_categories`, or use fewer rows")
    gaps: list[int] = []

    def features(rows: Array) -> Array:
        values = numbers.take(rows, axis=0)
        if not (finite := np.isfinite(values)).all():
            gaps.append(finite.size - int(finite.sum()))
            values = np.where(finite, values, mean)
        if options.scale:
            values -= mean
            values *= factor
        if not coded:
            return values
        return np.hstack([values, *(codes[rows, None] == np.arange(count) for codes, count in coded)])

    for part, order in split.parts().items():
        stream_part(folder, part, in_parallel(features, slices(order, 4 * width)), labels[order])
    notes = []
    if numbers.shape[1]:
        notes.append(counted(numbers.shape[1], "numeric column") + (" standardised" if options.scale else " as given"))
    if gaps:
        notes.append(f"{counted(sum(gaps), 'missing or infinite value')} set to the training mean")
    if coded:
        notes.append(f"one-hot, as {counted(hot, 'feature')}: {listed(typed.categories)}")
    if any(count == options.max_categories for _, count in coded):
        notes.append(f"only a column's {options.max_categories:,} commonest categories have a feature")
    return width, notes


def _statistics(numbers: Array, train: Array) -> tuple[Array, Array]:
    """Each column's mean and standard deviation, over its finite values."""
    # Summing around one of a column's own values keeps float32 accurate, and a constant column exact.
    origin = np.nan_to_num(np.fmin.reduce(numbers[train[:100]], axis=0), posinf=0, neginf=0)

    def sums(rows: Array) -> Array:
        values = numbers.take(rows, axis=0)
        with np.errstate(all="ignore"):
            values -= origin
            squares = np.einsum("ij,ij->j", values, values)
            if np.isfinite(squares).all():
                return np.array([np.full(len(origin), len(rows)), values.sum(axis=0), squares], np.float64)
        finite = np.isfinite(values)
        exact = np.where(finite, values, np.float64(0))
        return np.array([finite.sum(axis=0), exact.sum(axis=0), np.einsum("ij,ij->j", exact, exact)])

    count, total, squares = np.sum(
        list(in_parallel(sums, slices(np.sort(train), 4 * len(origin), SUMMED_AT_ONCE))), axis=0
    )
    shift = total / np.maximum(count, 1)
    return origin + shift, np.sqrt(np.maximum(squares / np.maximum(count, 1) - shift**2, 0))


def _coded(cells: pl.Series, train: Array, limit: int) -> tuple[Array, int]:
    """Each row's place among the commonest training values, else −1, and how many of those there are."""
    alike = pl.col("value").str.normalize("NFKC").str.strip_suffix(".")  # as labels are compared
    cells = cells.str.to_lowercase().to_frame("value").select(pl.col("value").min().over(alike)).to_series()
    counts = cells.gather(train).drop_nulls().value_counts()
    common = counts.sort("count", "value", descending=[True, False])["value"].head(limit)
    codes = cells.replace_strict(common, np.arange(len(common)), default=-1, return_dtype=pl.Int32)
    return codes.to_numpy(), len(common)
