"""Several nodes: DistributedDataParallel on gloo, around either style's model."""

import os
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, distributed
from torch.nn.parallel import DistributedDataParallel

from samestep.errors import Unsupported
from samestep.graph.rewriting import rewrite
from samestep.worker.contract import Cluster, Job, MakeTrainer, Setup, Tensors, Trainer

from .adapter import trainer
from .exchanging import SharedTable
from .model import Model
from .operators import Operators
from .tuned import Tuned, compiles


def join(setup: Setup, cluster: Cluster) -> MakeTrainer:
    if compiles(setup):
        raise Unsupported("DistributedDataParallel's hooks don't fit into one compiled program")
    os.environ["GLOO_SOCKET_IFNAME"] = cluster.interface
    distributed.init_process_group("gloo", f"tcp://{cluster.endpoint(0)}", rank=cluster.rank, world_size=cluster.size)
    return _trainer


def _trainer(job: Job, weights: Tensors, examples: Tensors) -> Trainer:
    tuned = job.style == "tuned"
    own: Any = (ParallelTuned if tuned else trainer)(job, weights, examples)
    if any(weight.requires_grad for weight in own.parameters.values()):  # shared tables may be all that there is
        # Every node has the same weights already, and keeps running statistics of its own.
        own.model = DistributedDataParallel(
            own.model, init_sync=False, broadcast_buffers=False, gradient_as_bucket_view=tuned
        )
    return own


class ParallelTuned(Tuned):
    """A table that is updated sparsely has no gradient for DistributedDataParallel to send."""

    def __init__(self, job: Job, weights: Tensors, examples: Tensors) -> None:
        self.tables: dict[SharedTable, Model] = {}  # with what gives a batch's tokens
        super().__init__(job, weights, examples)

    def update_sparsely(self, table: Tensor, tokens: str) -> None:
        graph = rewrite(replace(self.job.graph, outputs=(tokens,), loss="", updates={}))
        if graph.weights or graph.has_dropout:  # the tokens aren't known ahead, so the whole gradient is sent
            return
        shared = SharedTable(table.requires_grad_(False), self.job.optimizer.learning_rate)
        self.op.sparse[table], self.tables[shared] = shared.send, Model(replace(self.job, graph=graph), Operators(), {})

    def step(self, batch: Iterable[Tensor]) -> None:
        super().step(batch)
        for table in self.tables:
            table.descend()

    def train(self, start: int, steps: int) -> float:
        for table, tokens in self.tables.items():
            inputs = [self.examples[name] for name in tokens.program.graph.inputs]
            batches = (tokens(*(each[batch] for each in inputs))[0] for batch in range(start, start + steps))
            table.begin(torch.stack([each.flatten() for each in batches]))
        loss = super().train(start, steps)
        for table in self.tables:
            table.finish()
        return loss
