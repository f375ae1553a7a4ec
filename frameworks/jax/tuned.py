"""Many steps in one compiled program, over data that stays on the device."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from samestep.graph.records import Graph
from samestep.worker.contract import Job, Tensors

from .embeddings import SparseModel
from .fused import table_for
from .training import CORES, Fixed, Training, TrainState, Tree

WHOLE = PartitionSpec()
GRAPH_NODES = 64  # how many of a model's nodes one CUDA graph holds, over all its steps

Carry = tuple[TrainState, Array, Array]
"""The state, the number of the next batch, and the sum of the losses."""


def on_mesh(tree: Tree, mesh: Mesh, spec: PartitionSpec) -> Tree:
    """Arrays over all of a mesh's devices, from this node's part of each."""
    return jax.tree.map(partial(jax.make_array_from_process_local_data, NamedSharding(mesh, spec)), tree)


def _program_steps(graph: Graph, device: str) -> int | None:
    """How many steps to write out in one program, or None where XLA's own loop is faster."""
    if device == "cpu":
        # Inside a loop, XLA's convolution falls back to scalar code.
        return None if graph.operators.isdisjoint({"conv", "conv_transpose"}) else 1
    # A GPU's loop asks the host before every step whether to go on.
    return max(1, GRAPH_NODES // len(graph.nodes)) if graph.operators.isdisjoint({"lstm", "gru"}) else 1


class Tuned(Training):
    """Each device of the mesh holds all the weights and its share of every batch."""

    def __init__(self, job: Job, weights: Tensors, examples: Tensors) -> None:
        self.mesh = self.make_mesh(job)
        self.shared_out = PartitionSpec(None, self.mesh.axis_names)
        super().__init__(job, weights)
        self.feed(examples)

        axes = tuple(axis for axis, size in self.mesh.shape.items() if size > 1)
        self.table = table_for(job.device, job.graph.nodes, job.graph.shape)
        self.model = SparseModel(job, self.table, axes)
        self.length = _program_steps(job.graph, job.device)
        if self.length:
            self.programs = {n: self._compile(partial(self._written_out, n)) for n in {self.length, 1}}
        else:
            self.loop = self._compile(self._loop, np.int32(0))

    def make_mesh(self, job: Job) -> Mesh:
        return Mesh(jax.local_devices()[: job.shards], CORES)

    def placed(self, tree: Tree) -> Tree:
        return on_mesh(tree, self.mesh, WHOLE)

    def feed(self, examples: Tensors) -> None:
        # A batch is one flat row, or XLA moves a change of its layout up to the whole data set.
        rows = [
            examples[name].reshape(len(examples[name]) // self.job.batch_size, -1) for name in self.job.graph.inputs
        ]
        vars(self).pop("data", None)  # or the device holds both
        self.data = jax.block_until_ready(on_mesh(rows, self.mesh, self.shared_out))

    def train(self, start: int, steps: int) -> float:
        carry = self.current, np.int32(start), np.float32(0)
        if self.length:
            for length in [self.length] * (steps // self.length) + [1] * (steps % self.length):
                carry = self.programs[length](carry, self.fixed, self.data)
                if self.mesh.size > 1:  # CPU devices that share sums deadlock once 32 programs are queued
                    jax.block_until_ready(carry)
        else:
            carry = self.loop(carry, self.fixed, self.data, np.int32(steps))
        self.current, _, total = jax.block_until_ready(carry)
        return float(total) / steps

    def _advance(self, carry: Carry, fixed: Fixed, data: list[Array]) -> Carry:
        (state, number, total), graph = carry, self.job.graph
        batch = [
            lax.dynamic_index_in_dim(rows, number, allow_negative_indices=False).reshape(graph.shape(name))
            for rows, name in zip(data, graph.inputs, strict=True)
        ]
        state, loss = self.model.step(state, fixed, batch)
        return state, number + 1, total + loss

    def _loop(self, carry: Carry, fixed: Fixed, data: list[Array], steps: Array) -> Carry:
        return lax.fori_loop(0, steps, lambda _, carry: self._advance(carry, fixed, data), carry)

    def _written_out(self, steps: int, carry: Carry, fixed: Fixed, data: list[Array]) -> Carry:
        advance = jax.jit(self._advance)  # traced once
        for _ in range(steps):
            carry = advance(carry, fixed, data)
        return carry

    def _compile(self, program: Callable[..., Carry], *counts: np.int32) -> Callable[..., Any]:
        specs = (WHOLE, WHOLE, self.shared_out, *[WHOLE] * len(counts))
        sharded = jax.shard_map(program, mesh=self.mesh, in_specs=specs, out_specs=WHOLE, check_vma=False)
        carry = self.current, np.int32(0), np.float32(0)
        lowered = jax.jit(sharded, donate_argnums=0).lower(carry, self.fixed, self.data, *counts)
        return lowered.compile(self.table.compiler_options)
