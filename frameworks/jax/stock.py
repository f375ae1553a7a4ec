"""As the guides of JAX and optax train: one jitted step, called from Python on NumPy batches."""

from collections.abc import Callable

import jax
import numpy as np

from samestep.worker.contract import Job, Tensors

from .operators import Operators
from .training import Model, Training, TrainState


class Stock(Training):
    def __init__(self, job: Job, weights: Tensors, examples: Tensors) -> None:
        super().__init__(job, weights)
        self.feed(examples)
        self.step = self.jitted_step()

    def jitted_step(self) -> Callable[..., tuple[TrainState, jax.Array]]:
        return jax.jit(Model(self.job, Operators).step)

    def feed(self, examples: Tensors) -> None:
        self.examples = [examples[name] for name in self.job.graph.inputs]

    def train(self, start: int, steps: int) -> float:
        losses = []
        for batch in range(start, start + steps):
            rows = self.job.rows(batch)
            self.current, loss = self.step(self.current, self.fixed, [each[rows] for each in self.examples])
            losses.append(loss)
        jax.block_until_ready(self.current)
        return float(np.mean(jax.device_get(losses)))
