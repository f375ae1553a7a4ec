"""Embeddings and other gathers."""

from typing import NamedTuple

import numpy as np

from .arrays import Array, Outcome


class Rows(NamedTuple):
    """A table's gradient that is zero but for some rows, none of which comes twice."""

    tokens: Array
    values: Array

    def dense(self, count: int) -> Array:
        table = np.zeros((count, self.values.shape[1]), np.float32)
        table[self.tokens] = self.values
        return table


class Vocabulary:
    """The distinct tokens of an array, and at each of its `places` the number of the one that stands there."""

    def __init__(self, tokens: Array) -> None:
        self.tokens, places, self.counts = np.unique(tokens, return_inverse=True, return_counts=True)
        self.places: Array = places.reshape(tokens.shape)

    def sum(self, vectors: Array) -> Rows:
        """From a vector at each place to one for each token. `np.add.reduceat` is several times slower."""
        vectors = vectors.reshape(self.places.size, -1)
        order, starts = np.argsort(self.places, axis=None), self.counts.cumsum() - self.counts
        sums = np.empty((len(self.tokens), vectors.shape[1]), vectors.dtype)
        for count in np.unique(self.counts):
            (equally_common,) = np.nonzero(self.counts == count)
            occurrences = starts[equally_common] + np.arange(count)[:, None]
            sums[equally_common] = vectors.take(order[occurrences], 0).sum(0)
        return Rows(self.tokens, sums)


def gather(x: Array, indices: Array, *, axis: int) -> Outcome:
    shape = x.shape

    def backward(dy: Array) -> Array:
        by_place = np.moveaxis(dy.reshape(*shape[:axis], indices.size, *shape[axis + 1 :]), axis, 0)
        dx = Vocabulary(indices).sum(by_place).dense(shape[axis])
        return np.moveaxis(dx.reshape(-1, *by_place.shape[1:]), 0, axis)

    return x.take(indices, axis), backward
