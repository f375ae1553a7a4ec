"""The loop of PyTorch's Quickstart: a DataLoader, an eager module and a torch.optim optimizer."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

from samestep.worker.contract import Job, Optimizer, Tensors

from .training import DEVICES, Training, as_tensor, mixed_precision


def _optimizer(own: Optimizer, parameters: Iterable[Tensor]) -> torch.optim.Optimizer:
    if own.kind == "sgd":
        return torch.optim.SGD(parameters, own.learning_rate, own.momentum, weight_decay=own.weight_decay)
    kind = torch.optim.Adam if own.kind == "adam" else torch.optim.AdamW
    return kind(parameters, own.learning_rate, own.betas, own.epsilon, own.weight_decay)


class Stock(Training):
    def __init__(self, job: Job, model: nn.Module, examples: Tensors) -> None:
        super().__init__(job, model)
        self.optimizer = _optimizer(job.optimizer, self.parameters.values())
        for name, weight in self.parameters.items():
            if job.optimizer.kind != "sgd":
                self.counts.append(count := torch.zeros(()))
                first, second = (moment[name] for moment in self.moments)
                self.optimizer.state[weight] = {"step": count, "exp_avg": first, "exp_avg_sq": second}
            elif self.moments:
                self.optimizer.state[weight] = {"momentum_buffer": self.moments[0][name]}
        self.feed(examples)

    def feed(self, examples: Tensors) -> None:
        self.examples = [as_tensor(examples[name]) for name in self.job.graph.inputs]

    def batches(self, start: int, steps: int) -> Iterable[list[Tensor]]:
        dataset = TensorDataset(*(each[self.job.rows(start, steps)] for each in self.examples))
        # Without a generator of its own, a loader takes a seed from dropout's.
        return DataLoader(dataset, self.job.batch_size, generator=torch.Generator())

    def train(self, start: int, steps: int) -> float:
        total = torch.zeros((), device=(device := DEVICES[self.job.device]))
        for batch in self.batches(start, steps):
            with mixed_precision(self.job):
                loss = self.model(*(each.to(device) for each in batch))
            loss.backward()
            if self.job.optimizer.clip_norm:
                nn.utils.clip_grad_norm_(self.parameters.values(), self.job.optimizer.clip_norm)
            self.optimizer.step()
            self.optimizer.zero_grad()
            total += loss.detach()
        return total.item() / steps  # which waits for the device
