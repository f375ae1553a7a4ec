"""The dynamic graph in a plain loop, over batches that stay on the device. The static executor trains more slowly."""

import paddle
from paddle import Tensor

from samestep.worker.contract import Job, Tensors

from .fused import Fused, Sparse
from .operators import Operators
from .training import Training


def tuned_operators(job: Job) -> Operators:
    return (Sparse if job.recipe == "resident" or job.device == "gpu" else Fused)(sparse=job.optimizer.stateless)


class Tuned(Training):
    def __init__(self, job: Job, weights: Tensors, examples: Tensors) -> None:
        super().__init__(job, weights, examples, tuned_operators(job))
        self.forward = self.network.forward
        # Only the optimizer can apply an embedding's sparse gradient.
        self.plain_descent = job.optimizer.stateless and not self.network.sparse_tables

    def feed(self, examples: Tensors) -> None:
        super().feed(examples)
        resident = paddle.to_tensor if self.job.device == "gpu" else paddle.from_dlpack  # which doesn't copy
        self.batches: list[list[Tensor]] = []  # the earlier ones leave the device first
        for rows in map(self.job.rows, range(len(self.examples[0]) // self.job.batch_size)):
            self.batches.append([resident(each[rows]) for each in self.examples])

    def step(self, batch: list[Tensor]) -> Tensor:
        loss = self.forward(*batch)
        loss.backward()
        self.update()
        return loss.detach()

    def update(self) -> None:
        if not self.plain_descent:
            self.optimizer.step()
            self.optimizer.clear_grad(set_to_zero=False)
            return
        with paddle.no_grad():  # for a small model, the Python in `optimizer.step` is 40% of a step
            for parameter in self.parameters.values():
                parameter.subtract_(parameter.grad.scale_(self.job.optimizer.learning_rate))
                parameter.clear_gradient(False)

    def train(self, start: int, steps: int) -> float:
        losses = [self.step(batch) for batch in self.batches[start : start + steps]]
        # Reading the loss waits for the device, on which the mean is queued after the last update.
        return float(paddle.stack(losses).astype("float64").mean())
