"""Convolutions, pools and resizing of signals and images, and convolutions of volumes.

Settings have an entry for each spatial axis, and the layouts are the operators'. A signal is an image one pixel high.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from samestep.graph import operators as op
from samestep.graph.building import Value, constant, expect
from samestep.graph.forms.shapes import reshape, select, sliced, squeeze, unsqueeze
from samestep.graph.records import Array

Sizes = Sequence[int]


def sides(x: Value, channels_last: bool = False) -> tuple[int, ...]:
    return x.shape[1:-1] if channels_last else x.shape[2:]


def same_pads(
    sides: Sizes, window: Sizes, strides: Sizes = (), dilations: Sizes = (), more_before: bool = False
) -> op.Pads:
    """Those that give ceil(side / stride) outputs. An odd one goes after, unless there are to be `more_before`."""
    pads, ones = [], [1] * len(sides)
    for side, size, stride, dilation in zip(sides, window, strides or ones, dilations or ones, strict=True):
        total = max(0, (side - 1) // stride * stride + (size - 1) * dilation + 1 - side)
        pads.append((total // 2, total - total // 2)[:: -1 if more_before else 1])
    return pads


def _flat(x: Value, channels_last: bool) -> Value:
    expect(x.ndim in (3, 4), f"{x} is neither a batch of signals nor of images")
    return x if x.ndim == 4 else unsqueeze(x, 1 if channels_last else 2)


def _like(x: Value, y: Value, channels_last: bool) -> Value:
    return y if x.ndim == 4 else squeeze(y, 1 if channels_last else 2)


def _two(settings: Sequence[Any], neutral: Any) -> tuple[Any, ...]:
    return (neutral, neutral, *settings)[-2:]


def _flat_kernel(kernel: Value, channels_last: bool) -> Value:
    return kernel if kernel.ndim == 4 else unsqueeze(kernel, 0 if channels_last else 2)


def conv(
    x: Value,
    kernel: Value,
    bias: Value | None = None,
    *,
    strides: Sizes = (),
    pads: op.Pads = (),
    dilations: Sizes = (),
    groups: int = 1,
    channels_last: bool = False,
) -> Value:
    settings: dict[str, Any] = {"strides": _two(strides, 1), "pads": _two(pads, (0, 0)), "groups": groups}
    settings |= {"dilations": _two(dilations, 1), "channels_last": channels_last}
    if x.ndim != 5:
        y = op.conv(_flat(x, channels_last), _flat_kernel(kernel, channels_last), bias, **settings)
        return _like(x, y, channels_last)
    # A volume's slices are images, and each slice of the kernel adds its part.
    (stride, *_), (dilation, *_), (edges, *_) = strides or [1], dilations or [1], pads or [(0, 0)]
    axis, depth = (1, kernel.shape[0]) if channels_last else (2, kernel.shape[2])
    x, parts = op.pad(op.move_axis(x, axis, 1), pads=[(0, 0), edges, *[(0, 0)] * 3]), []
    for place in range(depth):
        seen = sliced(x, 1, place * dilation, x.shape[1] - (depth - 1 - place) * dilation, stride)
        own = select(kernel, 0 if channels_last else 2, place), None if place else bias
        parts.append(op.conv(reshape(seen, (-1, *x.shape[2:])), *own, **settings))
    return op.move_axis(reshape(functools.reduce(op.add, parts), (x.shape[0], -1, *parts[0].shape[1:])), 1, axis)


def conv_transpose(
    x: Value,
    kernel: Value,
    bias: Value | None = None,
    *,
    strides: Sizes = (),
    pads: op.Pads = (),
    output_padding: Sizes = (),
    dilations: Sizes = (),
    groups: int = 1,
    channels_last: bool = False,
) -> Value:
    y = op.conv_transpose(
        _flat(x, channels_last),
        _flat_kernel(kernel, channels_last),
        bias,
        strides=_two(strides, 1),
        pads=_two(pads, (0, 0)),
        output_padding=_two(output_padding, 0),
        dilations=_two(dilations, 1),
        groups=groups,
        channels_last=channels_last,
    )
    return _like(x, y, channels_last)


def _overhanging(sides: Sizes, window: Sizes, strides: Sizes, pads: op.Pads) -> op.Pads:
    """With room for a last window that the edge cuts off, unless it would start in the padding."""
    more = []
    for side, size, stride, (before, after) in zip(sides, window, strides, pads, strict=True):
        last = min(-((size - side - before - after) // stride), (side + before - 1) // stride) * stride
        more.append((before, max(after, last + size - side - before)))
    return more


def max_pool(
    x: Value, window: Sizes, strides: Sizes, pads: op.Pads = (), *, ceil: bool = False, channels_last: bool = False
) -> Value:
    images, window, strides, pads = _flat(x, channels_last), _two(window, 1), _two(strides, 1), _two(pads, (0, 0))
    pads = _overhanging(sides(images, channels_last), window, strides, pads) if ceil else pads
    y = op.max_pool(images, window=window, strides=strides, pads=pads, channels_last=channels_last)
    return _like(x, y, channels_last)


def avg_pool(
    x: Value,
    window: Sizes,
    strides: Sizes,
    pads: op.Pads = (),
    *,
    ceil: bool = False,
    count_pads: bool = True,
    channels_last: bool = False,
) -> Value:
    """What `ceil` adds to the padding never counts."""
    images, window, strides, pads = _flat(x, channels_last), _two(window, 1), _two(strides, 1), _two(pads, (0, 0))
    own = sides(images, channels_last)
    whole = _overhanging(own, window, strides, pads) if ceil else pads
    y, factors = op.avg_pool(images, window=window, strides=strides, pads=whole, channels_last=channels_last), []
    for side, count, size, stride, edges in zip(own, sides(y, channels_last), window, strides, pads, strict=True):
        starts = np.arange(count) * stride - edges[0]
        low, high = (-edges[0], side + edges[1]) if count_pads else (0, side)
        factors.append(size / (np.minimum(starts + size, high) - np.maximum(starts, low)))
    if ((factor := np.outer(*factors)) != 1).any():
        y = y * constant(factor[..., None] if channels_last else factor)
    return _like(x, y, channels_last)


def adaptive_pool(x: Value, size: Sizes, largest: bool = False, channels_last: bool = False) -> Value:
    """To this size, by averages or the `largest` of windows that cover each side evenly."""
    first, own = 1 if channels_last else 2, sides(x, channels_last)
    reduce, pool = (op.reduce_max, max_pool) if largest else (op.reduce_mean, avg_pool)
    if set(size) == {1}:
        return reduce(x, axes=range(first, first + len(own)), keepdims=True)
    if all(old % new == 0 for old, new in zip(own, size, strict=True)):
        window = [old // new for old, new in zip(own, size, strict=True)]
        return x if set(window) == {1} else pool(x, window, window, channels_last=channels_last)
    for axis, old, new in zip(itertools.count(first), own, size):
        parts = [sliced(x, axis, place * old // new, -(-(place + 1) * old // new)) for place in range(new)]
        x = op.concat(*(reduce(each, axes=[axis], keepdims=True) for each in parts), axis=axis)
    return x


def resize(x: Value, size: Sizes, mode: str, align_corners: bool = False, channels_last: bool = False) -> Value:
    """The operator's modes, and "cubic", whose coefficient is -0.75."""
    if mode == "cubic":
        for axis, old, new in zip(itertools.count(1 if channels_last else 2), sides(x, channels_last), size):
            corners = np.arange(new) * (old - 1) / max(1, new - 1)
            places = corners if align_corners else (np.arange(new) + 0.5) * old / new - 0.5
            x = blended(x, axis, shares_of(places, old, cubic=-0.75))
        return x
    images, size = _flat(x, channels_last), _two(size, 1)
    y = op.resize(images, size=size, mode=mode, align_corners=align_corners, channels_last=channels_last)
    return _like(x, y, channels_last)


def blended(x: Value, axis: int, shares: Array) -> Value:
    """Any resizing of one axis. `shares` (new, old) has the share of each old element in each new one."""
    return op.move_axis(op.linear(op.move_axis(x, axis, x.ndim - 1), constant(shares.T)), x.ndim - 1, axis)


def shares_of(places: Array, old: int, cubic: float | None = None, width: float = 1, inside: bool = False) -> Array:
    """For `blended`, from where each new element lies among the old: linear, or `cubic` with that coefficient.

    A `width` above 1 smooths. What lies beyond an edge repeats the edge, unless only the `inside` counts.
    """
    reach = math.ceil(2 * width)
    shares, neighbours = np.zeros((len(places), old)), places.astype(int)[:, None] + np.arange(-reach, reach + 1)
    d, a = np.abs(places[:, None] - neighbours) / width, cubic
    if a is None:
        weights = np.maximum(0, 1 - d)
    else:
        weights = np.where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, a * (((d - 5) * d + 8) * d - 4) * (d < 2))
    weights = weights * ((neighbours >= 0) & (neighbours < old)) if inside else weights
    np.add.at(shares, (np.arange(len(places))[:, None], neighbours.clip(0, old - 1)), weights)
    return shares / shares.sum(1, keepdims=True)
