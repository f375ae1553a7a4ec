"""What every layer is: a forward pass that keeps what its backward pass needs."""

from dataclasses import dataclass

from samestep.worker.contract import Array, Layer


@dataclass
class Pass:
    """What the layers share during one batch."""

    training: bool
    real: Array | None = None  # (batch, tokens): which tokens are not padding, if any are


class Operation:
    def __init__(self, layer: Layer, weights: dict[str, Array]) -> None:
        self.layer = layer
        self.weights = weights
        self.gradients: dict[str, Array] = {}
        self.first = False  # nothing before it learns, so its input needs no gradient

    def forward(self, x: Array, state: Pass) -> Array:
        raise NotImplementedError

    def backward(self, dy: Array) -> Array:
        """Fill `gradients` and return the input's gradient. `dy` may be shared, so it is left unchanged."""
        raise NotImplementedError
