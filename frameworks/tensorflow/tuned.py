"""The data on the device, and the whole loop in one tf.function."""

import numpy as np
import tensorflow as tf

from samestep.worker.contract import Array, Job, Weights

from .step import Step


def resident(job: Job, examples: Array) -> tf.Tensor:
    if job.device == "gpu" and examples.dtype == np.int32:
        examples = examples.astype(np.int64)  # TensorFlow keeps int32 tensors on the host
    with tf.device(f"{job.device}:0"):
        # tf.constant and tf.identity make a second copy on the way.
        return tf.raw_ops.Identity(input=examples.reshape(-1, job.batch_size, *examples.shape[1:]))


class Tuned:
    def __init__(self, job: Job, weights: Weights, inputs: Array, labels: Array) -> None:
        self.step = Step(job, weights)
        self.weights, self.device = self.step.network.weights, self.step.network.device
        self.batches = resident(job, inputs), resident(job, labels)
        self.loop = tf.function(self._loop, jit_compile=job.recipe in ("xla", "xla-gpu"), autograph=False)

    def _loop(self, inputs: tf.Tensor, labels: tf.Tensor, start: tf.Tensor, stop: tf.Tensor) -> tf.Tensor:
        def body(batch: tf.Tensor, total: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            return batch + 1, total + self.step(tf.gather(inputs, batch), tf.gather(labels, batch))

        return tf.while_loop(lambda batch, _: batch < stop, body, (start, 0.0), parallel_iterations=1)[1]

    def train(self, start: int, steps: int) -> float:
        # As tensors, because other Python numbers would be traced anew.
        total = self.loop(*self.batches, tf.constant(start), tf.constant(start + steps))
        tf.test.experimental.sync_devices()
        return float(total) / steps
