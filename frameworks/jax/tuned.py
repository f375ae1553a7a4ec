"""The whole loop as one compiled program, over data that stays on the device."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import lax

from samestep.contract import Array, Job, Weights

from .layers import KINDS, Network
from .training import State, Step, Training, step


def _loop(
    step: Step, state: State, inputs: jax.Array, labels: jax.Array, start: int, stop: int
) -> tuple[State, jax.Array]:
    def body(batch: jax.Array, carry: tuple[State, jax.Array]) -> tuple[State, jax.Array]:
        state, loss = step(carry[0], inputs[batch], labels[batch])
        return state, carry[1] + loss

    return lax.fori_loop(start, stop, body, (state, jnp.float32(0)))


class Tuned(Training):
    def __init__(self, job: Job, weights: Weights, inputs: Array, labels: Array) -> None:
        super().__init__(job, weights)
        self.batches = [
            jax.device_put(each.reshape(-1, job.batch_size, *each.shape[1:])) for each in (inputs, labels)
        ]
        self.loop = jax.jit(partial(_loop, partial(step, Network(job, KINDS))), donate_argnums=0)

    def train(self, start: int, steps: int) -> float:
        self.state, total = jax.block_until_ready(self.loop(self.state, *self.batches, start, start + steps))
        return float(total) / steps
