"""The dynamic graph in a plain loop, over batches that stay on the device."""

import paddle
from paddle import Tensor, nn

from samestep.contract import Array, Job, Weights

from .fused import CPU_KINDS, fuse
from .layers import KINDS, Network, channels_first
from .training import Training, targets


def tuned_network(job: Job, weights: Weights) -> Network:
    sparse = job.optimizer.stateless
    kinds = {**KINDS, "embedding": lambda layer: nn.Embedding(*layer.weights["table"], sparse=sparse)}
    if job.device == "gpu":
        return Network(job, weights, kinds)
    network = Network(job, weights, {**kinds, **CPU_KINDS})
    fuse(network)
    return network


class Tuned(Training):
    def __init__(self, job: Job, weights: Weights, inputs: Array, labels: Array) -> None:
        super().__init__(job, tuned_network(job, weights))
        inputs, labels = channels_first(inputs), targets(job, labels)
        self.batches = [
            (paddle.to_tensor(inputs[rows]), paddle.to_tensor(labels[rows]))
            for rows in map(job.rows, range(len(inputs) // job.batch_size))
        ]

    def step(self, inputs: Tensor, labels: Tensor) -> Tensor:
        loss = self.loss(self.network(inputs), labels)
        loss.backward()
        self.optimizer.step()
        self.optimizer.clear_grad(set_to_zero=False)
        return loss.detach()

    def train(self, start: int, steps: int) -> float:
        losses = [self.step(*batch) for batch in self.batches[start : start + steps]]
        # Reading the loss waits for the device, on which the mean is queued after the last update.
        return float(paddle.stack(losses).astype("float64").mean())
