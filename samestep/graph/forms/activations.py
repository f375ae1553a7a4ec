"""Activations and other functions of one element."""

from samestep.graph import operators as op
from samestep.graph.building import Value, constant
from samestep.graph.records import Shape

SELU_ALPHA, SELU_SCALE = 1.6732632423543772, 1.0507009873554805


def elu(x: Value, alpha: float = 1.0, scale: float = 1.0, input_scale: float = 1.0) -> Value:
    """With SELU's constants it is that, and with an `input_scale` of 1 / `alpha` it is CELU."""
    below = op.exp(op.relu(-x) * -input_scale) - 1  # never of a large number, whose gradient would be NaN
    y = op.relu(x) + (below if alpha == 1 else below * alpha)
    return y if scale == 1 else y * scale


def selu(x: Value) -> Value:
    return elu(x, SELU_ALPHA, SELU_SCALE)


def hardsigmoid(x: Value, slope: float = 1 / 6, offset: float = 0.5) -> Value:
    return op.clip(x, low=-offset / slope, high=(1 - offset) / slope) * slope + offset


def hardswish(x: Value) -> Value:
    return x * hardsigmoid(x)


def mish(x: Value) -> Value:
    return x * op.tanh(op.softplus(x))


def softsign(x: Value) -> Value:
    return x / (op.absolute(x) + 1)


def log_sigmoid(x: Value) -> Value:
    return -op.softplus(-x)


def prelu(x: Value, slopes: Value) -> Value:
    """The slopes broadcast."""
    return op.relu(x) - op.relu(-x) * slopes


def glu(x: Value, axis: int = -1) -> Value:
    values, gates = op.split(x, axis=axis % x.ndim, sizes=[x.shape[axis] // 2] * 2)
    return values * op.sigmoid(gates)


def shared_dropout(x: Value, rate: float, mask_shape: Shape) -> Value:
    """One draw for all elements along the axes where `mask_shape` has 1: channel dropout, or stochastic depth."""
    return x * op.dropout(op.broadcast(constant(1.0), shape=mask_shape), rate=rate) if rate else x
