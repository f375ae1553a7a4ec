"""Keras's optimizers, set to the contract's steps, and the same steps in TensorFlow's fused kernels.

All have `iterations`, `apply(gradients)` and `moments(variable)`, whose values are the contract's times `moment_scale`.
"""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from samestep.worker.contract import Optimizer

Gradients = Sequence[tf.Tensor | tf.IndexedSlices]


def _prepared(record: Optimizer, gradients: Gradients, variables: Sequence[keras.Variable]) -> Gradients:
    """Clipped, and then with the decay that isn't AdamW's."""
    if record.stateless:
        return gradients
    # Keras would square an embedding's gradient before it has summed the rows of a repeated token.
    gradients = [tf.convert_to_tensor(each) for each in gradients]
    if record.clip_norm:
        gradients, _ = tf.clip_by_global_norm(gradients, record.clip_norm)
    if record.weight_decay and record.kind != "adamw":
        return [each + record.weight_decay * own.value for each, own in zip(gradients, variables, strict=True)]
    return gradients


def _corrections(record: Optimizer, iterations: tf.Variable) -> tuple[tf.Tensor, tf.Tensor]:
    """The divisors of Adam's first moment and of its second's root. In float32, they would keep only five digits."""
    first, second = (1 - tf.constant(beta, tf.float64) ** tf.cast(iterations + 1, tf.float64) for beta in record.betas)
    return tf.cast(first, tf.float32), tf.cast(tf.sqrt(second), tf.float32)


class SGD(keras.optimizers.SGD):
    def __init__(self, record: Optimizer) -> None:
        super().__init__(record.learning_rate, float(record.momentum))
        self.record, self.moment_scale = record, -record.learning_rate

    def apply(self, grads: Gradients, trainable_variables: Any = None) -> None:
        variables = trainable_variables or self._trainable_variables
        super().apply(_prepared(self.record, grads, variables), variables)

    def moments(self, variable: keras.Variable) -> list[keras.Variable]:
        return [self.momentums[self._get_variable_index(variable)]] if self.momentum else []


class Adam(keras.optimizers.Adam):
    def __init__(self, record: Optimizer) -> None:
        decay = record.weight_decay if record.kind == "adamw" else 0
        super().__init__(record.learning_rate, *record.betas, weight_decay=decay or None)
        self.record, self.moment_scale = record, 1.0

    def apply(self, grads: Gradients, trainable_variables: Any = None) -> None:
        first, second = _corrections(self.record, self.iterations)
        # Keras adds epsilon before the bias correction; scaled by that correction, it is the paper's.
        self.epsilon = self.record.epsilon * second
        step = tf.cast(self.iterations + 1, tf.float32)
        self.amends = second / tf.sqrt(1 - self.beta_2**step) * (1 - self.beta_1**step) / first  # for Keras's own
        variables = trainable_variables or self._trainable_variables
        super().apply(_prepared(self.record, grads, variables), variables)

    def update_step(self, gradient: tf.Tensor, variable: tf.Variable, learning_rate: tf.Tensor) -> None:
        super().update_step(gradient, variable, learning_rate * self.amends)

    def moments(self, variable: keras.Variable) -> list[keras.Variable]:
        index = self._get_variable_index(variable)
        return [self._momentums[index], self._velocities[index]]


def keras_optimizer(record: Optimizer, variables: Sequence[keras.Variable]) -> SGD | Adam:
    optimizer = (SGD if record.kind == "sgd" else Adam)(record)
    optimizer.build(variables)
    return optimizer


class FusedOptimizer:
    """One kernel for each variable, where Keras's Adam has a dozen that each cross the whole of it."""

    moment_scale = 1.0

    def __init__(self, record: Optimizer, variables: Sequence[keras.Variable]) -> None:
        self.record, self.variables, self.iterations = record, variables, tf.Variable(0, dtype=tf.int64)
        self._moments = {
            id(each): [tf.Variable(tf.zeros(each.shape)) for _ in range(record.moments)] for each in variables
        }

    def moments(self, variable: keras.Variable) -> list[tf.Variable]:
        return self._moments[id(variable)]

    def apply(self, gradients: Gradients) -> None:
        record, gradients = self.record, _prepared(self.record, gradients, self.variables)
        if record.kind == "sgd":
            update, settings = self._sgd, {"lr": record.learning_rate}
        else:
            first, second = _corrections(record, self.iterations)
            # The kernel's own correction is Keras's, so it gets powers of zero, and a rate and an epsilon with ours.
            rate, epsilon = record.learning_rate * second / first, record.epsilon * second
            update, settings = self._adam, {"lr": rate, "epsilon": epsilon, "beta1_power": 0.0, "beta2_power": 0.0}
        with tf.control_dependencies(gradients):  # a variable that the backward pass still needs would be copied
            for variable, gradient in zip(self.variables, gradients, strict=True):
                update(variable.value, gradient, *(each.handle for each in self.moments(variable)), **settings)
        self.iterations.assign_add(1)

    def _sgd(self, variable: tf.Variable, gradient: Any, *velocity: tf.Tensor, **settings: Any) -> None:
        if velocity:
            tf.raw_ops.ResourceApplyMomentum(
                var=variable.handle, accum=velocity[0], grad=gradient, momentum=self.record.momentum, **settings
            )
        elif isinstance(gradient, tf.IndexedSlices):
            variable.scatter_sub(tf.scalar_mul(settings["lr"], gradient))
        else:
            tf.raw_ops.ResourceApplyGradientDescent(var=variable.handle, alpha=settings["lr"], delta=gradient)

    def _adam(self, variable: tf.Variable, gradient: Any, *moments: tf.Tensor, **settings: Any) -> None:
        record, (m, v), (beta1, beta2) = self.record, moments, self.record.betas
        if record.kind == "adamw" and record.weight_decay:
            variable.assign(variable * (1 - record.learning_rate * record.weight_decay), read_value=False)
        tf.raw_ops.ResourceApplyAdam(var=variable.handle, m=m, v=v, grad=gradient, beta1=beta1, beta2=beta2, **settings)
