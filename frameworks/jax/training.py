"""What both styles share: the state, the loss and the update, all pure."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import optax
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from samestep.worker.contract import ADAM_BETA1, ADAM_BETA2, ADAM_EPSILON, STATISTICS, Job, Optimizer, Weights, walk

from .layers import Network, Tensors

BUFFERS = (*STATISTICS, "mask")
Tree = TypeVar("Tree")


class State(NamedTuple):
    params: Tensors
    buffers: Tensors
    moments: optax.OptState
    key: Array


Step = Callable[[State, Array, Array], tuple[State, Array]]
"""A state, a batch's inputs and its labels, to the next state and the loss."""


def split_weights(weights: Weights) -> tuple[Tensors, Tensors]:
    """The tensors that follow a gradient, and the others, on the device."""
    params: Weights = {}
    buffers: Weights = {}
    for name, roles in weights.items():
        for role, tensor in roles.items():
            (buffers if role in BUFFERS else params).setdefault(name, {})[role] = tensor
    return jax.device_put((params, buffers))


def optimizer(spec: Optimizer) -> optax.GradientTransformation:
    if spec.kind == "adam":
        return optax.adam(spec.learning_rate, ADAM_BETA1, ADAM_BETA2, ADAM_EPSILON)
    return optax.sgd(spec.learning_rate, spec.momentum or None)


def loss_fn(
    params: Tensors, network: Network, buffers: Tensors, key: Array, inputs: Array, labels: Array
) -> tuple[Array, Tensors]:
    """The batch's mean loss, and the next buffers."""
    logits, buffers = network(params, buffers, inputs, key)
    if network.job.binary:
        return optax.sigmoid_binary_cross_entropy(logits[:, 0], labels).mean(), buffers
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean(), buffers


def differentiate(network: Network, state: State, inputs: Array, labels: Array) -> tuple[State, Array, Tensors]:
    """The state with its next buffers and key, and the loss and the gradients of these examples alone."""
    draws = any(layer.kind == "dropout" for layer in walk(network.job.layers))
    next_key, key = jax.random.split(state.key) if draws else (state.key, state.key)
    gradient = jax.value_and_grad(loss_fn, has_aux=True)
    (loss, buffers), gradients = gradient(state.params, network, state.buffers, key, inputs, labels)
    return state._replace(buffers=buffers, key=next_key), loss, gradients


def averaged(tree: Tree, axes: tuple[str, ...]) -> Tree:
    """The mean over the shards. As one array, because CPU devices meet, and sleep, once for each."""
    if not axes:
        return tree
    flat, unflatten = ravel_pytree(tree)
    return unflatten(lax.pmean(flat, axes))


def update(job: Job, state: State, gradients: Tensors) -> State:
    updates, moments = optimizer(job.optimizer).update(gradients, state.moments)
    return state._replace(params=optax.apply_updates(state.params, updates), moments=moments)


def step(network: Network, state: State, inputs: Array, labels: Array) -> tuple[State, Array]:
    state, loss, gradients = differentiate(network, state, inputs, labels)
    loss, gradients = averaged((loss, gradients), network.axes)
    return update(network.job, state, gradients), loss


class Training:
    """Holds the state between calls. A style adds `train`."""

    def __init__(self, job: Job, weights: Weights) -> None:
        self.job = job
        params, buffers = split_weights(weights)
        moments = jax.jit(optimizer(job.optimizer).init)(params)  # or each shape's zeros compile apart
        self.state = State(params, buffers, moments, jax.random.key(0))

    def weights(self) -> Weights:
        params, buffers = jax.device_get((self.state.params, self.state.buffers))
        return {name: roles | buffers.get(name, {}) for name, roles in params.items()}

    def device(self) -> str:
        return next(iter(jax.tree.leaves(self.state.params)[0].devices())).platform
