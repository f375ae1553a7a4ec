"""As Paddle's quick start trains: a Dataset, and `fit` of the high-level `paddle.Model`."""

import statistics
from typing import Any

import paddle

from samestep.worker.contract import Array, Job, Tensors

from .operators import Operators
from .training import Training


class Examples(paddle.io.Dataset):
    def __init__(self, arrays: list[Array], rows: slice) -> None:
        self.arrays = [each[rows] for each in arrays]

    def __getitem__(self, index: int) -> list[Array]:
        return [each[index, ...] for each in self.arrays]

    def __len__(self) -> int:
        return len(self.arrays[0])


class History(paddle.callbacks.Callback):
    def __init__(self) -> None:
        super().__init__()
        self.losses: list[float] = []

    def on_train_batch_end(self, step: int, logs: dict[str, Any]) -> None:
        self.losses += logs["loss"]


class Stock(Training):
    def __init__(self, job: Job, weights: Tensors, examples: Tensors) -> None:
        super().__init__(job, weights, examples, Operators())
        inputs = [paddle.static.InputSpec.from_numpy(each, f"x{number}") for number, each in enumerate(self.examples)]
        self.model = paddle.Model(self.network, inputs)
        self.model.prepare(self.optimizer, loss=lambda loss: loss)  # the network's output is its loss

    def train(self, start: int, steps: int) -> float:
        examples, history = Examples(self.examples, self.job.rows(start, steps)), History()
        self.model.fit(examples, batch_size=self.job.batch_size, shuffle=False, verbose=0, callbacks=history)
        if self.job.device == "gpu":  # the call raises on a CPU
            paddle.device.synchronize()
        return statistics.fmean(history.losses)
