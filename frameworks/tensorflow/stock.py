"""As "TensorFlow 2 quickstart for beginners" trains: compile, then fit on NumPy arrays."""

import keras
import tensorflow as tf

from samestep.contract import Array, Job, Weights

from .layers import Network
from .optimizers import make_optimizer


class Stock:
    def __init__(self, job: Job, weights: Weights, inputs: Array, labels: Array) -> None:
        self.job, self.inputs, self.labels = job, inputs, labels
        network = Network(job, weights)
        self.weights, self.device = network.weights, network.device
        x = keras.Input(inputs.shape[1:], dtype=inputs.dtype.name)
        self.model = keras.Model(x, network(x))
        loss = keras.losses.BinaryCrossentropy if job.binary else keras.losses.SparseCategoricalCrossentropy
        self.model.compile(make_optimizer(job.optimizer), loss(from_logits=True))

    def train(self, start: int, steps: int) -> float:
        rows = self.job.rows(start, steps)
        fitted = self.model.fit(self.inputs[rows], self.labels[rows], self.job.batch_size, shuffle=False, verbose=0)
        tf.test.experimental.sync_devices()
        return fitted.history["loss"][0]
