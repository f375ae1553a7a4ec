"""The dynamic graph in a plain loop, over batches that stay on the device."""

import paddle
from paddle import Tensor, nn

from samestep.worker.contract import Array, Job, Weights

from .fused import CPU_KINDS, fuse
from .layers import KINDS, Network
from .training import Training, targets, to_channels_first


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
        self.learners = [each for each in self.network.parameters() if not each.stop_gradient]
        # Only the optimizer can apply an embedding's sparse gradient.
        self.plain_descent = job.optimizer.stateless and job.layers[0].kind != "embedding"
        inputs, labels = to_channels_first(inputs), targets(job, labels)
        resident = paddle.to_tensor if job.device == "gpu" else paddle.from_dlpack  # which doesn't copy
        self.batches = [
            (resident(inputs[rows]), resident(labels[rows]))
            for rows in map(job.rows, range(len(inputs) // job.batch_size))
        ]

    def step(self, inputs: Tensor, labels: Tensor) -> Tensor:
        loss = self.loss(self.network(inputs), labels)
        loss.backward()
        self.update()
        return loss.detach()

    def update(self) -> None:
        if not self.plain_descent:
            self.optimizer.step()
            self.optimizer.clear_grad(set_to_zero=False)
            return
        with paddle.no_grad():  # for a small model, the Python in `optimizer.step` is 40% of a step
            for parameter in self.learners:
                parameter.subtract_(parameter.grad.scale_(self.job.optimizer.learning_rate))
                parameter.clear_gradient(False)

    def train(self, start: int, steps: int) -> float:
        losses = [self.step(*batch) for batch in self.batches[start : start + steps]]
        # Reading the loss waits for the device, on which the mean is queued after the last update.
        return float(paddle.stack(losses).astype("float64").mean())
