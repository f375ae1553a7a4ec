"""Choosing and replacing elements by tensors of indices."""

import math
from collections.abc import Sequence

import numpy as np

from samestep.graph import operators as op
from samestep.graph.building import Operand, Value, constant, expect
from samestep.graph.forms.arithmetic import add, cast, equal, floats, less, logical_and, logical_or, mul, where
from samestep.graph.forms.reductions import argmax, reduce_any, reduce_sum
from samestep.graph.forms.shapes import reshape, select, sliced, unsqueeze
from samestep.graph.records import FLOAT, INT

MOST_PAIRS = 2**27


def wrapped(indices: Value, size: int) -> Value:
    """With the negative ones counted from the end."""
    if indices.array is not None:
        return constant(indices.array.astype(int) % size)
    return where(less(indices, 0), add(indices, size), indices)


def take(x: Value, indices: Value, axis: int) -> Value:
    """Indices may be negative. Where they can't be, as in an embedding, `gather` does less."""
    if indices.array is not None and not indices.ndim:
        return select(x, axis, int(indices.array))
    return op.gather(x, wrapped(indices, x.shape[axis]), axis=axis % x.ndim)


def take_along(x: Value, indices: Value, axis: int) -> Value:
    """On the other axes the indices may be shorter than `x`, as in PyTorch and ONNX. None is negative."""
    axis %= x.ndim
    for other, size in enumerate(indices.shape):
        x = x if other == axis else sliced(x, other, 0, size)
    return op.take_along(x, indices, axis=axis)


def embedding(table: Value, tokens: Value, fixed_row: int | None = None) -> Value:
    """`fixed_row` gets no gradient."""
    rows = op.gather(table, cast(tokens, INT), axis=0)
    return rows if fixed_row is None else where(unsqueeze(equal(tokens, fixed_row), -1), op.stop_gradient(rows), rows)


def indexed(x: Value, indices: Sequence[Value | None]) -> Value:
    """NumPy's `x[i, :, j]`, with None for a colon. The indices are whole numbers, and broadcast."""
    chosen = {axis: each for axis, each in enumerate(indices) if each}
    axes, rest = list(chosen), [axis for axis in range(x.ndim) if axis not in chosen]
    place = axes[0] if axes[-1] - axes[0] < len(axes) else 0
    flat: Operand = 0
    for axis, each in chosen.items():
        flat = add(mul(flat, x.shape[axis]), wrapped(each, x.shape[axis]))
    sizes = [x.shape[axis] for axis in rest]
    x = op.transpose(x, axes=[*rest[:place], *axes, *rest[place:]])
    assert isinstance(flat, Value)
    return op.gather(reshape(x, [*sizes[:place], -1, *sizes[place:]]), flat, axis=place)


def one_hot(indices: Value, depth: int, axis: int = -1) -> Value:
    """Of bool."""
    hot = equal(unsqueeze(indices, -1), constant(np.arange(depth)))
    return op.move_axis(hot, indices.ndim, axis % hot.ndim)


def scattered(x: Value, indices: Value, values: Value, axis: int, adding: bool = False) -> Value:
    """The reverse of `take_along`. Unless it is `adding`, no place may be named twice.

    It compares every index with every place on the axis, so it suits short axes.
    """
    axis %= x.ndim
    hot = one_hot(op.move_axis(indices, axis, x.ndim - 1), x.shape[axis])
    values = unsqueeze(op.move_axis(op.broadcast(floats(values), shape=indices.shape), axis, x.ndim - 1), -1)
    sums, counts = (
        op.move_axis(op.reduce_sum(each, axes=[x.ndim - 1]), x.ndim - 1, axis)
        for each in (where(hot, values, 0.0), cast(hot, FLOAT))
    )
    return cast(add(x, sums) if adding else where(counts, sums, x), x.dtype)


def top_k(x: Value, count: int, axis: int = -1, largest: bool = True) -> tuple[Value, Value]:
    """The values in order, and their indices. It takes one pass for each."""
    axis, left, found = axis % x.ndim, op.stop_gradient(floats(x)) * (1 if largest else -1), []
    for _ in range(count):
        found.append(op.argmax(left, axis=axis))
        left = where(one_hot(found[-1], x.shape[axis], axis), -math.inf, left)
    indices = op.stack(found, axis)
    return op.take_along(x, indices, axis=axis), indices


def _check_pairs(count: int) -> None:
    expect(count <= MOST_PAIRS, f"it would compare {count:,} pairs of places, more than the limit of {MOST_PAIRS:,}")


def with_rows(x: Value, indices: Value, rows: Value, adding: bool = False) -> Value:
    """After `x[indices] = rows`, or `+=` with every repeated index counting. The indices have one axis."""
    _check_pairs(indices.size * x.shape[0])
    hot = one_hot(wrapped(indices, x.shape[0]), x.shape[0], 0)
    rows = op.broadcast(rows, shape=(indices.size, *x.shape[1:]))
    if adding:
        return cast(add(x, reshape(floats(hot) @ reshape(floats(rows), (indices.size, -1)), x.shape)), x.dtype)
    named = reshape(reduce_any(hot, 1), (-1, *[1] * (x.ndim - 1)))
    return where(named, op.gather(rows, argmax(hot, 1), axis=0), x)


def sort(x: Value, axis: int = -1, descending: bool = False) -> tuple[Value, Value]:
    """The values and their indices, with ties in their old order. It compares every pair."""
    axis, size = axis % x.ndim, x.shape[axis]
    _check_pairs(x.size * size)
    keys, places = op.move_axis(mul(x, -1 if descending else 1), axis, x.ndim - 1), constant(np.arange(size))
    own, others = unsqueeze(keys, -1), unsqueeze(keys, -2)
    earlier = less(op.broadcast(places, shape=(size, size)), unsqueeze(places, 1))
    ranks = reduce_sum(logical_or(less(others, own), logical_and(equal(others, own), earlier)), -1)
    indices = op.move_axis(argmax(one_hot(ranks, size), -2), x.ndim - 1, axis)
    return op.take_along(x, indices, axis=axis), indices


def grouped_matmul(rows: Value, matrices: Value, ends: Value) -> Value:
    """Each run of the rows times its own matrix, as in a mixture of experts. `ends` has where each run stops.

    Shapes are static, so every row meets every matrix, and all but one of the products are dropped.
    """
    groups = reduce_sum(less(ends, constant(np.arange(1, rows.shape[0] + 1)[:, None])), 1)
    products = reshape(
        op.linear(rows, reshape(op.move_axis(matrices, 0, 1), (rows.shape[1], -1))), (rows.shape[0], ends.size, -1)
    )
    return reduce_sum(where(unsqueeze(one_hot(groups, ends.size), -1), products, 0.0), 1)
