"""The data on the device, and the whole loop in one tf.function."""

import tensorflow as tf

from samestep.contract import Array, Job, Weights

from .layers import Network
from .optimizers import make_optimizer


class Step:
    """The model, and one training step on a batch."""

    def __init__(self, job: Job, weights: Weights) -> None:
        self.job = job
        self.network = Network(job, weights)
        self.optimizer = make_optimizer(job.optimizer)
        self.optimizer.build(self.network.trainable)

    def __call__(self, x: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            loss = self.loss(x, labels)
        variables = self.network.trainable
        self.optimizer.apply(tape.gradient(loss, variables), variables)
        return loss

    def loss(self, x: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        logits = self.network(x, training=True)
        if self.job.binary:
            losses = tf.nn.sigmoid_cross_entropy_with_logits(tf.cast(labels, tf.float32), logits[:, 0])
        else:
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
        return tf.reduce_mean(losses)


class Tuned:
    def __init__(self, job: Job, weights: Weights, inputs: Array, labels: Array) -> None:
        self.step = Step(job, weights)
        self.weights, self.device = self.step.network.weights, self.step.network.device
        self.batches = [tf.constant(each.reshape(-1, job.batch_size, *each.shape[1:])) for each in (inputs, labels)]
        self.loop = tf.function(self._loop, jit_compile=job.recipe == "xla", autograph=False)

    def _loop(self, inputs: tf.Tensor, labels: tf.Tensor, start: tf.Tensor, stop: tf.Tensor) -> tf.Tensor:
        def body(batch: tf.Tensor, total: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            return batch + 1, total + self.step(tf.gather(inputs, batch), tf.gather(labels, batch))

        return tf.while_loop(lambda batch, _: batch < stop, body, (start, 0.0), parallel_iterations=1)[1]

    def train(self, start: int, steps: int) -> float:
        return float(self.loop(*self.batches, tf.constant(start), tf.constant(start + steps))) / steps
