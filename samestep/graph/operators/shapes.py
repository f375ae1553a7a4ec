"""Operators that move, copy or choose elements."""

import itertools
import math
from collections.abc import Sequence

from samestep.graph.building import Value, composite, expect, primitive
from samestep.graph.operators.elementwise import common_shape
from samestep.graph.records import INT, Tensor

Pads = Sequence[Sequence[int]]
"""For each axis, the number of elements before and after."""


def with_size(shape: Sequence[int], axis: int, *sizes: int) -> tuple[int, ...]:
    """The shape with `sizes` in the place of one axis."""
    expect(0 <= axis < len(shape), f"the shape {tuple(shape)} has no axis {axis}")
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


@primitive
def reshape(x: Value, *, shape: Sequence[int]) -> Tensor | Value:
    expect(math.prod(shape) == x.size and min(shape, default=1) > 0, f"{x} can't take the shape {shape}")
    if earlier := x.made_by("reshape", shared=True):
        return reshape(earlier.inputs[0], shape=shape)
    return x if shape == x.shape else Tensor(tuple(shape), x.dtype)


@primitive
def transpose(x: Value, *, axes: Sequence[int]) -> Tensor | Value:
    expect(sorted(axes) == list(range(x.ndim)), f"{axes} is no order of the axes of {x}")
    if earlier := x.made_by("transpose", shared=True):
        return transpose(earlier.inputs[0], axes=[earlier.settings["axes"][axis] for axis in axes])
    return x if list(axes) == sorted(axes) else Tensor(tuple(x.shape[axis] for axis in axes), x.dtype)


@primitive
def broadcast(x: Value, *, shape: Sequence[int]) -> Tensor | Value:
    expect(common_shape(x.shape, tuple(shape)) == shape, f"{x} doesn't broadcast to {shape}")
    return x if shape == x.shape else Tensor(tuple(shape), x.dtype)


@primitive
def concat(*parts: Value, axis: int) -> Tensor | Value:
    expect(len({(with_size(each.shape, axis), each.dtype) for each in parts}) == 1, f"{parts} differ off axis {axis}")
    shape = with_size(parts[0].shape, axis, sum(each.shape[axis] for each in parts))
    return parts[0] if len(parts) == 1 else Tensor(shape, parts[0].dtype)


@primitive
def narrow(x: Value, *, axis: int, start: int, stop: int, step: int = 1) -> Tensor | Value:
    """A slice of one axis, which is never empty and never runs backwards."""
    shape = with_size(x.shape, axis, len(range(start, stop, step)))
    expect(0 <= start < stop <= x.shape[axis] and step > 0, f"{start}:{stop}:{step} is no slice of axis {axis} of {x}")
    return x if shape == x.shape else Tensor(shape, x.dtype)


@primitive
def pad(x: Value, *, pads: Pads, value: float = 0.0) -> Tensor | Value:
    expect(len(pads) == x.ndim and all(min(each) >= 0 for each in pads), f"{x} can't be padded by {pads}")
    shape = tuple(size + sum(each) for size, each in zip(x.shape, pads, strict=True))
    return x if shape == x.shape else Tensor(shape, x.dtype)


@primitive
def flip(x: Value, *, axis: int) -> Tensor | Value:
    return x if with_size(x.shape, axis, 1) == x.shape else Tensor(x.shape, x.dtype)


@primitive
def gather(x: Value, indices: Value, *, axis: int) -> Tensor:
    """NumPy's `take`, with indices from zero up. On the first axis of a table it is an embedding."""
    expect(indices.dtype == INT, f"indices are whole numbers, not {indices}")
    return Tensor(with_size(x.shape, axis, *indices.shape), x.dtype)


@primitive
def take_along(x: Value, indices: Value, *, axis: int) -> Tensor:
    """NumPy's `take_along_axis`, with indices from zero up whose shape is that of `x` on every other axis."""
    fits = indices.dtype == INT and with_size(indices.shape, axis) == with_size(x.shape, axis)
    expect(fits, f"{indices} can't index axis {axis} of {x}")
    return Tensor(indices.shape, x.dtype)


@composite
def split(x: Value, *, axis: int, sizes: Sequence[int]) -> tuple[Value, ...]:
    expect(with_size(x.shape, axis, sum(sizes)) == x.shape, f"{sizes} don't add up to axis {axis} of {x}")
    edges = itertools.accumulate(sizes, initial=0)
    return tuple(narrow(x, axis=axis, start=start, stop=stop) for start, stop in itertools.pairwise(edges))


def unstack(x: Value, axis: int) -> list[Value]:
    parts = split(x, axis=axis, sizes=[1] * x.shape[axis])
    return [reshape(each, shape=with_size(x.shape, axis)) for each in parts]


def stack(parts: Sequence[Value], axis: int) -> Value:
    return concat(*(reshape(each, shape=(*each.shape[:axis], 1, *each.shape[axis:])) for each in parts), axis=axis)


def move_axis(x: Value, source: int, target: int) -> Value:
    axes = [axis for axis in range(x.ndim) if axis != source]
    return transpose(x, axes=[*axes[:target], source, *axes[target:]])
