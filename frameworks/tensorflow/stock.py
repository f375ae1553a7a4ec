"""As "TensorFlow 2 quickstart for beginners" trains: compile, then fit."""

import keras
import tensorflow as tf

from samestep.worker.contract import Array, Job, Weights

from .layers import Network
from .optimizers import make_optimizer


def dataset(inputs: tf.Tensor, labels: tf.Tensor) -> tf.data.Dataset:
    """The batches that `fit` would make of the arrays, without tf.data's autotuner.

    An epoch's end waits for that to wake up, and its naps double, so it idles for up to as long again as it ran.
    """
    options = tf.data.Options()
    options.autotune.enabled = False
    return tf.data.Dataset.from_tensor_slices((inputs, labels)).with_options(options)


class Stock:
    def __init__(self, job: Job, weights: Weights, inputs: Array, labels: Array) -> None:
        # A training's one `fit` copies the arrays once, so that is set-up here too. Slices of a tensor share it.
        with tf.device("CPU"):
            self.batches = [tf.constant(each.reshape(-1, job.batch_size, *each.shape[1:])) for each in (inputs, labels)]
        network = Network(job, weights)
        self.weights, self.device = network.weights, network.device
        x = keras.Input(inputs.shape[1:], dtype=inputs.dtype.name)
        self.model = keras.Model(x, network(x))
        loss = keras.losses.BinaryCrossentropy if job.binary else keras.losses.SparseCategoricalCrossentropy
        self.model.compile(make_optimizer(job.optimizer), loss(from_logits=True))

    def train(self, start: int, steps: int) -> float:
        with tf.device("CPU"):
            block = dataset(*(each[start : start + steps] for each in self.batches))
        fitted = self.model.fit(block, shuffle=False, verbose=0)
        tf.test.experimental.sync_devices()
        return fitted.history["loss"][0]
