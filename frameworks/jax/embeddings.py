"""A step that differentiates only the rows of each embedding that the batch uses."""

import math

import jax
import jax.numpy as jnp
from jax import Array, lax

from .fused import Table
from .training import Batch, Fixed, Model, TrainState, Weights


class SparseModel(Model):
    def step(self, state: TrainState, fixed: Fixed, batch: Batch) -> tuple[TrainState, Array]:
        graph, spec = self.job.graph, self.job.optimizer
        lookups = [node.inputs[:2] for node in graph.nodes if node.operator in ("lookup", "lookup_lstm")]
        tables = {name: state.params[name] for name, _ in lookups}
        dense = {name: each for name, each in state.params.items() if name not in tables}
        zeros = {name: jnp.zeros((math.prod(graph.shape(tokens)), graph.shape(name)[1])) for name, tokens in lookups}

        def loss_fn(dense: Weights, zeros: Weights) -> tuple[Array, tuple[Weights, Weights]]:
            read = {name: Table(tables[name], zeros[name]) for name in tables}
            loss, statistics = self.loss(dense | read, state, fixed, batch)
            return loss, (statistics, {name: each.rows for name, each in read.items()})

        (loss, (statistics, rows)), (gradients, by_row) = jax.value_and_grad(loss_fn, (0, 1), True)(dense, zeros)
        scale = (-spec.learning_rate if spec.stateless else 1) / lax.axis_size(self.axes)
        rows, by_row = lax.all_gather(
            (rows, {name: each * scale for name, each in by_row.items()}), self.axes, tiled=True
        )
        loss, gradients = self.averaged((loss, gradients))

        def added(name: str, to: Array) -> Array:
            return to.at[rows[name]].add(by_row[name], mode="drop")

        if spec.stateless:
            state = self.updated(state._replace(params=dense), gradients, statistics)
            return state._replace(
                params=state.params | {name: added(name, each) for name, each in tables.items()}
            ), loss
        gradients |= {name: added(name, jnp.zeros_like(each)) for name, each in tables.items()}
        return self.updated(state, gradients, statistics), loss
