"""What both styles train with: the examples in Paddle's layout, the loss and the optimizer."""

import numpy as np
import paddle
from paddle import nn

from samestep.worker.contract import ADAM_BETA1, ADAM_BETA2, ADAM_EPSILON, Array, Job, Weights

from .layers import Network, channels_first


def to_channels_first(inputs: Array) -> Array:
    """Rearranges images where they lie: a copy would double the dataset's memory."""
    if inputs.ndim != 4:
        return inputs
    rearranged = inputs.reshape(channels_first(inputs).shape)
    for place, image in enumerate(channels_first(inputs)):
        rearranged[place] = image.copy()
    return rearranged


def targets(job: Job, labels: Array) -> Array:
    """The labels as the column that the loss takes."""
    return labels.astype(np.float32 if job.binary else np.int64)[:, None]


def make_optimizer(job: Job, network: nn.Layer) -> paddle.optimizer.Optimizer:
    rate, parameters = job.optimizer.learning_rate, network.parameters()
    if job.optimizer.kind == "adam":
        return paddle.optimizer.Adam(rate, ADAM_BETA1, ADAM_BETA2, ADAM_EPSILON, parameters)
    if job.optimizer.momentum:
        return paddle.optimizer.Momentum(rate, job.optimizer.momentum, parameters)
    return paddle.optimizer.SGD(rate, parameters)


class Training:
    """A trainer without its loop."""

    def __init__(self, job: Job, network: Network) -> None:
        self.job, self.network = job, network
        self.loss = nn.BCEWithLogitsLoss() if job.binary else nn.CrossEntropyLoss()
        self.optimizer = make_optimizer(job, network)

    def synchronize(self) -> None:
        if self.job.device == "gpu":  # the call raises on a CPU
            paddle.device.synchronize()

    def weights(self) -> Weights:
        return self.network.weights()

    def device(self) -> str:
        return "gpu" if self.network.parameters()[0].place.is_gpu_place() else "cpu"
