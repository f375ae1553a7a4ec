"""The loop of PyTorch's Quickstart: a DataLoader, eager modules and a torch.optim optimizer."""

import torch
from torch.utils.data import DataLoader, TensorDataset

from samestep.contract import Array, Job, Weights

from .layers import chain, channels_first
from .training import DEVICES, Training, mixed_precision, targets
from .weights import load


class Stock(Training):
    def __init__(self, job: Job, weights: Weights, inputs: Array, labels: Array) -> None:
        super().__init__(job, load(job, chain(job.layers), weights))
        self.inputs, self.labels = channels_first(torch.from_numpy(inputs)), targets(job, labels)
        if self.inputs.ndim == 4:  # in memory too, as torchvision delivers images
            self.inputs = self.inputs.clone(memory_format=torch.contiguous_format)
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
