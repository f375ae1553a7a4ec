"""The tuned model, and one training step on a batch."""

from dataclasses import replace

import tensorflow as tf

from samestep.worker.contract import Job, Weights

from .fused import FUSED_KINDS, fuse
from .layers import Network
from .optimizers import make_optimizer


class Step:
    def __init__(self, job: Job, weights: Weights) -> None:
        self.job = job
        if job.recipe in ("shards", "graph"):
            self.network = Network(replace(job, layers=fuse(job.layers)), weights, FUSED_KINDS)
        else:
            self.network = Network(job, weights)
        self.optimizer = make_optimizer(job.optimizer)
        self.optimizer.build(self.network.trainable)

    def __call__(self, x: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        if self.job.recipe == "shards":
            loss, gradients = self._sharded_gradients(x, labels)
        else:
            loss, gradients = self._gradients(x, labels)
        self.optimizer.apply(gradients, self.network.trainable)
        return loss

    def _gradients(self, x: tf.Tensor, labels: tf.Tensor) -> tuple[tf.Tensor, list[tf.Tensor]]:
        """These examples' share of the batch's mean loss, and its gradients."""
        with tf.GradientTape() as tape:
            logits = self.network(x, training=True)
            if self.job.binary:
                losses = tf.nn.sigmoid_cross_entropy_with_logits(tf.cast(labels, tf.float32), logits[:, 0])
            else:
                losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
            loss = tf.reduce_sum(losses) / self.job.batch_size
        variables = [each.value for each in self.network.trainable]
        # An unrolled LSTM over a single token never uses its recurrent kernel.
        return loss, tape.gradient(loss, variables, unconnected_gradients=tf.UnconnectedGradients.ZERO)

    def _sharded_gradients(self, x: tf.Tensor, labels: tf.Tensor) -> tuple[tf.Tensor, list[tf.Tensor]]:
        """The shards don't depend on each other, so TensorFlow runs them side by side."""
        batch, cores = self.job.batch_size, self.job.threads
        sizes = [len(range(shard, batch, cores)) for shard in range(min(batch, cores))]
        traced_once = tf.function(self._gradients, autograph=False)
        losses, gradients = zip(*map(traced_once, tf.split(x, sizes), tf.split(labels, sizes)), strict=True)
        return tf.add_n(losses), [_sum(shares) for shares in zip(*gradients, strict=True)]


def _sum(gradients: tuple[tf.Tensor | tf.IndexedSlices, ...]) -> tf.Tensor | tf.IndexedSlices:
    """tf.add_n would make an embedding's gradient dense."""
    if not isinstance(gradients[0], tf.IndexedSlices):
        return tf.add_n(gradients)
    values = tf.concat([each.values for each in gradients], axis=0)
    rows = tf.concat([each.indices for each in gradients], axis=0)
    return tf.IndexedSlices(values, rows, gradients[0].dense_shape)
