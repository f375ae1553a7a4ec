"""What both styles share: the state, and the loss and the update as pure functions of it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from samestep.graph.source import program
from samestep.worker.contract import Job, Optimizer, State, Tensors

from .operators import Operators

NODES, CORES = "nodes", "cores"  # the axes of a mesh

Weights = dict[str, Array]
Batch = Sequence[Array]  # in the order of the graph's inputs
Tree = TypeVar("Tree")


class TrainState(NamedTuple):
    """What a step changes."""

    params: Weights
    statistics: Weights
    moments: optax.OptState
    steps: Array | None  # from which dropout draws, if there is any


class Fixed(NamedTuple):
    """What a step only reads."""

    weights: Weights  # the frozen ones
    dropping: Array | None  # 1, or 0 while dropout is off


def optimizer(spec: Optimizer) -> optax.GradientTransformation:
    parts = [optax.clip_by_global_norm(spec.clip_norm)] if spec.clip_norm else []
    if spec.kind == "adamw":
        return optax.chain(
            *parts, optax.adamw(spec.learning_rate, *spec.betas, spec.epsilon, weight_decay=spec.weight_decay)
        )
    parts += [optax.add_decayed_weights(spec.weight_decay)] if spec.weight_decay else []
    if spec.kind == "adam":
        return optax.chain(*parts, optax.adam(spec.learning_rate, *spec.betas, spec.epsilon))
    return optax.chain(*parts, optax.sgd(spec.learning_rate, spec.momentum or None))


class Model:
    """A job's graph over a table of operators. Under `shard_map`, `axes` are those that share out the batch."""

    def __init__(self, job: Job, table: type[Operators], axes: tuple[str, ...] = ()) -> None:
        self.job, self.table, self.axes = job, table, axes
        self.program = program(job.graph, table, table.takes_whole)

    def forward(self, weights: Mapping[str, Any], batch: Batch, **dropout: Array) -> Any:
        dtype = jnp.bfloat16 if self.job.precision == "bf16" else jnp.float32
        op = self.table(dtype, (CORES,) if CORES in self.axes else (), **dropout)
        return self.program.forward(op, {**weights, **jax.tree.map(jnp.asarray, self.program.constants)}, *batch)

    def loss(self, params: Mapping[str, Any], state: TrainState, fixed: Fixed, batch: Batch) -> tuple[Array, Weights]:
        """The loss of these examples alone, and the next running statistics."""
        dropout = {}
        if state.steps is not None:
            key = jax.random.fold_in(jax.random.key(lax.axis_index(self.axes)), state.steps)
            dropout = {"key": key, "dropping": fixed.dropping}
        loss, statistics = self.forward({**params, **state.statistics, **fixed.weights}, batch, **dropout)
        return loss.astype(jnp.float32), statistics

    def averaged(self, tree: Tree) -> Tree:
        """The mean over the shards. As one array, because CPU devices meet, and sleep, once for each."""
        if not self.axes:
            return tree
        flat, unflatten = ravel_pytree(tree)
        return unflatten(lax.pmean(flat, self.axes))

    def updated(self, state: TrainState, gradients: Weights, statistics: Weights) -> TrainState:
        updates, moments = optimizer(self.job.optimizer).update(gradients, state.moments, state.params)
        steps = None if state.steps is None else state.steps + 1
        return TrainState(optax.apply_updates(state.params, updates), statistics, moments, steps)

    def step(self, state: TrainState, fixed: Fixed, batch: Batch) -> tuple[TrainState, Array]:
        (loss, statistics), gradients = jax.value_and_grad(self.loss, has_aux=True)(state.params, state, fixed, batch)
        loss, gradients = self.averaged((loss, gradients))
        return self.updated(state, gradients, statistics), loss


class Training:
    """Holds the state between calls. A style adds `feed` and `train`."""

    def __init__(self, job: Job, weights: Tensors) -> None:
        self.job, self.fixed = job, Fixed({}, None)
        self.load(State.initial(weights, job.graph.parameters, job.optimizer))
        self.use_dropout(True)

    def placed(self, tree: Tree) -> Tree:
        """On every device that trains."""
        return jax.device_put(tree)

    def load(self, state: State) -> None:
        graph, steps = self.job.graph, np.int32(state.steps)
        params, statistics = ({name: state.weights[name] for name in own} for own in (graph.parameters, graph.updates))
        frozen = {name: state.weights[name] for name in graph.buffers if name not in statistics}
        # The leaves of optax's state are Adam's count and then each moment, in the order of the harness's.
        structure = jax.tree.structure(jax.eval_shape(optimizer(self.job.optimizer).init, params))
        moments = structure.unflatten(
            jax.tree.leaves((None if self.job.optimizer.kind == "sgd" else steps, state.moments))
        )
        self.current = self.placed(TrainState(params, statistics, moments, steps if graph.has_dropout else None))
        self.fixed = self.fixed._replace(weights=self.placed(frozen))
        jax.block_until_ready((self.current, self.fixed))

    def state(self) -> State:
        current, frozen = jax.device_get((self.current, self.fixed.weights))
        parts = jax.tree.leaves(current.moments, is_leaf=lambda part: isinstance(part, dict))
        return State(
            current.params | current.statistics | frozen, tuple(each for each in parts if isinstance(each, dict))
        )

    def use_dropout(self, on: bool) -> None:
        if self.job.graph.has_dropout:
            self.fixed = self.fixed._replace(dropping=self.placed(np.float32(on)))

    def device(self) -> str:
        return next(iter(jax.tree.leaves(self.current.params)[0].devices())).platform
