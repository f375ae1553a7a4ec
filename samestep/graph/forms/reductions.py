"""Reductions over any axes. None stands for all of them."""

import math
from collections.abc import Sequence

from samestep.graph import operators as op
from samestep.graph.building import Value
from samestep.graph.forms.arithmetic import absolute, floats, less, logical_not, promoted, truth
from samestep.graph.forms.shapes import reshape, unsqueeze

Axes = Sequence[int] | int | None


def axes_of(x: Value, axes: Axes) -> list[int]:
    listed = range(x.ndim) if axes is None or not x.ndim else [axes] if isinstance(axes, int) else axes
    return sorted(axis % x.ndim for axis in listed)


def reduce_sum(x: Value, axes: Axes = None, keepdims: bool = False) -> Value:
    return op.reduce_sum(*promoted(x), axes=axes_of(x, axes), keepdims=keepdims)


def reduce_mean(x: Value, axes: Axes = None, keepdims: bool = False) -> Value:
    return op.reduce_mean(floats(x), axes=axes_of(x, axes), keepdims=keepdims) if axes_of(x, axes) else floats(x)


def reduce_max(x: Value, axes: Axes = None, keepdims: bool = False) -> Value:
    return op.reduce_max(*promoted(x), axes=axes_of(x, axes), keepdims=keepdims)


def reduce_min(x: Value, axes: Axes = None, keepdims: bool = False) -> Value:
    return -reduce_max(-promoted(x)[0], axes, keepdims)


def reduce_any(x: Value, axes: Axes = None, keepdims: bool = False) -> Value:
    return less(0, reduce_sum(truth(x), axes, keepdims))


def reduce_all(x: Value, axes: Axes = None, keepdims: bool = False) -> Value:
    return logical_not(reduce_any(logical_not(x), axes, keepdims))


def argmax(x: Value, axis: int | None = None, keepdims: bool = False) -> Value:
    if axis is None:
        return reshape(argmax(reshape(x, [-1]), 0), [1] * x.ndim * keepdims)
    found = op.argmax(*promoted(x), axis=axis % x.ndim)
    return unsqueeze(found, axis) if keepdims else found


def argmin(x: Value, axis: int | None = None, keepdims: bool = False) -> Value:
    return argmax(-promoted(x)[0], axis, keepdims)


def variance(x: Value, axes: Axes = None, keepdims: bool = False, correction: float = 0) -> Value:
    centred, count = x - reduce_mean(x, axes, True), math.prod(x.shape[axis] for axis in axes_of(x, axes))
    return reduce_sum(centred * centred, axes, keepdims) / (count - correction)


def log_sum_exp(x: Value, axes: Axes = None, keepdims: bool = False) -> Value:
    largest = op.stop_gradient(reduce_max(x, axes, True))
    rest = op.log(reduce_sum(op.exp(x - largest), axes, keepdims))
    return rest + reshape(largest, rest.shape)


def vector_norm(x: Value, order: float = 2, axes: Axes = None, keepdims: bool = False) -> Value:
    """At a vector of zeros its slope is zero."""
    if math.isinf(order):
        return (reduce_max if order > 0 else reduce_min)(absolute(x), axes, keepdims)
    total = reduce_sum(x * x if order == 2 else op.power(absolute(x), exponent=order), axes, keepdims)
    some = op.less(0, total)
    return op.where(some, op.power(op.where(some, total, 1), exponent=1 / order), 0)
