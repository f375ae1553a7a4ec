"""Keras's optimizers, set to the contract's steps."""

import math

import keras
import tensorflow as tf

from samestep.worker.contract import ADAM_BETA1, ADAM_BETA2, ADAM_EPSILON, Optimizer


class Adam(keras.optimizers.Adam):
    def update_step(self, gradient: tf.Tensor, variable: tf.Variable, learning_rate: tf.Tensor) -> None:
        step = tf.cast(self.iterations + 1, tf.float32)
        correction = tf.sqrt(-tf.math.expm1(step * math.log(ADAM_BETA2)))
        # Keras adds epsilon before the bias correction; scaled by that correction, it is the paper's.
        self.epsilon = ADAM_EPSILON * correction
        # Keras's own 1 - beta2**step keeps only five digits in float32, and Adam magnifies that error.
        learning_rate = learning_rate * correction / tf.sqrt(1 - ADAM_BETA2**step)
        # Keras squares a sparse gradient before it has summed the rows of a repeated token.
        super().update_step(tf.convert_to_tensor(gradient), variable, learning_rate)


def make_optimizer(optimizer: Optimizer) -> keras.optimizers.Optimizer:
    if optimizer.kind == "adam":
        return Adam(optimizer.learning_rate, ADAM_BETA1, ADAM_BETA2)
    return keras.optimizers.SGD(optimizer.learning_rate, float(optimizer.momentum))
