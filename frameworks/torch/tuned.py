"""Resident data, channels last, and a step without a DataLoader or an optimizer object."""

import torch
from torch import Tensor

from samestep.contract import Array, Job, Weights

from .layers import channels_first
from .training import DEVICES, Training, mixed_precision, targets
from .updates import Updates
from .weights import load


class Tuned(Training):
    def __init__(self, job: Job, weights: Weights, inputs: Array, labels: Array) -> None:
        super().__init__(job, load(job, weights).to(memory_format=torch.channels_last))
        batches, device = (-1, job.batch_size), DEVICES[job.device]
        self.inputs = torch.from_numpy(inputs).to(device).unflatten(0, batches)
        self.labels = targets(job, labels).to(device).unflatten(0, batches)
        self.updates = Updates(job.optimizer, self.model, fused=True)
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
