"""The `[training]` table of a model file."""

import math
from typing import Annotated, Literal

import msgspec

from samestep.errors import BadInput
from samestep.graph.optimizer import Optimizer
from samestep.reading import Count, Positive, Record, Share

MAX_PARAMETERS = 1_000_000_000
EPOCHS, FEWEST_STEPS = 10, 2000  # where a file says nothing of a training's length


class Training(Record, frozen=True):
    data: str = ""
    optimizer: Literal["sgd", "adam", "adamw"] = "sgd"
    learning_rate: Positive = 0.01
    momentum: Share = 0.0
    betas: tuple[Share, Share] = Optimizer.betas
    epsilon: Positive = Optimizer.epsilon
    weight_decay: Annotated[float, msgspec.Meta(ge=0, lt=1e6)] | None = None
    clip_norm: Positive | None = None
    batch_size: Count = 128
    epochs: Count | None = None
    min_steps: Annotated[int, msgspec.Meta(ge=0, le=10**9)] | None = None

    def optimizer_record(self) -> Optimizer:
        if self.optimizer != "sgd" and self.momentum:
            raise BadInput("`momentum` belongs to sgd; remove it, or choose that optimizer")
        if self.optimizer == "sgd" and (self.betas, self.epsilon) != (Optimizer.betas, Optimizer.epsilon):
            raise BadInput("`betas` and `epsilon` belong to adam and adamw; remove them, or choose one of those")
        decay = 0.01 * (self.optimizer == "adamw") if self.weight_decay is None else self.weight_decay
        return Optimizer(
            self.optimizer, self.learning_rate, self.momentum, self.betas, self.epsilon, decay, self.clip_norm or 0.0
        )

    def epochs_of(self, steps_per_epoch: int) -> int:
        """Small data gets more epochs, because it is the steps that a model needs."""
        fewest = (0 if self.epochs else FEWEST_STEPS) if self.min_steps is None else self.min_steps
        return max(self.epochs or EPOCHS, math.ceil(fewest / steps_per_epoch))
