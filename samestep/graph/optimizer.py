"""The one record of an optimizer, its state, and its plain formulas."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from samestep.graph.records import Array, Tensors


@dataclass(frozen=True)
class Optimizer:
    """PyTorch's conventions. A step clips the gradients, then takes `decayed`, `moved` and `updated` in turn."""

    kind: str  # "sgd", "adam" or "adamw"
    learning_rate: float
    momentum: float = 0.0  # of sgd
    betas: tuple[float, float] = (0.9, 0.999)
    epsilon: float = 1e-8  # added after the bias correction
    weight_decay: float = 0.0  # on every parameter; adamw takes it off the weight, the others add it to the gradient
    clip_norm: float = 0.0  # the longest that all the gradients together may be; 0 for no limit

    @property
    def moments(self) -> int:
        """How many tensors it keeps for each parameter."""
        return 2 if self.kind != "sgd" else 1 if self.momentum else 0

    @property
    def stateless(self) -> bool:
        """Whether a step is `weight -= learning_rate * gradient` and no more, so that a sparse update is right."""
        return not (self.moments or self.weight_decay or self.clip_norm)

    def clipping(self, gradients: Iterable[Array]) -> float:
        """The factor for every gradient."""
        if not self.clip_norm:
            return 1.0
        return self.clip_norm / max(self.clip_norm, math.sqrt(sum(np.vdot(each, each) for each in gradients)))

    def decayed(self, weight: Array, gradient: Array) -> Array:
        return gradient + self.weight_decay * weight if self.weight_decay and self.kind != "adamw" else gradient

    def moved(self, moments: Sequence[Array], gradient: Array) -> list[Array]:
        """One parameter's next moments."""
        if self.kind == "sgd":
            return [self.momentum * velocity + gradient for velocity in moments]
        (first, second), (beta1, beta2) = moments, self.betas
        return [beta1 * first + (1 - beta1) * gradient, beta2 * second + (1 - beta2) * gradient * gradient]

    def updated(self, weight: Array, gradient: Array, moments: Sequence[Array], steps: int) -> Array:
        """The next weight. `moments` have moved, and `steps` counts this one."""
        if self.kind == "sgd":
            return weight - self.learning_rate * (moments[0] if moments else gradient)
        first, second = (moment / (1 - beta**steps) for moment, beta in zip(moments, self.betas, strict=True))
        decay = self.weight_decay * weight if self.kind == "adamw" else 0
        return weight - self.learning_rate * (first / (np.sqrt(second) + self.epsilon) + decay)


@dataclass(frozen=True)
class State:
    """All that the next step depends on."""

    weights: Tensors  # parameters and buffers
    moments: tuple[Tensors, ...] = ()  # for each parameter: sgd's velocity, or Adam's m and v before their correction
    steps: int = 0  # taken so far. Only Adam must count them

    @classmethod
    def initial(cls, weights: Tensors, parameters: Sequence[str], optimizer: Optimizer) -> "State":
        zeros = (
            {name: np.zeros(weights[name].shape, np.float32) for name in parameters} for _ in range(optimizer.moments)
        )
        return cls(weights, tuple(zeros))
