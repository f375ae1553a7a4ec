"""Several nodes: MultiWorkerMirroredStrategy, in a custom loop, because Keras 3's `fit` fails under it."""

import json
import os
from functools import partial

import keras
import tensorflow as tf

from samestep.worker.contract import Array, Cluster, Job, MakeTrainer, Weights

from .step import Step
from .tuned import Tuned, resident


def join(job: Job, cluster: Cluster) -> MakeTrainer:
    workers = [cluster.endpoint(rank) for rank in range(cluster.size)]
    os.environ["TF_CONFIG"] = json.dumps(
        {"cluster": {"worker": workers}, "task": {"type": "worker", "index": cluster.rank}}
    )
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    keras.utils.set_random_seed(cluster.rank)
    return partial(ParallelStock if job.style == "stock" else ParallelTuned, strategy)


class ParallelStep(Step):
    def __init__(self, strategy: tf.distribute.Strategy, job: Job, weights: Weights) -> None:
        with strategy.scope():
            super().__init__(job, weights)
        self.strategy = strategy
        self.own_gradients = super()._gradients
        if job.recipe == "xla":  # XLA has no collectives for the CPU, so it compiles only what comes before them
            self.own_gradients = tf.function(self.own_gradients, jit_compile=True, autograph=False)

    def __call__(self, x: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        return self.strategy.run(super().__call__, (x, labels))

    def _gradients(self, x: tf.Tensor, labels: tf.Tensor) -> tuple[tf.Tensor, list[tf.Tensor]]:
        """The optimizer adds the nodes' gradients up; an embedding's stay rows."""
        loss, gradients = self.own_gradients(x, labels)
        return loss, [_filled(tf.scalar_mul(1 / self.strategy.num_replicas_in_sync, each), x) for each in gradients]


def _filled(gradient: tf.Tensor | tf.IndexedSlices, tokens: tf.Tensor) -> tf.Tensor | tf.IndexedSlices:
    """With rows of zeros up to one for each token. A collective fails if its shape changes from step to step."""
    if not isinstance(gradient, tf.IndexedSlices):
        return gradient
    missing = (0, tf.size(tokens) - tf.size(gradient.indices))
    values, rows = tf.pad(gradient.values, (missing, (0, 0))), tf.pad(gradient.indices, (missing,))
    return tf.IndexedSlices(values, rows, gradient.dense_shape)


class ParallelStock:
    """As the guide "Custom training loop with Keras and MultiWorkerMirroredStrategy" trains."""

    def __init__(
        self, strategy: tf.distribute.Strategy, job: Job, weights: Weights, inputs: Array, labels: Array
    ) -> None:
        step = ParallelStep(strategy, job, weights)
        self.job, self.inputs, self.labels = job, inputs, labels
        self.weights, self.device = step.network.weights, step.network.device
        self.step = tf.function(step.__call__, autograph=False)

    def train(self, start: int, steps: int) -> float:
        rows = self.job.rows(start, steps)
        batches = tf.data.Dataset.from_tensor_slices((self.inputs[rows], self.labels[rows])).batch(self.job.batch_size)
        return float(sum(self.step(*batch) for batch in batches)) / steps


class ParallelTuned(Tuned):
    def __init__(
        self, strategy: tf.distribute.Strategy, job: Job, weights: Weights, inputs: Array, labels: Array
    ) -> None:
        self.step = ParallelStep(strategy, job, weights)
        self.weights, self.device = self.step.network.weights, self.step.network.device
        self.batches = resident(job, inputs), resident(job, labels)
        self.loop = tf.function(self._loop, autograph=False)

    def train(self, start: int, steps: int) -> float:
        # `sync_devices` fails under the strategy. On a CPU, a call returns when its work is done.
        return float(self.loop(*self.batches, tf.constant(start), tf.constant(start + steps))) / steps
