"""The data on the device, and the whole loop in one tf.function."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from samestep.worker.contract import Array, Job, Tensors

from .optimizers import FusedOptimizer, Gradients
from .training import Network, Training

Batch = Sequence[tf.Tensor]


def resident(job: Job, examples: Array) -> tf.Tensor:
    if job.device == "gpu" and examples.dtype == np.int32:
        examples = examples.astype(np.int64)  # TensorFlow keeps int32 tensors on the host
    with tf.device(f"{job.device}:0"):
        # tf.constant and tf.identity make a second copy on the way.
        return tf.raw_ops.Identity(input=examples.reshape(-1, job.batch_size, *examples.shape[1:]))


class Tuned(Training):
    make_optimizer: Any = FusedOptimizer
    rank = 0  # among the nodes

    def __init__(self, job: Job, weights: Tensors, examples: Tensors) -> None:
        self.network = network = Network(job, weights)
        super().__init__(job, network.variables, self.make_optimizer(job.optimizer, network.trainable))
        self.use_dropout = network.use_dropout
        self.loop = tf.function(self._loop, jit_compile=job.recipe in ("xla", "xla-gpu"), autograph=False)
        self.feed(examples)

    def feed(self, examples: Tensors) -> None:
        self.batches = [resident(self.job, examples[name]) for name in self.job.graph.inputs]

    def train(self, start: int, steps: int) -> float:
        # As tensors, because other Python numbers would be traced anew.
        total = self.loop(self.batches, tf.constant(start), tf.constant(start + steps))
        if self.job.device == "gpu":
            tf.test.experimental.sync_devices()
        return float(total) / steps

    def _loop(self, batches: Batch, start: tf.Tensor, stop: tf.Tensor) -> tf.Tensor:
        def body(number: tf.Tensor, total: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            return number + 1, total + self.step([tf.gather(each, number) for each in batches])

        return tf.while_loop(lambda number, _: number < stop, body, (start, 0.0), parallel_iterations=1)[1]

    def step(self, batch: Batch) -> tf.Tensor:
        loss, gradients = self.gradients(batch)
        self.optimizer.apply(gradients)
        return loss

    def gradients(self, batch: Batch) -> tuple[tf.Tensor, Gradients]:
        """With the loss. Shards don't depend on each other, so TensorFlow runs them side by side."""
        count = self.job.shards
        if count == 1:
            return self._shard(batch, self.rank)
        shards = list(zip(*(tf.split(each, count) for each in batch), strict=True))
        counts, traced_once = self._counts(shards), tf.function(self._shard, autograph=False)
        streams = tf.unstack(self.rank * count + tf.range(count))
        losses, gradients = zip(*map(traced_once, shards, streams, [counts] * count), strict=True)
        return tf.add_n(losses), [_sum(shares) for shares in zip(*gradients, strict=True)]

    def _shard(self, batch: Batch, stream: Any, counts: Batch = ()) -> tuple[tf.Tensor, Gradients]:
        """These examples' share of the batch's loss, and its gradients."""
        with tf.GradientTape() as tape:
            loss = self.network.loss(batch, self.optimizer.iterations, stream, counts) / self.job.shards
        variables = [each.value for each in self.network.trainable]
        # An unrolled LSTM over a single token never uses its recurrent kernel.
        return loss, tape.gradient(loss, variables, unconnected_gradients=tf.UnconnectedGradients.ZERO)

    def _counts(self, shards: Sequence[Batch]) -> Batch:
        """For each cross-entropy that ignores some targets, how many the average shard has left."""
        if not any(node.settings.get("ignoring") for node in self.job.graph.nodes):
            return ()

        @tf.function(autograph=False)
        def counted(batch: Batch) -> list[tf.Tensor]:
            self.network(batch, counted=(found := list[tf.Tensor]()))  # all else is pruned, since nothing reads it
            return found

        return [tf.add_n(each) / len(shards) for each in zip(*map(counted, shards), strict=True)]


def _sum(gradients: Gradients) -> tf.Tensor | tf.IndexedSlices:
    """tf.add_n would make an embedding's gradient dense."""
    if not isinstance(gradients[0], tf.IndexedSlices):
        return tf.add_n(gradients)
    values = tf.concat([each.values for each in gradients], axis=0)
    rows = tf.concat([each.indices for each in gradients], axis=0)
    return tf.IndexedSlices(values, rows, gradients[0].dense_shape)
