"""Arithmetic and logic between tensors and numbers of any types."""

import math

from samestep.graph import operators as op
from samestep.graph.building import Operand, Value, constant
from samestep.graph.records import BOOL, FLOAT, INT

_WIDTHS = (BOOL, INT, FLOAT)


def promoted(*operands: Operand, least: str = INT) -> list[Value]:
    """All in the widest of their types."""
    values = [each if isinstance(each, Value) else constant(each) for each in operands]
    dtype = max(least, *(each.dtype for each in values), key=_WIDTHS.index)
    return [cast(each, dtype) for each in values]


def cast(x: Value, dtype: str) -> Value:
    if x.array is not None and x.dtype != dtype:
        return constant(x.array.astype(float if dtype == FLOAT else dtype))
    return op.cast(x, dtype=dtype)


def floats(x: Operand) -> Value:
    return promoted(x, least=FLOAT)[0]


def number(x: Operand) -> float | None:
    """What a constant without axes holds."""
    if not isinstance(x, Value):
        return x
    return x.array.item() if x.array is not None and not x.ndim else None


def add(a: Operand, b: Operand) -> Value:
    a, b = promoted(a, b)
    return a if number(b) == 0 else b if number(a) == 0 else a + b


def sub(a: Operand, b: Operand) -> Value:
    a, b = promoted(a, b)
    return a if number(b) == 0 else a - b


def mul(a: Operand, b: Operand) -> Value:
    a, b = promoted(a, b)
    return a if number(b) == 1 else b if number(a) == 1 else a * b


def div(a: Operand, b: Operand) -> Value:
    a, b = promoted(a, b, least=FLOAT)
    return a if number(b) == 1 else a / b


def floor_divide(a: Operand, b: Operand) -> Value:
    """Of whole numbers it is exact up to four million."""
    a, b = promoted(a, b)
    if a.dtype == FLOAT:
        return op.floor(a / b)
    a, b = floats(a), floats(b)
    return cast(op.floor((a + sign(b) * 0.5) / b), INT)  # the half is for those who multiply by a reciprocal


def trunc_divide(a: Operand, b: Operand) -> Value:
    a, b = promoted(a, b)
    return floor_divide(absolute(a), absolute(b)) * sign(a) * sign(b)


def remainder(a: Operand, b: Operand) -> Value:
    """With the sign of `b`."""
    return sub(a, mul(floor_divide(a, b), b))


def fmod(a: Operand, b: Operand) -> Value:
    """With the sign of `a`."""
    return sub(a, mul(trunc_divide(a, b), b))


def power(base: Operand, exponent: Operand) -> Value:
    """Where the exponent is a tensor, the base must be positive."""
    base, exponent = promoted(base, exponent)
    fixed = number(exponent)
    y = op.exp(floats(exponent) * op.log(floats(base))) if fixed is None else op.power(floats(base), exponent=fixed)
    return y if base.dtype == FLOAT else cast(rounded(y), INT)


def absolute(x: Value) -> Value:
    return op.absolute(x) if x.dtype == FLOAT else mul(x, sign(x))


def sign(x: Value) -> Value:
    (x,) = promoted(x)
    return cast(op.less(0, x), x.dtype) - cast(op.less(x, 0), x.dtype)


def floor(x: Value) -> Value:
    return op.floor(x) if x.dtype == FLOAT else x


def ceil(x: Value) -> Value:
    return -op.floor(-x) if x.dtype == FLOAT else x


def trunc(x: Value) -> Value:
    return floor(absolute(x)) * sign(x)


def rounded(x: Value) -> Value:
    """A half goes to the even side."""
    if x.dtype != FLOAT:
        return x
    up = op.floor(x + 0.5)
    return op.where(op.equal(up - 0.5, op.stop_gradient(x)), op.floor(up * 0.5) * 2, up)


def maximum(a: Operand, b: Operand) -> Value:
    a, b = promoted(a, b)
    return op.maximum(a, b) if a.dtype == FLOAT else op.where(op.less(a, b), b, a)


def minimum(a: Operand, b: Operand) -> Value:
    a, b = promoted(a, b)
    return -op.maximum(-a, -b) if a.dtype == FLOAT else op.where(op.less(b, a), b, a)


def clamp(x: Value, low: Operand | None = None, high: Operand | None = None) -> Value:
    low, high = (None if each is None or number(each) in (math.inf, -math.inf) else each for each in (low, high))
    lowest, highest = (None if each is None else number(each) for each in (low, high))
    if x.dtype == FLOAT and lowest is not None and highest is not None:
        return op.clip(x, low=float(lowest), high=float(highest))
    if low is not None:
        x = op.relu(x) if x.dtype == FLOAT and lowest == 0 else maximum(x, low)
    return x if high is None else minimum(x, high)


def equal(a: Operand, b: Operand) -> Value:
    return op.equal(*promoted(a, b))


def not_equal(a: Operand, b: Operand) -> Value:
    return op.logical_not(equal(a, b))


def less(a: Operand, b: Operand) -> Value:
    return op.less(*promoted(a, b))


def greater(a: Operand, b: Operand) -> Value:
    return less(b, a)


def less_equal(a: Operand, b: Operand) -> Value:
    return op.logical_not(less(b, a))


def greater_equal(a: Operand, b: Operand) -> Value:
    return op.logical_not(less(a, b))


def truth(x: Operand) -> Value:
    return cast(promoted(x, least=BOOL)[0], BOOL)


def logical_not(x: Operand) -> Value:
    x = truth(x)
    if x.array is not None:
        return constant(~x.array)
    return made.inputs[0] if (made := x.made_by("logical_not", shared=True)) else op.logical_not(x)


def logical_and(a: Operand, b: Operand) -> Value:
    a, b = truth(a), truth(b)
    return a if number(b) else b if number(a) else op.logical_and(a, b)


def logical_or(a: Operand, b: Operand) -> Value:
    return logical_not(logical_and(logical_not(a), logical_not(b)))


def logical_xor(a: Operand, b: Operand) -> Value:
    return not_equal(truth(a), truth(b))


def where(condition: Operand, a: Operand, b: Operand) -> Value:
    return cast(op.where(truth(condition), *promoted(a, b)), promoted(a, b, least=BOOL)[0].dtype)
