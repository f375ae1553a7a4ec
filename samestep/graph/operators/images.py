"""Operators on images.

An image is (batch, channels, height, width), and a kernel (out, in / groups, height, width). With `channels_last`
they are (batch, height, width, channels) and (height, width, in / groups, out). `pads` are ((top, bottom), (left,
right)). A signal in one dimension is an image that is one pixel high.
"""

from collections.abc import Sequence

import numpy as np

from samestep.graph.building import Value, composite, constant, expect, primitive
from samestep.graph.operators.reductions import matmul
from samestep.graph.operators.shapes import Pads, flip, gather, narrow, pad, reshape, transpose
from samestep.graph.records import FLOAT, Array, Shape, Tensor

Pair = Sequence[int]
NO_PADS = ((0, 0), (0, 0))

TO_FIRST, TO_LAST = (0, 3, 1, 2), (0, 2, 3, 1)
KERNEL_TO_FIRST, KERNEL_TO_LAST = (3, 2, 0, 1), (2, 3, 1, 0)


def _first(x: Value, channels_last: bool, axes: Shape = TO_FIRST) -> Value:
    expect(x.ndim == 4 and x.dtype == FLOAT, f"{x} should have four axes of floats")
    return transpose(x, axes=axes) if channels_last else x


def _back(y: Value, channels_last: bool) -> Value:
    return transpose(y, axes=TO_LAST) if channels_last else y


def _slid(x: Value, channels: int, reach: Pair, strides: Pair, pads: Pads, channels_last: bool) -> Tensor:
    batch, _, *sides = _first(x, channels_last).shape
    room = [side + sum(edges) - extent for side, edges, extent in zip(sides, pads, reach, strict=True)]
    expect(min(room) >= 0 and min(map(min, pads)) >= 0, f"a window of {reach} doesn't fit {x} padded by {pads}")
    rows, columns = (spare // stride + 1 for spare, stride in zip(room, strides, strict=True))
    return Tensor((batch, rows, columns, channels) if channels_last else (batch, channels, rows, columns))


def _reach(window: Pair, dilations: Pair) -> list[int]:
    return [(size - 1) * dilation + 1 for size, dilation in zip(window, dilations, strict=True)]


@primitive
def conv(
    x: Value,
    kernel: Value,
    bias: Value | None = None,
    *,
    strides: Pair = (1, 1),
    pads: Pads = NO_PADS,
    dilations: Pair = (1, 1),
    groups: int = 1,
    channels_last: bool = False,
) -> Tensor:
    filters, per_group, *window = _first(kernel, channels_last, KERNEL_TO_FIRST).shape
    fits = _first(x, channels_last).shape[1] == per_group * groups and filters % groups == 0
    expect(fits and (not bias or bias.shape == (filters,)), f"{kernel} in {groups} groups doesn't fit {x} and {bias}")
    return _slid(x, filters, _reach(window, dilations), strides, pads, channels_last)


@primitive
def max_pool(x: Value, *, window: Pair, strides: Pair, pads: Pads = NO_PADS, channels_last: bool = False) -> Tensor:
    """Padding never wins, and a tie's gradient goes to the first in reading order."""
    expect(all(max(edges) < size for edges, size in zip(pads, window, strict=True)), f"{pads} fill a whole window")
    return _slid(x, _first(x, channels_last).shape[1], window, strides, pads, channels_last)


@primitive
def avg_pool(x: Value, *, window: Pair, strides: Pair, pads: Pads = NO_PADS, channels_last: bool = False) -> Tensor:
    """The padding's zeros count."""
    return _slid(x, _first(x, channels_last).shape[1], window, strides, pads, channels_last)


@composite
def conv_transpose(
    x: Value,
    kernel: Value,
    bias: Value | None = None,
    *,
    strides: Pair = (1, 1),
    pads: Pads = NO_PADS,
    output_padding: Pair = (0, 0),
    dilations: Pair = (1, 1),
    groups: int = 1,
    channels_last: bool = False,
) -> Value:
    """The kernel is that of the convolution which this undoes, so its `in` and `out` change places.

    `output_padding` adds to the bottom and the right of the whole result, and `pads` are cut off that.
    """
    x, kernel = _first(x, channels_last), _first(kernel, channels_last, KERNEL_TO_FIRST)
    (batch, channels, height, width), (_, per_group, *window) = x.shape, kernel.shape
    gaps = [(0, 0), (0, 0), (0, 0), (0, strides[0] - 1), (0, 0), (0, strides[1] - 1)]
    x = pad(reshape(x, shape=(batch, channels, height, 1, width, 1)), pads=gaps)
    x = reshape(x, shape=(batch, channels, height * strides[0], width * strides[1]))
    kernel = reshape(flip(flip(kernel, axis=2), axis=3), shape=(groups, channels // groups, per_group, *window))
    kernel = reshape(transpose(kernel, axes=(0, 2, 1, 3, 4)), shape=(groups * per_group, channels // groups, *window))
    reach = _reach(window, dilations)
    edges = [(extent - 1, extent - 1 + more) for extent, more in zip(reach, output_padding, strict=True)]
    y = conv(x, kernel, bias, pads=edges, dilations=dilations, groups=groups)
    for axis, (before, after), stride in zip((2, 3), pads, strides, strict=True):
        y = narrow(y, axis=axis, start=before, stop=y.shape[axis] - (stride - 1) - after)
    return _back(y, channels_last)


@composite
def resize(x: Value, *, size: Pair, mode: str, align_corners: bool = False, channels_last: bool = False) -> Value:
    """In `mode` "nearest", pixel i is pixel floor(i × old / new). In "linear", pixels stand for their centres, or
    with `align_corners` the outermost ones stay in place."""
    expect(mode in ("nearest", "linear"), f"resizing has no mode {mode!r}")
    x = _first(x, channels_last)
    if mode == "nearest":
        for axis, new in zip((2, 3), size, strict=True):
            x = gather(x, constant(np.arange(new) * x.shape[axis] // new), axis=axis)
        return _back(x, channels_last)
    rows, columns = (_blending(old, new, align_corners) for old, new in zip(x.shape[2:], size, strict=True))
    return _back(matmul(constant(rows), x @ constant(columns.T)), channels_last)


def _blending(old: int, new: int, align_corners: bool) -> Array:
    """(new, old): the share of each old pixel in each new one."""
    places = np.arange(new) * (old - 1) / max(1, new - 1) if align_corners else (np.arange(new) + 0.5) * old / new - 0.5
    return np.maximum(0, 1 - np.abs(places.clip(0, old - 1)[:, None] - np.arange(old)))
