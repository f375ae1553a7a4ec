"""As "TensorFlow 2 quickstart for beginners" trains: compile, then fit."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import tensorflow as tf

from samestep.worker.contract import Job, Tensors

from .optimizers import keras_optimizer
from .training import Network, Training


def dataset(batches: Any) -> tf.data.Dataset:
    """The batches that `fit` would make of the arrays, without tf.data's autotuner.

    An epoch's end waits for that to wake up, and its naps double, so it idles for up to as long again as it ran.
    """
    options = tf.data.Options()
    options.autotune.enabled = False
    return tf.data.Dataset.from_tensor_slices(batches).with_options(options)


class Fit(Training):
    """Fits any model whose `compute_loss` needs only a batch of the graph's inputs. `settings` are `compile`'s."""

    def __init__(
        self, job: Job, model: keras.Model, variables: Mapping[str, keras.Variable], examples: Tensors, **settings: Any
    ) -> None:
        super().__init__(job, variables, keras_optimizer(job.optimizer, model.trainable_variables))
        self.model = model
        model.compile(self.optimizer, **settings)
        self.feed(examples)

    def feed(self, examples: Tensors) -> None:
        # A training's one `fit` copies the arrays once, so that is set-up here too. Slices of a tensor share it.
        arrays = (examples[name] for name in self.job.graph.inputs)
        with tf.device("CPU"):
            self.batches = [tf.constant(each.reshape(-1, self.job.batch_size, *each.shape[1:])) for each in arrays]

    def train(self, start: int, steps: int) -> float:
        with tf.device("CPU"):
            block = dataset((tuple(each[start : start + steps] for each in self.batches),))
        fitted = self.model.fit(block, shuffle=False, verbose=0)
        tf.test.experimental.sync_devices()
        return fitted.history["loss"][0]


class Model(keras.Model):
    """Its output is its loss."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network, self.own_variables, self.built = network, list(network.variables.values()), True
        # On a GPU, `fit` compiles with XLA unless a layer uses cuDNN's recurrent kernels.
        self.supports_jit = network.program.graph.operators.isdisjoint({"lstm", "gru"})

    def call(self, batch: Sequence[tf.Tensor]) -> tf.Tensor:
        return self.network.loss(batch, self.optimizer.iterations)

    def compute_loss(self, x: Any, y: Any, y_pred: tf.Tensor, sample_weight: Any = None) -> tf.Tensor:
        return y_pred


class Stock(Fit):
    def __init__(self, job: Job, weights: Tensors, examples: Tensors) -> None:
        network = Network(job, weights)
        super().__init__(job, Model(network), network.variables, examples)
        self.use_dropout = network.use_dropout
