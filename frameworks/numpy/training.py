"""The optimizers. They change the weights and the moments in place, and never a gradient."""

import math
from typing import Any

import numpy as np

from samestep.worker.contract import Array, Optimizer, Tensors

from .arrays import pieces
from .lookups import Rows


def descend(optimizer: Optimizer, weights: Tensors, gradients: dict[str, Any]) -> None:
    """Plain SGD, which need only touch a batch's own rows of an embedding."""
    for name, gradient in gradients.items():
        if type(gradient) is Rows:
            weights[name][gradient.tokens] -= optimizer.learning_rate * gradient.values
        else:
            weights[name] -= optimizer.learning_rate * gradient


def update(
    optimizer: Optimizer, weights: Tensors, gradients: dict[str, Any], moments: tuple[Tensors, ...], steps: int
) -> None:
    """Any other, piece by piece, so that each tensor crosses the memory bus once. `steps` counts this one."""
    dense = {name: each.dense(len(weights[name])) if type(each) is Rows else each for name, each in gradients.items()}
    clipping, formula = _clipping(optimizer.clip_norm, dense), _sgd if optimizer.kind == "sgd" else _adam
    for name, whole in dense.items():
        for weight, gradient, *own in pieces(weights[name], whole, *(each[name] for each in moments)):
            if clipping < 1:
                gradient = clipping * gradient
            formula(optimizer, steps, weight, optimizer.decayed(weight, gradient), *own)


def _clipping(limit: float, gradients: Tensors) -> float:
    """The squares are added up in float64 from piece to piece, because a large tensor's sum loses digits."""
    if not limit:
        return 1.0
    squares = (float(piece.dot(piece)) for each in gradients.values() for (piece,) in pieces(each))
    return limit / max(limit, math.sqrt(sum(squares)))


def _sgd(optimizer: Optimizer, steps: int, weight: Array, gradient: Array, *moments: Array) -> None:
    for velocity in moments:
        velocity *= optimizer.momentum
        velocity += gradient
        gradient = velocity
    weight -= optimizer.learning_rate * gradient


def _adam(optimizer: Optimizer, steps: int, weight: Array, gradient: Array, *moments: Array) -> None:
    (first, second), (beta1, beta2) = moments, optimizer.betas
    first *= beta1
    first += (1 - beta1) * gradient
    second *= beta2
    second += (1 - beta2) * gradient * gradient
    correction = math.sqrt(1 - beta2**steps)  # of the second moment, moved onto the two numbers beside it
    change = first / (np.sqrt(second) + optimizer.epsilon * correction)
    change *= optimizer.learning_rate * correction / (1 - beta1**steps)
    if optimizer.kind == "adamw" and optimizer.weight_decay:
        change += optimizer.learning_rate * optimizer.weight_decay * weight
    weight -= change
