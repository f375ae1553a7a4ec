"""What the operators share."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]

Outcome = tuple[Any, ...]
"""An operator's output, and then for each input a function from the output's gradient to that input's.

Several outputs are a tuple, and their gradients a list, with None for those that have none. Each function is called
at most once, and must leave the output's gradient unchanged.
"""

PIECE = 32_768  # elements, so that a formula's few arrays fit in a core's own cache


def jointly(backward: Callable[[Any], Sequence[Any]], inputs: int) -> list[Callable[[Any], Any]]:
    """A function for each input, from one that finds all their gradients together."""
    found: list[Any] = []

    def gradient(position: int, dy: Any) -> Any:
        if not found:
            found.extend(backward(dy))
        return found[position]

    return [partial(gradient, position) for position in range(inputs)]


@cache
def ones(count: int) -> Array:
    return np.ones(count, np.float32)


def as_rows(x: Array) -> Array:
    return x.reshape(-1, x.shape[-1])


def column_sums(rows: Array) -> Array:
    """As a product: `sum` down a long axis adds one row at a time, which is slow and loses digits."""
    return ones(len(rows)).dot(rows)


def row_sums(x: Array) -> Array:
    """Over the last axis, which stays. As a product, because `sum` pays for each row."""
    return as_rows(x).dot(ones(x.shape[-1])).reshape(*x.shape[:-1], 1)


def row_products(a: Array, b: Array) -> Array:
    """`row_sums(a * b)` in one pass."""
    return np.einsum("...i,...i->...", a, b)[..., None]


def pieces(*arrays: Array) -> Iterator[list[Array]]:
    """Matching runs of arrays of one shape. Those of a contiguous array are views."""
    flat = [each.reshape(-1) for each in arrays]
    for start in range(0, flat[0].size, PIECE):
        yield [each[start : start + PIECE] for each in flat]


def by_pieces(formula: Callable[..., Array], *arrays: Array) -> Array:
    """An elementwise formula, whose intermediate arrays then never leave the cache."""
    result = np.empty(arrays[0].shape, np.float32)
    for out, *own in pieces(result, *arrays):
        out[...] = formula(*own)
    return result
