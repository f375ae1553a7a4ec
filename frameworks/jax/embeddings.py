"""A step that differentiates only the embedding's rows that the batch uses."""

import jax.numpy as jnp
from jax import Array, lax

from samestep.worker.contract import PADDING

from .layers import Network
from .training import State, averaged, differentiate, update


def distinct(tokens: Array, vocabulary: int) -> tuple[Array, Array]:
    """The distinct tokens, filled up with `vocabulary`, and each token's place among them.

    `jnp.unique` sorts, which takes XLA many times longer. PADDING keeps place 0, and so its meaning.
    """
    flat = jnp.append(PADDING, tokens)
    order = jnp.arange(len(flat))
    first = jnp.full(vocabulary, len(flat)).at[flat].min(order)[flat]
    places = (jnp.cumsum(first == order) - 1)[first]
    return jnp.full(len(flat), vocabulary).at[places].set(flat), places[1:].reshape(tokens.shape)


def sparse_step(network: Network, state: State, tokens: Array, labels: Array) -> tuple[State, Array]:
    job, embedding = network.job, network.job.layers[0]
    others = dict(state.params)
    table = others.pop(embedding.name)["table"]
    rows, inputs = distinct(tokens, len(table)) if embedding.kind == "embedded_lstm" else (tokens, tokens)
    looked_up = {embedding.name: {"table": table.at[rows].get(mode="clip")}}
    state, loss, gradients = differentiate(network, state._replace(params=others | looked_up), inputs, labels)

    scale = -job.optimizer.learning_rate if job.optimizer.stateless else 1
    per_row = gradients.pop(embedding.name)["table"] * (scale / lax.axis_size(network.axes))
    rows, per_row = lax.all_gather((rows, per_row), network.axes, tiled=True)
    loss, gradients = averaged((loss, gradients), network.axes)
    if job.optimizer.stateless:
        state = update(job, state._replace(params=others), gradients)
        table = table.at[rows].add(per_row, mode="drop")
        return state._replace(params=state.params | {embedding.name: {"table": table}}), loss
    gradients[embedding.name] = {"table": jnp.zeros_like(table).at[rows].add(per_row, mode="drop")}
    return update(job, state._replace(params=others | {embedding.name: {"table": table}}), gradients), loss
