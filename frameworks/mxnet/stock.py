"""Training as in Gluon's crash course: DataLoader, autograd and Trainer."""

from mxnet import autograd, gluon, nd

from samestep.worker.contract import Array, Job, Weights

from .network import Network
from .optimizers import optimizer


def loss_function(job: Job) -> gluon.loss.Loss:
    return gluon.loss.SigmoidBinaryCrossEntropyLoss() if job.binary else gluon.loss.SoftmaxCrossEntropyLoss()


class Stock:
    def __init__(self, job: Job, weights: Weights, inputs: Array, labels: Array) -> None:
        self.job, self.inputs, self.labels = job, inputs, labels
        self.network, self.loss = Network(job, weights), loss_function(job)
        self.trainer = gluon.Trainer(self.network.collect_params(), optimizer(job.optimizer))

    def step(self, inputs: nd.NDArray, labels: nd.NDArray) -> float:
        context = self.network.context
        with autograd.record():
            losses = self.loss(self.network(inputs.as_in_context(context)), labels.as_in_context(context))
        losses.backward()
        self.trainer.step(self.job.batch_size)
        return float(losses.mean().asscalar())

    def train(self, start: int, steps: int) -> float:
        rows = self.job.rows(start, steps)
        dataset = gluon.data.ArrayDataset(self.inputs[rows], self.labels[rows])
        total = sum(self.step(*batch) for batch in gluon.data.DataLoader(dataset, self.job.batch_size))
        nd.waitall()
        return total / steps

    def weights(self) -> Weights:
        return self.network.weights()

    def device(self) -> str:
        return self.network.device()
