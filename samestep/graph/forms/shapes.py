"""Reshaping, slicing, joining and padding."""

import math
from collections.abc import Sequence

import numpy as np

from samestep.graph import operators as op
from samestep.graph.building import Value, constant, expect
from samestep.graph.forms.arithmetic import cast, promoted, where
from samestep.graph.records import BOOL


def reshape(x: Value, shape: Sequence[int]) -> Value:
    """One size may be -1."""
    rest = x.size // max(1, -math.prod(shape))
    shape = [rest if size == -1 else size for size in shape]
    return op.reshape(x, shape=shape) if x.array is None else constant(x.array.reshape(shape))


def unsqueeze(x: Value, *axes: int) -> Value:
    """The axes are those of the result."""
    rank, sizes = x.ndim + len(axes), iter(x.shape)
    return reshape(x, [1 if axis in axes or axis - rank in axes else next(sizes) for axis in range(rank)])


def squeeze(x: Value, *axes: int) -> Value:
    """Without axes, all of size 1."""
    gone = {axis % x.ndim for axis in axes} if axes else range(x.ndim)
    return reshape(x, [size for axis, size in enumerate(x.shape) if size > 1 or axis not in gone])


def with_rank(x: Value, rank: int) -> Value:
    """With axes of size 1 in front."""
    return reshape(x, (1,) * (rank - x.ndim) + x.shape)


def transpose(x: Value, axes: Sequence[int]) -> Value:
    return op.transpose(x, axes=[axis % x.ndim for axis in axes])


def swap_axes(x: Value, first: int, second: int) -> Value:
    axes = list(range(x.ndim))
    axes[first], axes[second] = axes[second], axes[first]
    return op.transpose(x, axes=axes)


def concat(parts: Sequence[Value], axis: int) -> Value:
    return op.concat(*promoted(*parts, least=BOOL), axis=axis % parts[0].ndim)


def stack(parts: Sequence[Value], axis: int) -> Value:
    return concat([unsqueeze(each, axis) for each in parts], axis)


def sliced(x: Value, axis: int, start: int | None = None, stop: int | None = None, step: int = 1) -> Value:
    """Python's `start:stop:step`, which must leave something."""
    axis, kept = axis % x.ndim, range(x.shape[axis])[start:stop:step]
    expect(kept, f"{start}:{stop}:{step} leaves nothing of axis {axis} of {x}")
    if x.array is not None:
        return constant(x.array.take(kept, axis))
    y = op.narrow(x, axis=axis, start=min(kept), stop=max(kept) + 1, step=abs(step))
    return y if step > 0 else op.flip(y, axis=axis)


def select(x: Value, axis: int, index: int) -> Value:
    index %= x.shape[axis]
    return squeeze(sliced(x, axis, index, index + 1), axis)


def tile(x: Value, counts: Sequence[int]) -> Value:
    """All of `x` again and again, along each axis."""
    x = with_rank(x, len(counts))
    for axis, count in enumerate(counts, start=x.ndim - len(counts)):
        x = _spread(x, axis, axis, count)
    return x


def repeat(x: Value, count: int, axis: int) -> Value:
    """Each element `count` times in a row."""
    return _spread(x, axis % x.ndim, axis % x.ndim + 1, count)


def _spread(x: Value, axis: int, place: int, count: int) -> Value:
    if x.shape[axis] == 1 or count == 1:
        return op.broadcast(x, shape=op.with_size(x.shape, axis, x.shape[axis] * count))
    copies = op.broadcast(unsqueeze(x, place), shape=(*x.shape[:place], count, *x.shape[place:]))
    return reshape(copies, op.with_size(x.shape, axis, x.shape[axis] * count))


def roll(x: Value, shift: int, axis: int) -> Value:
    cut = -shift % x.shape[axis]
    return concat([sliced(x, axis, cut), sliced(x, axis, 0, cut)], axis) if cut else x


def padded(x: Value, pads: op.Pads, mode: str = "constant", value: float = 0.0) -> Value:
    """NumPy's modes "constant", "reflect", "symmetric", "edge" and "wrap". A negative pad cuts."""
    for axis, (before, after) in enumerate(pads):
        x = sliced(x, axis, max(0, -before), x.shape[axis] + min(0, after))
    pads = [[max(0, edge) for edge in each] for each in pads]
    if mode == "constant" and math.isfinite(value):
        return cast(op.pad(promoted(x)[0], pads=pads, value=float(value)), x.dtype)
    if mode == "constant":  # settings travel as JSON, which has no infinity
        inside = np.pad(np.ones([size if any(each) else 1 for size, each in zip(x.shape, pads, strict=True)]), pads)
        return where(constant(inside > 0), padded(x, pads), value)
    for axis, edges in enumerate(pads):
        if any(edges):
            x = op.gather(x, constant(np.pad(np.arange(x.shape[axis]), edges, mode)), axis=axis)  # type: ignore[call-overload]
    return x


def triangle(x: Value, diagonal: int = 0, upper: bool = False) -> Value:
    """`tril`, or `triu`."""
    lower = np.tri(*x.shape[-2:], diagonal - upper, dtype=bool)  # type: ignore[call-overload]
    return where(constant(~lower if upper else lower), x, False)


def windows(x: Value, axis: int, size: int, step: int) -> Value:
    """Along `axis`, each window's start, and along a new last axis its elements."""
    axis, starts = axis % x.ndim, np.arange(0, x.shape[axis] - size + 1, step)
    return op.move_axis(op.gather(x, constant(starts[:, None] + np.arange(size)), axis=axis), axis + 1, x.ndim)
