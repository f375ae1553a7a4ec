"""Batches like the one that came with a model: varied, with valid indices, masks and padding.

Each example starts as one of the given ones. What gives it its structure stays, and the rest is drawn anew.
"""

import zlib
from collections.abc import Callable, Iterator

import numpy as np

from samestep.data.dataset import Dataset
from samestep.data.named import LABELS, Intake, Part, prepare_named
from samestep.data.source import Contents
from samestep.graph.records import Array, Tensors

NAME = "generated"
BYTES = 2**25  # of the training part, within these numbers of batches
FEWEST_BATCHES, MOST_BATCHES = 4, 256
ENOUGH = 16  # examples, to know a column by

Draw = Callable[[np.random.Generator, Array], Array]
"""From the numbers of given examples to new examples that start from those."""


def generated(intake: Intake, batch_size: int) -> Dataset:
    given = len(intake.batch[intake.first])
    batch_bytes = sum(4 * each.size for each in intake.batch.values()) * batch_size // given
    batches = int(np.clip(BYTES // batch_bytes, FEWEST_BATCHES, MOST_BATCHES))

    def make() -> tuple[Contents, Part, Part]:
        draws = {name: _draw(intake, name) for name in intake.batch}
        # Inputs that are equal, as a language model's tokens and labels may be, get the same draws.
        seeds = {name: zlib.crc32(each.tobytes()) for name, each in intake.batch.items()}

        def pieces(numbers: range) -> Iterator[Tensors]:
            for number in numbers:
                rows = np.random.default_rng(number).permutation(max(given, batch_size))[:batch_size] % given
                yield {
                    name: draw(np.random.default_rng([number, seeds[name]]), rows).astype(intake.batch[name].dtype)
                    for name, draw in draws.items()
                }

        train, test = range(batches), range(batches, batches + -(-batches // 10))
        note = "random examples like the model's own batch: good for timing, with nothing in them to learn"
        return (
            Contents(intake.schema, notes=(note,)),
            (len(train) * batch_size, pieces(train)),
            (len(test) * batch_size, pieces(test)),
        )

    return prepare_named(NAME, intake, (NAME, batch_size), make)


def is_mask(array: Array) -> bool:
    return array.dtype.kind != "f" and array.min() >= 0 and array.max() <= 1


def _draw(intake: Intake, name: str) -> Draw:
    given = intake.batch[name]
    if name == LABELS and intake.classes:
        return lambda random, rows: np.where(
            given[rows] < 0, given[rows], random.integers(intake.classes, size=given[rows].shape)
        )
    if given.dtype.kind == "f" and name not in intake.limits:
        return _numbers(given) if len(np.unique(given)) > 2 or given.size <= 2 else lambda _, rows: given[rows]
    # Masks, segments and positions.
    if is_mask(given) or (given.ndim > 1 and given.shape[-1] > 3 and (np.diff(given) >= 0).all()):
        return lambda _, rows: given[rows]
    return _indices(given, _structure(intake, given), name in intake.limits)


def _numbers(given: Array) -> Draw:
    """Zeros stay, since they may be padding."""
    stays = (given == 0) | ~(np.abs(given) < 1e30)
    free: Array = np.ma.array(given, float, mask=stays)
    axis = 0 if given.ndim == 2 and len(given) >= ENOUGH else None
    mean, deviation, low, high = (np.ma.filled(each(free, axis), 0) for each in (np.mean, np.std, np.min, np.max))

    def draw(random: np.random.Generator, rows: Array) -> Array:
        drawn = (mean + deviation * random.standard_normal(given[rows].shape, np.float32)).clip(low, high)
        return np.where(stays[rows], given[rows], drawn)

    return draw


def _structure(intake: Intake, given: Array) -> Array:
    """True where a token is ignored, masked, padding, or a marker that every example has once."""
    stays = given < 0
    for other in intake.batch.values():
        if other.shape == given.shape and other.ndim > 1 and is_mask(other) and other.mean() > 0.25:
            stays |= other == 0
    if given.ndim == 2 and given.shape[1] > 3:
        for ends in (given[:, :3], given[:, -3:]):
            stays |= np.isin(given, ends[(ends == ends[:, :1]).all(1), 0])
        if len(given) > 2:
            stays |= np.isin(given, [each for each in np.unique(given[0]) if ((given == each).sum(1) == 1).all()])
    return stays


def _indices(given: Array, stays: Array, one_table: bool) -> Draw:
    """Between the given ones, so they are valid. Unless all index one table, each column has its own range."""
    free, markers = np.ma.array(given.astype(np.int64), mask=stays), np.setdiff1d(given[stays], given[~stays])
    low, high = (np.ma.filled(each(free, None if one_table else 0), 0) for each in (np.min, np.max))

    def draw(random: np.random.Generator, rows: Array) -> Array:
        drawn = random.integers(low, high, given[rows].shape, endpoint=True)
        return np.where(stays[rows] | np.isin(drawn, markers), given[rows], drawn)

    return draw
