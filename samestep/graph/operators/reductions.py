"""Operators that combine the elements along some axes, matrix products among them."""

import math
from collections.abc import Sequence

from samestep.graph.building import Value, composite, expect, primitive
from samestep.graph.operators.elementwise import common_shape, exp, log, stop_gradient
from samestep.graph.operators.shapes import reshape, with_size
from samestep.graph.records import BOOL, FLOAT, INT, Tensor


def _reduced(x: Value, axes: Sequence[int], keepdims: bool) -> Tensor | Value:
    expect(x.dtype != BOOL and set(axes) <= set(range(x.ndim)), f"{x} can't be reduced over the axes {axes}")
    sizes = [1 if axis in axes else size for axis, size in enumerate(x.shape) if keepdims or axis not in axes]
    return Tensor(tuple(sizes), x.dtype) if axes else x


@primitive
def reduce_sum(x: Value, *, axes: Sequence[int], keepdims: bool = False) -> Tensor | Value:
    return _reduced(x, axes, keepdims)


@primitive
def reduce_max(x: Value, *, axes: Sequence[int], keepdims: bool = False) -> Tensor | Value:
    """Ties share the gradient equally."""
    return _reduced(x, axes, keepdims)


@primitive
def argmax(x: Value, *, axis: int) -> Tensor:
    """The first of a tie."""
    expect(x.dtype != BOOL, f"it takes numbers, not {x}")
    return Tensor(with_size(x.shape, axis), INT)


@primitive
def cumsum(x: Value, *, axis: int) -> Tensor:
    expect(x.dtype != BOOL and 0 <= axis < x.ndim, f"{x} can't be summed along axis {axis}")
    return Tensor(x.shape, x.dtype)


@primitive
def matmul(a: Value, b: Value) -> Tensor:
    """Of the last two axes. Those before them broadcast."""
    fits = a.dtype == b.dtype == FLOAT and min(a.ndim, b.ndim) >= 2 and a.shape[-1] == b.shape[-2]
    expect(fits, f"{a} can't be multiplied by {b}")
    return Tensor((*common_shape(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1]))


@composite
def linear(x: Value, kernel: Value, bias: Value | None = None) -> Value:
    """On the last axis: kernel (in, out), bias (out,)."""
    expect(kernel.ndim == 2 and (not bias or bias.shape == kernel.shape[1:]), f"{bias} doesn't fit {kernel}")
    y = reshape(x, shape=(math.prod(x.shape[:-1]), x.shape[-1])) @ kernel
    return reshape(y + bias if bias else y, shape=(*x.shape[:-1], kernel.shape[1]))


@composite
def reduce_mean(x: Value, *, axes: Sequence[int], keepdims: bool = False) -> Value:
    expect(axes, "a mean needs an axis")
    return reduce_sum(x, axes=axes, keepdims=keepdims) / math.prod(x.shape[axis] for axis in axes)


def _below_zero(x: Value, axis: int) -> Value:
    return x - stop_gradient(reduce_max(x, axes=[axis], keepdims=True))


@composite
def softmax(x: Value, *, axis: int) -> Value:
    powers = exp(_below_zero(x, axis))
    return powers / reduce_sum(powers, axes=[axis], keepdims=True)


@composite
def log_softmax(x: Value, *, axis: int) -> Value:
    x = _below_zero(x, axis)
    return x - log(reduce_sum(exp(x), axes=[axis], keepdims=True))
