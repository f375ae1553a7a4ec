"""As the guides of JAX and optax train: one jitted step, called from Python on NumPy batches."""

from functools import partial

import jax
import numpy as np

from samestep.worker.contract import Array, Job, Weights

from .layers import KINDS, Network
from .training import Training, step


class Stock(Training):
    def __init__(self, job: Job, weights: Weights, inputs: Array, labels: Array) -> None:
        super().__init__(job, weights)
        self.inputs, self.labels = inputs, labels
        self.step = jax.jit(partial(step, Network(job, KINDS)))

    def train(self, start: int, steps: int) -> float:
        losses = []
        for batch in range(start, start + steps):
            rows = self.job.rows(batch)
            self.state, loss = self.step(self.state, self.inputs[rows], self.labels[rows])
            losses.append(loss)
        jax.block_until_ready(self.state)
        return float(np.mean(jax.device_get(losses)))
