"""Operators that treat each element by itself."""

import math
from typing import Any

import numpy as np

from samestep.graph.building import Operand, ShapeError, Value, composite, expect, primitive
from samestep.graph.records import BOOL, FLOAT, INT, Shape, Tensor


def common_shape(*shapes: Shape) -> Shape:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise ShapeError(f"the shapes {' and '.join(map(str, shapes))} don't broadcast") from None


def _pair(a: Any, b: Any, *dtypes: str) -> Tensor:
    expect(a.dtype == b.dtype and a.dtype in dtypes, f"it takes two of {' or '.join(dtypes)}, not {a} and {b}")
    return Tensor(common_shape(a.shape, b.shape), a.dtype)


def _floats(x: Value) -> Tensor:
    expect(x.dtype == FLOAT, f"it takes floats, not {x}")
    return Tensor(x.shape)


@primitive
def add(a: Operand, b: Operand) -> Tensor:
    return _pair(a, b, FLOAT, INT)


@primitive
def sub(a: Operand, b: Operand) -> Tensor:
    return _pair(a, b, FLOAT, INT)


@primitive
def mul(a: Operand, b: Operand) -> Tensor:
    return _pair(a, b, FLOAT, INT)


@primitive
def div(a: Operand, b: Operand) -> Tensor:
    return _pair(a, b, FLOAT)


@primitive
def equal(a: Operand, b: Operand) -> Tensor:
    return Tensor(_pair(a, b, FLOAT, INT).shape, BOOL)


@primitive
def less(a: Operand, b: Operand) -> Tensor:
    return Tensor(_pair(a, b, FLOAT, INT).shape, BOOL)


@primitive
def logical_and(a: Value, b: Value) -> Tensor:
    return _pair(a, b, BOOL)


@primitive
def logical_not(x: Value) -> Tensor:
    return _pair(x, x, BOOL)


@primitive
def where(condition: Value, a: Operand, b: Operand) -> Tensor:
    expect(condition.dtype == BOOL, f"a condition is of bool, not {condition}")
    chosen = _pair(a, b, FLOAT, INT)
    return Tensor(common_shape(condition.shape, chosen.shape), chosen.dtype)


@primitive
def cast(x: Value, *, dtype: str) -> Tensor | Value:
    """To whole numbers it rounds towards zero."""
    expect(dtype in (FLOAT, INT, BOOL), f"a graph has no {dtype}")
    return x if dtype == x.dtype else Tensor(x.shape, dtype)


@primitive
def power(x: Value, *, exponent: float) -> Tensor | Value:
    return x if exponent == 1 else _floats(x)


@primitive
def exp(x: Value) -> Tensor:
    return _floats(x)


@primitive
def log(x: Value) -> Tensor:
    return _floats(x)


@primitive
def sin(x: Value) -> Tensor:
    return _floats(x)


@primitive
def cos(x: Value) -> Tensor:
    return _floats(x)


@primitive
def erf(x: Value) -> Tensor:
    return _floats(x)


@primitive
def tanh(x: Value) -> Tensor:
    return _floats(x)


@primitive
def sigmoid(x: Value) -> Tensor:
    return _floats(x)


@primitive
def softplus(x: Value) -> Tensor:
    return _floats(x)


@primitive
def relu(x: Value) -> Tensor:
    """At zero its slope is zero."""
    return _floats(x)


@primitive
def floor(x: Value) -> Tensor:
    return _floats(x)


@primitive
def stop_gradient(x: Value) -> Tensor:
    return _floats(x)


@primitive
def dropout(x: Value, *, rate: float) -> Tensor | Value:
    """Zeroes each element with the chance `rate`, and divides the others by 1 - `rate`."""
    expect(0 <= rate < 1, f"a dropout rate is at least 0 and below 1, not {rate}")
    return _floats(x) if rate else x


@composite
def sqrt(x: Value) -> Value:
    return power(x, exponent=0.5)


@composite
def absolute(x: Value) -> Value:
    return relu(x) + relu(-x)


@composite
def maximum(a: Value, b: Value) -> Value:
    """A tie's gradient goes to `a`."""
    return where(less(a, b), b, a)


@composite
def clip(x: Value, *, low: float, high: float) -> Value:
    """At a bound its slope is zero, as ReLU6's is."""
    return where(less(low, x), where(less(x, high), x, high), low)


@composite
def leaky_relu(x: Value, *, slope: float) -> Value:
    return where(less(0, x), x, x * slope)


@composite
def silu(x: Value) -> Value:
    return x * sigmoid(x)


@composite
def gelu(x: Value, *, approximate: bool = False) -> Value:
    """`approximate` is the tanh form."""
    if approximate:
        return x * (0.5 + 0.5 * tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    return x * (0.5 + 0.5 * erf(x * math.sqrt(0.5)))


ELEMENTWISE = frozenset(name for name, each in dict(globals()).items() if hasattr(each, "__wrapped__"))
