"""Keras's optimizers, set to the steps that samestep expects."""

from typing import Any

import keras
from keras import ops

from samestep.worker.contract import Optimizer

from .backends import dense
from .operators import Tensor


class Conventions(keras.optimizers.Optimizer):
    """Keras clips, and then decays as AdamW does. The others' decay is added to the gradient here."""

    record: Optimizer

    def apply(self, grads: list[Tensor], trainable_variables: Any = None) -> None:
        # Left sparse, the gradients of a repeated token would be squared before they are summed.
        super().apply(grads if self.record.stateless else [dense(each) for each in grads], trainable_variables)

    def update_step(self, gradient: Tensor, variable: keras.Variable, learning_rate: Tensor) -> None:
        if self.record.weight_decay and self.record.kind != "adamw":
            gradient = gradient + ops.multiply(variable, self.record.weight_decay)
        super().update_step(gradient, variable, learning_rate)


class SGD(Conventions, keras.optimizers.SGD):
    def __init__(self, record: Optimizer) -> None:
        super().__init__(record.learning_rate, float(record.momentum), global_clipnorm=record.clip_norm or None)
        self.record, self.moment_scale = record, -record.learning_rate  # Keras's velocity is the step itself

    def moments(self) -> list[list[keras.Variable]]:
        return [self.momentums] if self.momentum else []


class Adam(Conventions, keras.optimizers.Adam):
    def __init__(self, record: Optimizer) -> None:
        decay = record.weight_decay if record.kind == "adamw" else None
        super().__init__(
            record.learning_rate, *record.betas, weight_decay=decay, global_clipnorm=record.clip_norm or None
        )
        self.record, self.moment_scale = record, 1.0

    def apply(self, grads: list[Tensor], trainable_variables: Any = None) -> None:
        # Keras adds ε before the bias correction. Scaled by that correction, it is the paper's.
        step = ops.cast(self.iterations + 1, "float32")
        self.epsilon = self.record.epsilon * ops.sqrt(1 - ops.power(self.beta_2, step))
        super().apply(grads, trainable_variables)

    def moments(self) -> list[list[keras.Variable]]:
        return [self._momentums, self._velocities]
