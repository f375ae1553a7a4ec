"""Activations in few passes over memory."""

import math

import numpy as np

from .arrays import Array, Outcome, by_pieces

# Abramowitz and Stegun's 7.1.26: erfc(z) = exp(-z²) × a polynomial in 1 / (1 + P z), to within 1.5e-7.
P, COEFFICIENTS = 0.3275911, (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592)
SLOPE, CUBIC = math.sqrt(2 / math.pi), 0.044715  # of gelu's tanh form


def sigmoid(x: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(0.5 * x)


def _erf(x: Array) -> Array:
    """NumPy has none of its own."""
    t = 1 / (1 + P * np.abs(x))
    tail = COEFFICIENTS[0] * t
    for coefficient in COEFFICIENTS[1:]:
        tail += coefficient
        tail *= t
    tail *= np.exp(-x * x)
    return np.copysign(1 - tail, x)


def erf(x: Array) -> Outcome:
    return by_pieces(_erf, x), lambda dy: by_pieces(lambda dy, x: dy * np.exp(-x * x) * (2 / math.sqrt(math.pi)), dy, x)


def gelu(x: Array, *, approximate: bool) -> Outcome:
    def gate(x: Array) -> Array:
        return 0.5 + 0.5 * (np.tanh(x * (SLOPE + SLOPE * CUBIC * x * x)) if approximate else _erf(x * math.sqrt(0.5)))

    def backward(dy: Array, x: Array, gate: Array) -> Array:
        if approximate:
            return dy * gate * (1 + x * (1 - gate) * (2 * SLOPE + 6 * SLOPE * CUBIC * x * x))
        return dy * (gate + x * np.exp(-0.5 * x * x) * (SLOPE / 2))

    gates = by_pieces(gate, x)
    return x * gates, lambda dy: by_pieces(backward, dy, x, gates)


def silu(x: Array) -> Outcome:
    gates = by_pieces(sigmoid, x)
    y = x * gates
    return y, lambda dy: by_pieces(lambda dy, y, gate: dy * (gate + y * (1 - gate)), dy, y, gates)


def clip(x: Array, *, low: float, high: float) -> Outcome:
    y = x.clip(low, high)
    return y, lambda dy: dy * ((low < y) & (y < high))


def leaky_relu(x: Array, *, slope: float) -> Outcome:
    """With factors, because `np.where` branches for each element."""
    factors = (x > 0) * np.float32(1 - slope) + np.float32(slope)
    return x * factors, lambda dy: dy * factors


def softmax(x: Array, *, axis: int) -> Outcome:
    y = x - x.max(axis, keepdims=True)
    np.exp(y, out=y)
    y /= y.sum(axis, keepdims=True)

    def backward(dy: Array) -> Array:
        dx = dy * y
        dx -= y * dx.sum(axis, keepdims=True)
        return dx

    return y, backward
