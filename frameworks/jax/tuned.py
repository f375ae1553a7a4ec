"""Many steps in one compiled program, over data that stays on the device."""

from collections.abc import Callable
from functools import partial

import jax
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from samestep.worker import contract
from samestep.worker.contract import Job, Weights, walk

from .embeddings import sparse_step
from .fused import compiler_options, fuse
from .layers import Network
from .training import State, Training, step

AXIS = "cores"
WHOLE = PartitionSpec()
GRAPH_LAYERS = 32  # how many layers one CUDA graph holds, over all its steps

Carry = tuple[State, Array, Array]
"""The state, the number of the next batch, and the sum of the losses."""


def own_mesh(job: Job) -> Mesh:
    """One GPU, or as many of the CPU's devices as can take equal shares of a batch."""
    devices = jax.local_devices()[: 1 if job.device == "gpu" else job.threads]
    return Mesh(devices[: max(n for n in range(1, len(devices) + 1) if job.batch_size % n == 0)], AXIS)


def shared_out(mesh: Mesh) -> PartitionSpec:
    return PartitionSpec(None, mesh.axis_names)


def _program_steps(job: Job) -> int | None:
    """How many steps to write out in one program, or None where XLA's own loop is faster."""
    if job.device == "cpu":
        # Inside a loop, XLA's convolution falls back to scalar code.
        return 1 if any(layer.kind in ("conv2d", "residual") for layer in job.layers) else None
    # A GPU's loop asks the host before every step whether to go on.
    kinds = [layer.kind for layer in walk(job.layers)]
    return 1 if "lstm" in kinds else max(1, GRAPH_LAYERS // len(kinds))


class Tuned(Training):
    """Each device of the mesh holds all the weights and its share of every batch."""

    def __init__(self, job: Job, weights: Weights, inputs: contract.Array, labels: contract.Array) -> None:
        super().__init__(job, weights)
        # A batch is one flat row, or XLA moves a change of its layout up to the whole data set.
        self.shapes = [(-1, *each.shape[1:]) for each in (inputs, labels)]
        rows = [each.reshape(len(labels) // job.batch_size, -1) for each in (inputs, labels)]
        network = self._place(rows)
        jax.block_until_ready(self.data)

        self.step = partial(sparse_step if job.layers[0].kind == "embedding" else step, network)
        self.options = compiler_options(network)
        self.length = _program_steps(network.job)
        if self.length:
            self.programs = {n: self._compile(partial(self._written_out, n)) for n in {self.length, 1}}
        else:
            self.loop = self._compile(self._loop, np.int32(0))

    def _place(self, rows: list[contract.Array]) -> Network:
        """Make the mesh, put the state and the data on it, and return the network for it."""
        self.mesh = own_mesh(self.job)
        self.state = jax.device_put(self.state, NamedSharding(self.mesh, WHOLE))
        self.data = jax.device_put(rows, NamedSharding(self.mesh, shared_out(self.mesh)))
        return fuse(self.job, (AXIS,) if self.mesh.size > 1 else ())

    def train(self, start: int, steps: int) -> float:
        carry = self.state, np.int32(start), np.float32(0)
        if self.length:
            for length in [self.length] * (steps // self.length) + [1] * (steps % self.length):
                carry = self.programs[length](carry, self.data)
                if self.mesh.size > 1:  # CPU devices that share sums deadlock once 32 programs are queued
                    jax.block_until_ready(carry)
        else:
            carry = self.loop(carry, self.data, np.int32(steps))
        self.state, _, total = jax.block_until_ready(carry)
        return float(total) / steps

    def _advance(self, carry: Carry, data: list[Array]) -> Carry:
        state, number, total = carry
        inputs, labels = (
            lax.dynamic_index_in_dim(rows, number, allow_negative_indices=False).reshape(shape)
            for rows, shape in zip(data, self.shapes, strict=True)
        )
        state, loss = self.step(state, inputs, labels)
        return state, number + 1, total + loss

    def _loop(self, carry: Carry, data: list[Array], steps: Array) -> Carry:
        return lax.fori_loop(0, steps, lambda _, carry: self._advance(carry, data), carry)

    def _written_out(self, steps: int, carry: Carry, data: list[Array]) -> Carry:
        advance = jax.jit(self._advance)  # traced once
        for _ in range(steps):
            carry = advance(carry, data)
        return carry

    def _compile(self, program: Callable[..., Carry], *counts: np.int32) -> Callable[..., Carry]:
        specs = (WHOLE, shared_out(self.mesh), *[WHOLE] * len(counts))
        sharded = jax.shard_map(program, mesh=self.mesh, in_specs=specs, out_specs=WHOLE, check_vma=False)
        carry = self.state, np.int32(0), np.float32(0)
        return jax.jit(sharded, donate_argnums=0).lower(carry, self.data, *counts).compile(self.options)
