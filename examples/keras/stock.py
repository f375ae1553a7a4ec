"""Keras as its guide trains: compile, then fit on NumPy arrays."""

from collections.abc import Callable
from typing import Any

import keras

from samestep.worker.contract import Array, Job, Weights

from .backends import BACKEND, device_of
from .layers import build, read_weights

Feed = Callable[[int, int], dict[str, Any]]


class PaperAdam(keras.optimizers.Adam):
    """Keras adds ε before the bias correction. Scaled by that correction, it is the paper's."""

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        if BACKEND == "tensorflow":
            import tensorflow as tf

            # Left sparse, the gradients of a repeated token would be squared before they are summed.
            gradient = tf.convert_to_tensor(gradient)
        step = keras.ops.cast(self.iterations + 1, "float32")
        self.epsilon = 1e-8 * keras.ops.sqrt(1 - keras.ops.power(self.beta_2, step))
        super().update_step(gradient, variable, learning_rate)


def compiled(job: Job, weights: Weights, **settings: Any) -> keras.Model:
    if job.optimizer.kind == "adam":
        optimizer = PaperAdam(job.optimizer.learning_rate)
    else:
        optimizer = keras.optimizers.SGD(job.optimizer.learning_rate, job.optimizer.momentum)
    loss = keras.losses.BinaryCrossentropy if job.binary else keras.losses.SparseCategoricalCrossentropy
    model = build(job, weights)
    model.compile(optimizer, loss(from_logits=True), **settings)
    return model


class Fit:
    """Any compiled model, trained by `fit` on what `feed(start, steps)` returns: fit's arguments for those batches."""

    def __init__(self, job: Job, model: keras.Model, feed: Feed) -> None:
        self.job, self.model, self.feed = job, model, feed

    def train(self, start: int, steps: int) -> float:
        return self.model.fit(**self.feed(start, steps), shuffle=False, verbose=0).history["loss"][0]

    def weights(self) -> Weights:
        return read_weights(self.job, self.model)

    def device(self) -> str:
        return device_of(self.model.weights[0].value)


def trainer(job: Job, weights: Weights, inputs: Array, labels: Array) -> Fit:
    def feed(start: int, steps: int) -> dict[str, Any]:
        rows = job.rows(start, steps)
        return {"x": inputs[rows], "y": labels[rows], "batch_size": job.batch_size}

    return Fit(job, compiled(job, weights), feed)
