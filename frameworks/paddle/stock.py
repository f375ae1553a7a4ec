"""As Paddle's quick start trains: a Dataset, and `fit` of the high-level `paddle.Model`."""

import statistics
from typing import Any

import paddle

from samestep.worker.contract import Array, Job, Weights

from .layers import Network
from .training import Training, targets, to_channels_first


class Examples(paddle.io.Dataset):
    def __init__(self, inputs: Array, labels: Array) -> None:
        self.inputs, self.labels = inputs, labels

    def __getitem__(self, index: int) -> tuple[Array, Array]:
        return self.inputs[index], self.labels[index]

    def __len__(self) -> int:
        return len(self.inputs)


class History(paddle.callbacks.Callback):
    def __init__(self) -> None:
        super().__init__()
        self.losses: list[float] = []

    def on_train_batch_end(self, step: int, logs: dict[str, Any]) -> None:
        self.losses += logs["loss"]


class Stock(Training):
    def __init__(self, job: Job, weights: Weights, inputs: Array, labels: Array) -> None:
        super().__init__(job, Network(job, weights))
        self.inputs, self.labels = to_channels_first(inputs), targets(job, labels)
        self.model = paddle.Model(self.network)
        self.model.prepare(self.optimizer, self.loss)

    def train(self, start: int, steps: int) -> float:
        rows, history = self.job.rows(start, steps), History()
        examples = Examples(self.inputs[rows], self.labels[rows])
        self.model.fit(examples, batch_size=self.job.batch_size, shuffle=False, verbose=0, callbacks=history)
        self.synchronize()
        return statistics.fmean(history.losses)
