"""Several nodes: DistributedDataParallel on gloo, around either style's model."""

import os

import torch
from torch import Tensor, distributed
from torch.nn.parallel import DistributedDataParallel

from samestep.errors import Unsupported
from samestep.worker.contract import Array, Cluster, Job, MakeTrainer, Weights

from .exchanging import SharedEmbedding
from .fused import SparseEmbedding
from .stock import Stock
from .training import Training, compiles
from .tuned import Tuned
from .weights import export


def join(job: Job, cluster: Cluster) -> MakeTrainer:
    if compiles(job):
        raise Unsupported("DistributedDataParallel's hooks don't fit into one compiled program")
    os.environ["GLOO_SOCKET_IFNAME"] = cluster.interface
    distributed.init_process_group("gloo", f"tcp://{cluster.endpoint(0)}", rank=cluster.rank, world_size=cluster.size)
    torch.manual_seed(cluster.rank)
    return ParallelStock if job.style == "stock" else ParallelTuned


class Parallel(Training):
    def distribute(self) -> None:
        # Every node has the same weights already, and keeps running statistics of its own.
        self.model = DistributedDataParallel(
            self.model, init_sync=False, broadcast_buffers=False, gradient_as_bucket_view=self.job.style == "tuned"
        )

    def weights(self) -> Weights:
        return export(self.job, self.model.module)


class ParallelStock(Parallel, Stock):
    def __init__(self, job: Job, weights: Weights, inputs: Array, labels: Array) -> None:
        super().__init__(job, weights, inputs, labels)
        self.distribute()


class ParallelTuned(Parallel, Tuned):
    def __init__(self, job: Job, weights: Weights, inputs: Array, labels: Array) -> None:
        super().__init__(job, weights, inputs, labels)
        self.embedding = None
        if isinstance(single := self.model.layers[0], SparseEmbedding):  # its table has no gradient for DDP to send
            self.embedding = self.model.layers[0] = SharedEmbedding(single)
        self.distribute()

    def step(self, x: Tensor, y: Tensor) -> None:
        super().step(x, y)
        if self.embedding:
            self.embedding.descend()

    def train(self, start: int, steps: int) -> float:
        if not self.embedding:
            return super().train(start, steps)
        self.embedding.begin(self.inputs[start : start + steps])
        loss = super().train(start, steps)
        self.embedding.finish()
        return loss
