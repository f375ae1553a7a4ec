"""How large a model is, and how much arithmetic it takes."""

import math
from collections.abc import Iterable

from samestep.worker.contract import STATISTICS, Layer, walk


def parameters(layers: Iterable[Layer]) -> int:
    return sum(
        math.prod(shape) for layer in walk(layers) for role, shape in layer.weights.items() if role not in STATISTICS
    )


def forward_flops(layers: Iterable[Layer]) -> int:
    """The multiplications and additions in one example's matrix products, in the plain formulation."""
    return sum(2 * _products(layer) for layer in walk(layers))


def training_flops(layers: tuple[Layer, ...]) -> int:
    """Forward, the weights' gradient and the input's, which the first layer with weights doesn't need."""
    first = next(layer for layer in walk(layers) if layer.weights)
    return 3 * forward_flops(layers) - forward_flops([first])


def _products(layer: Layer) -> int:
    matrices = sum(math.prod(shape) for role, shape in layer.weights.items() if len(shape) > 1 and role != "table")
    places = math.prod((layer.input if layer.kind == "lstm" else layer.output)[:-1])
    scores = 2 * places * math.prod(layer.input) if layer.kind == "attention" else 0
    return places * matrices + scores
