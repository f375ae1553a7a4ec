"""Several nodes: paddle.DataParallel on gloo."""

import os
import statistics

import paddle
from paddle import nn

from samestep.worker.contract import Array, Cluster, Job, MakeTrainer, Weights

from .layers import GivenDropout, Network
from .stock import Examples
from .training import Training, targets, to_channels_first
from .tuned import Tuned


def join(job: Job, cluster: Cluster) -> MakeTrainer:
    os.environ.update(
        PADDLE_DISTRI_BACKEND="gloo",
        PADDLE_TRAINER_ID=str(cluster.rank),
        PADDLE_TRAINERS_NUM=str(cluster.size),
        PADDLE_CURRENT_ENDPOINT=cluster.endpoint(cluster.rank),
        PADDLE_TRAINER_ENDPOINTS=",".join(map(cluster.endpoint, range(cluster.size))),
        GLOO_SOCKET_IFNAME=cluster.interface,
    )
    paddle.distributed.init_parallel_env()
    paddle.seed(cluster.rank)
    return ParallelStock if job.style == "stock" else ParallelTuned


def distribute(network: Network) -> nn.Layer:
    for layer in network.sublayers():
        if isinstance(layer, GivenDropout):
            layer.mask.no_sync = True  # or the first node's is copied to all
    return paddle.DataParallel(network)


class ParallelStock(Training):
    """The loop of Paddle's guide to data parallelism. `Model.fit` distributes on GPUs only."""

    def __init__(self, job: Job, weights: Weights, inputs: Array, labels: Array) -> None:
        super().__init__(job, Network(job, weights))
        self.inputs, self.labels = to_channels_first(inputs), targets(job, labels)
        self.model = distribute(self.network)

    def train(self, start: int, steps: int) -> float:
        rows, losses = self.job.rows(start, steps), []
        examples = Examples(self.inputs[rows], self.labels[rows])
        for inputs, labels in paddle.io.DataLoader(examples, batch_size=self.job.batch_size):
            loss = self.loss(self.model(inputs), labels)
            loss.backward()
            self.optimizer.step()
            self.optimizer.clear_grad()
            losses.append(float(loss))
        return statistics.fmean(losses)


class ParallelTuned(Tuned):
    def __init__(self, job: Job, weights: Weights, inputs: Array, labels: Array) -> None:
        super().__init__(job, weights, inputs, labels)
        self.own, self.network = self.network, distribute(self.network)

    def weights(self) -> Weights:
        return self.own.weights()
