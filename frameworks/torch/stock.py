"""The loop of PyTorch's Quickstart: a DataLoader, eager modules and a torch.optim optimizer."""

import torch
from torch.utils.data import DataLoader, TensorDataset

from samestep.worker.contract import Array, Job, Weights

from .layers import chain, channels_first
from .training import DEVICES, Training, mixed_precision, targets
from .weights import load


def _planar(images: torch.Tensor) -> torch.Tensor:
    """Channels first in memory too, as torchvision delivers images. In place, because they may be gigabytes."""
    planar = images.view(channels_first(images).shape)
    for source, target in zip(images.split(64), planar.split(64), strict=True):
        target.copy_(channels_first(source).clone())
    return planar


class Stock(Training):
    def __init__(self, job: Job, weights: Weights, inputs: Array, labels: Array) -> None:
        super().__init__(job, load(job, chain(job.layers), weights))
        examples = torch.from_numpy(inputs)
        self.inputs, self.labels = _planar(examples) if examples.ndim == 4 else examples, targets(job, labels)
        parameters, rate = self.model.parameters(), job.optimizer.learning_rate
        if job.optimizer.kind == "adam":
            self.optimizer = torch.optim.Adam(parameters, lr=rate)
        else:
            self.optimizer = torch.optim.SGD(parameters, lr=rate, momentum=job.optimizer.momentum)

    def train(self, start: int, steps: int) -> float:
        rows, device = self.job.rows(start, steps), DEVICES[self.job.device]
        loader = DataLoader(TensorDataset(self.inputs[rows], self.labels[rows]), self.job.batch_size)
        total = torch.zeros((), device=device)
        for x, y in loader:
            x, y = x.to(device), y.to(device)
            with mixed_precision(self.job):
                loss = self.loss_fn(self.model(x), y)
            loss.backward()
            self.optimizer.step()
            self.optimizer.zero_grad()
            total += loss.detach()
        return total.item() / steps  # which waits for the device
