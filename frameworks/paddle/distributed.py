"""Several nodes: paddle.DataParallel on gloo."""

import os
import statistics

import paddle
from paddle import nn

from samestep.worker.contract import Cluster, Job, MakeTrainer, Setup, Tensors

from .operators import Operators
from .stock import Examples
from .training import Training
from .tuned import Tuned


def join(setup: Setup, cluster: Cluster) -> MakeTrainer:
    os.environ.update(
        PADDLE_DISTRI_BACKEND="gloo",
        PADDLE_TRAINER_ID=str(cluster.rank),
        PADDLE_TRAINERS_NUM=str(cluster.size),
        PADDLE_CURRENT_ENDPOINT=cluster.endpoint(cluster.rank),
        PADDLE_TRAINER_ENDPOINTS=",".join(map(cluster.endpoint, range(cluster.size))),
        GLOO_SOCKET_IFNAME=cluster.interface,
    )
    paddle.distributed.init_parallel_env()
    return ParallelStock if setup.style == "stock" else ParallelTuned


def distribute(network: nn.Layer) -> nn.Layer:
    """A transposed weight's gradient is a view, and `DataParallel` would leave its average in a copy."""
    for parameter in network.parameters(include_sublayers=False):
        if parameter.ndim > 1:
            parameter.register_hook(lambda gradient: gradient.contiguous())
    return paddle.DataParallel(network)


class ParallelStock(Training):
    """The loop of Paddle's guide to data parallelism. `Model.fit` distributes on GPUs only."""

    def __init__(self, job: Job, weights: Tensors, examples: Tensors) -> None:
        super().__init__(job, weights, examples, Operators())
        self.model = distribute(self.network)

    def train(self, start: int, steps: int) -> float:
        examples, losses = Examples(self.examples, self.job.rows(start, steps)), []
        for batch in paddle.io.DataLoader(examples, batch_size=self.job.batch_size):
            loss = self.model(*batch)
            loss.backward()
            self.optimizer.step()
            self.optimizer.clear_grad()
            losses.append(float(loss))
        return statistics.fmean(losses)


class ParallelTuned(Tuned):
    def __init__(self, job: Job, weights: Tensors, examples: Tensors) -> None:
        super().__init__(job, weights, examples)
        self.forward = distribute(self.network)
