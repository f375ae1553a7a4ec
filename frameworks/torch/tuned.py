"""Resident data, and a step without a DataLoader or an optimizer object."""

from collections.abc import Iterable
from functools import partial

import torch
from torch import Tensor

from samestep.worker.contract import Array, Job, Setup, Tensors

from .fused import Compilable, Fused
from .model import Model
from .training import DEVICES, Training, as_tensor, mixed_precision
from .updates import Updates

CACHE_LINE = 16  # floats


def compiles(setup: Setup) -> bool:
    return setup.recipe in ("compiled", "compiled-graphs")


def _resident(job: Job, array: Array) -> Tensor:
    examples = as_tensor(array).to(DEVICES[job.device])
    if job.recipe == "compiled" and examples.ndim == 2 and (width := examples.shape[1]) >= CACHE_LINE:
        # A compiled gradient walks down the columns. NumPy's rows straddle cache lines, and rows that lie a
        # power of two apart evict each other.
        examples = torch.nn.functional.pad(examples, (0, -width % CACHE_LINE + CACHE_LINE))[:, :width]
    return examples.unflatten(0, (-1, job.batch_size))


class Tuned(Training):
    def __init__(self, job: Job, weights: Tensors, examples: Tensors) -> None:
        self.op = Compilable(DEVICES[job.device]) if compiles(job) else Fused()
        super().__init__(job, Model(job, self.op, weights))
        self.examples = {name: _resident(job, examples[name]) for name in job.graph.inputs}
        # Under plain SGD the backward pass moves a batch's rows of an embedding, whose table never has a gradient.
        for node in job.graph.nodes:
            if node.operator in ("lookup", "lookup_lstm") and job.optimizer.stateless:
                self.update_sparsely(self.weights[node.inputs[0]], node.inputs[1])
        dense = [weight for weight in self.parameters.values() if weight.requires_grad]
        moments = [list(each.values()) for each in self.moments]
        self.updates = Updates(job.optimizer, dense, moments, fused=not compiles(job))
        self.counts = self.updates.counts
        self.total = torch.zeros((), device=DEVICES[job.device])

    def update_sparsely(self, table: Tensor, tokens: str) -> None:
        table.requires_grad_(False)
        self.op.sparse[table] = partial(table.index_add_, 0, alpha=-self.job.optimizer.learning_rate)

    def feed(self, examples: Tensors) -> None:
        for name, batches in self.examples.items():
            batches.copy_(torch.from_numpy(examples[name]).view(batches.shape))

    def step(self, batch: Iterable[Tensor]) -> None:
        with mixed_precision(self.job):
            loss = self.model(*batch)
        loss.backward()
        self.updates.apply()
        self.total += loss.detach()

    def train(self, start: int, steps: int) -> float:
        self.total.zero_()
        for batch in range(start, start + steps):
            self.step(each[batch] for each in self.examples.values())
        return self.total.item() / steps
