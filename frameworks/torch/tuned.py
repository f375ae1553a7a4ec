"""Resident data, channels last, and a step without a DataLoader or an optimizer object."""

import torch
from torch import Tensor

from samestep.worker.contract import Array, Job, Weights

from .fused import reformulated
from .layers import channels_first
from .training import DEVICES, Training, compiles, mixed_precision, targets
from .updates import Updates
from .weights import load

CACHE_LINE = 16  # floats


def _resident(job: Job, inputs: Array) -> Tensor:
    examples = torch.from_numpy(inputs)
    if job.recipe != "compiled" or examples.ndim != 2:
        return examples.to(DEVICES[job.device])
    # A compiled gradient walks down the columns. NumPy's rows straddle cache lines, and rows that lie a
    # power of two apart evict each other.
    width = examples.shape[1]
    return torch.nn.functional.pad(examples, (0, -width % CACHE_LINE + CACHE_LINE))[:, :width]


class Tuned(Training):
    def __init__(self, job: Job, weights: Weights, inputs: Array, labels: Array) -> None:
        model = load(job, reformulated(job, job.layers), weights)
        super().__init__(job, model.to(memory_format=torch.channels_last))
        batches, device = (-1, job.batch_size), DEVICES[job.device]
        self.inputs = _resident(job, inputs).unflatten(0, batches)
        self.labels = targets(job, labels).to(device).unflatten(0, batches)
        self.updates = Updates(job.optimizer, self.model, fused=not compiles(job))
        self.total = torch.zeros((), device=device)

    def step(self, x: Tensor, y: Tensor) -> None:
        with mixed_precision(self.job):
            loss = self.loss_fn(self.model(channels_first(x)), y)
        loss.backward()
        self.updates.apply()
        self.total += loss.detach()

    def train(self, start: int, steps: int) -> float:
        self.total.zero_()
        for batch in range(start, start + steps):
            self.step(self.inputs[batch], self.labels[batch])
        return self.total.item() / steps
