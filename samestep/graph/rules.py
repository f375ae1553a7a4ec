"""The plain NumPy rule of each primitive operator. Nobody tunes these: in float64 they are the reference.

A rule returns the output, and then for each input that can have a gradient a function from the output's gradient
to that input's. Broadcast axes are summed by the caller.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from samestep.graph.operators.images import KERNEL_TO_FIRST, KERNEL_TO_LAST, TO_FIRST, TO_LAST, Pair
from samestep.graph.operators.shapes import Pads
from samestep.graph.records import Array

Outcome = tuple[Any, ...]


class Part(NamedTuple):
    """A gradient that is zero but for `values` at `index`, where an index may repeat."""

    where: tuple[Any, ...]
    values: Array


def _on(axis: int, index: Any) -> tuple[Any, ...]:
    return (*[slice(None)] * axis, index)


def _sigmoid(x: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(0.5 * x)


def _erf(x: Array) -> Array:
    return np.vectorize(math.erf, [x.dtype])(x)


def _dropout(x: Array, *, rate: float, random: np.random.Generator) -> Outcome:
    kept = random.random(x.shape, np.float32) >= rate
    return x * kept / (1 - rate), lambda dy: dy * kept / (1 - rate)


def _concat(*parts: Array, axis: int) -> Outcome:
    edges = itertools.accumulate((each.shape[axis] for each in parts), initial=0)
    places = [_on(axis, slice(*pair)) for pair in itertools.pairwise(edges)]
    return np.concatenate(parts, axis), *(lambda dy, place=place: dy[place] for place in places)


def _narrow(x: Array, *, axis: int, start: int, stop: int, step: int) -> Outcome:
    place = _on(axis, slice(start, stop, step))
    return x[place], partial(Part, place)


def _pad(x: Array, *, pads: Pads, value: float) -> Outcome:
    inside = tuple(slice(before, before + size) for (before, _), size in zip(pads, x.shape, strict=True))
    return np.pad(x, np.array(pads), constant_values=value), lambda dy: dy[inside]


def _take_along(x: Array, indices: Array, *, axis: int) -> Outcome:
    place: list[Array] = list(np.indices(indices.shape, sparse=True))
    place[axis] = indices
    return x[tuple(place)], partial(Part, tuple(place))


def _reduce_sum(x: Array, *, axes: tuple[int, ...], keepdims: bool) -> Outcome:
    shape = x.shape
    return x.sum(axes, x.dtype, keepdims=keepdims), lambda dy: np.broadcast_to(_kept(dy, axes, keepdims), shape)


def _reduce_max(x: Array, *, axes: tuple[int, ...], keepdims: bool) -> Outcome:
    def backward(dy: Array) -> Array:
        winners = x == x.max(axes, keepdims=True)
        return winners * _kept(dy, axes, keepdims) / winners.sum(axes, x.dtype, keepdims=True)

    return x.max(axes, keepdims=keepdims), backward


def _kept(dy: Array, axes: tuple[int, ...], keepdims: bool) -> Array:
    return dy if keepdims else np.expand_dims(dy, axes)


def _windows(x: Array, window: Pair, strides: Pair, pads: Pads, dilations: Pair, value: float) -> Outcome:
    """A primitive of its own kind: what each place of a window sees, (places, batch, channels, rows, columns)."""
    padded, inside = _pad(x, pads=[(0, 0), (0, 0), *pads], value=value)
    shape = padded.shape

    def starts(side: int, size: int, stride: int, dilation: int) -> Iterator[slice]:
        return (slice(i * dilation, side - (size - 1 - i) * dilation, stride) for i in range(size))

    places: list[Any] = [
        (..., *each) for each in itertools.product(*map(starts, shape[2:], window, strides, dilations))
    ]

    def backward(dwindows: Sequence[Array]) -> Array:
        dpadded = np.zeros(shape, dwindows[0].dtype)
        for place, each in zip(places, dwindows, strict=True):
            dpadded[place] += each
        return inside(dpadded)

    return [padded[place] for place in places], backward


def _conv(
    x: Array, kernel: Array, bias: Array | None, *, strides: Pair, pads: Pads, dilations: Pair, groups: int
) -> Outcome:
    """For each group, the kernel's rows times a column for each pixel of each image."""
    windows, dwindows = _windows(x, kernel.shape[2:], strides, pads, dilations, 0)
    batch, channels, *sides = windows[0].shape
    rows = kernel.reshape(groups, len(kernel) // groups, -1)

    def columns() -> Array:
        return np.stack([each.swapaxes(0, 1) for each in windows], 1).reshape(groups, rows.shape[2], -1)

    def by_filter(dy: Array) -> Array:
        return dy.swapaxes(0, 1).reshape(*rows.shape[:2], -1)

    def dx(dy: Array) -> Array:
        dcolumns = (rows.swapaxes(1, 2) @ by_filter(dy)).reshape(channels, len(windows), batch, *sides)
        return dwindows(np.moveaxis(dcolumns, 0, 2))

    y = (rows @ columns()).reshape(len(kernel), batch, *sides).swapaxes(0, 1)
    return (
        y if bias is None else y + bias[:, None, None],
        dx,
        lambda dy: (by_filter(dy) @ columns().swapaxes(1, 2)).reshape(kernel.shape),
        lambda dy: dy.sum((0, 2, 3)),
    )


def _max_pool(x: Array, *, window: Pair, strides: Pair, pads: Pads) -> Outcome:
    windows, dwindows = _windows(x, window, strides, pads, (1, 1), -np.inf)
    winners, places = np.argmax(windows, 0), range(len(windows))
    return np.max(windows, 0), lambda dy: dwindows([dy * (winners == place) for place in places])


def _avg_pool(x: Array, *, window: Pair, strides: Pair, pads: Pads) -> Outcome:
    windows, dwindows = _windows(x, window, strides, pads, (1, 1), 0)
    count = len(windows)
    return sum(windows) / count, lambda dy: dwindows([dy / count] * count)


def _in_either_layout(rule: Callable[..., Outcome]) -> Callable[..., Outcome]:
    def turned(x: Array, *weights: Array, channels_last: bool, **settings: Any) -> Outcome:
        if not channels_last:
            return rule(x, *weights, **settings)
        if weights:
            weights = weights[0].transpose(KERNEL_TO_FIRST), *weights[1:]
        y, *backwards = rule(x.transpose(TO_FIRST), *weights, **settings)
        return y.transpose(TO_LAST), *(
            lambda dy, backward=backward, axes=axes: backward(dy.transpose(TO_FIRST)).transpose(axes)
            for backward, axes in zip(backwards, (TO_LAST, KERNEL_TO_LAST, (0,)), strict=False)
        )

    return turned


RULES: dict[str, Callable[..., Outcome]] = {
    "add": lambda a, b: (a + b, lambda dy: dy, lambda dy: dy),
    "sub": lambda a, b: (a - b, lambda dy: dy, lambda dy: -dy),
    "mul": lambda a, b: (a * b, lambda dy: dy * b, lambda dy: dy * a),
    "div": lambda a, b: (a / b, lambda dy: dy / b, lambda dy: -dy * a / (b * b)),
    "equal": lambda a, b: (a == b,),
    "less": lambda a, b: (a < b,),
    "logical_and": lambda a, b: (a & b,),
    "logical_not": lambda x: (~x,),
    "where": lambda c, a, b: (np.where(c, a, b), None, lambda dy: np.where(c, dy, 0), lambda dy: np.where(c, 0, dy)),
    "cast": lambda x, dtype: (x.astype(dtype),),
    "power": lambda x, exponent: (x**exponent, lambda dy: dy * exponent * x ** (exponent - 1)),
    "exp": lambda x: (y := np.exp(x), lambda dy: dy * y),
    "log": lambda x: (np.log(x), lambda dy: dy / x),
    "sin": lambda x: (np.sin(x), lambda dy: dy * np.cos(x)),
    "cos": lambda x: (np.cos(x), lambda dy: -dy * np.sin(x)),
    "erf": lambda x: (_erf(x), lambda dy: dy * np.exp(-x * x) * (2 / math.sqrt(math.pi))),
    "tanh": lambda x: (y := np.tanh(x), lambda dy: dy * (1 - y * y)),
    "sigmoid": lambda x: (y := _sigmoid(x), lambda dy: dy * y * (1 - y)),
    "softplus": lambda x: (np.logaddexp(0, x), lambda dy: dy * _sigmoid(x)),
    "relu": lambda x: (y := np.maximum(x, 0), lambda dy: dy * (y > 0)),
    "floor": lambda x: (np.floor(x),),
    "stop_gradient": lambda x: (x,),
    "dropout": _dropout,
    "reshape": lambda x, shape: (x.reshape(shape), lambda dy, before=x.shape: dy.reshape(before)),
    "transpose": lambda x, axes: (x.transpose(axes), lambda dy: dy.transpose(np.argsort(axes))),
    "broadcast": lambda x, shape: (np.broadcast_to(x, shape), lambda dy: dy),
    "concat": _concat,
    "narrow": _narrow,
    "pad": _pad,
    "flip": lambda x, axis: (np.flip(x, axis), lambda dy: np.flip(dy, axis)),
    "gather": lambda x, indices, axis: (x.take(indices, axis), partial(Part, _on(axis, indices))),
    "take_along": _take_along,
    "reduce_sum": _reduce_sum,
    "reduce_max": _reduce_max,
    "argmax": lambda x, axis: (x.argmax(axis),),
    "cumsum": lambda x, axis: (x.cumsum(axis, x.dtype), lambda dy: np.flip(np.flip(dy, axis).cumsum(axis), axis)),
    "matmul": lambda a, b: (a @ b, lambda dy: dy @ b.swapaxes(-1, -2), lambda dy: a.swapaxes(-1, -2) @ dy),
    "conv": _in_either_layout(_conv),
    "max_pool": _in_either_layout(_max_pool),
    "avg_pool": _in_either_layout(_avg_pool),
}
