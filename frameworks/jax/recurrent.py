"""The LSTM with its inputs projected before the loop. The loop is the one operation with a custom gradient.

JAX's own gradient of a scan stores every intermediate of every token, and turns a gather inside it into a
dense sum for each token. Both forms start from zero, and give the outputs (tokens, batch, units) and the last cell.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from .operators import Arrays, lstm_cell

CHUNK = 128  # rows that are projected, or skipped, together
UNROLLED = {"cpu": 128, "gpu": 64}  # the most tokens that are written out; compiling takes longer with each

_TRUSTED: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}

_stored = lax.optimization_barrier
"""Keeps a value out of its readers' loops, which would each compute it again, or stall on its copy from memory."""


def _tanh(x: Array) -> Array:
    return 2 * jax.nn.sigmoid(2 * x) - 1  # XLA's tanh takes twice as long on a CPU


def _by_tokens(step: Callable[[Arrays, Any], Any], start: Arrays, tokens: Any, reverse: bool = False) -> Any:
    """Written out, a scan needs no arrays over all tokens, which a CPU would zero, fill and slice."""
    if len(jax.tree.leaves(tokens)[0]) <= UNROLLED["cpu"]:
        return lax.scan(step, start, tokens, reverse=reverse, unroll=True)
    return lax.scan(lambda carry, token: step(carry, _stored(token)), start, tokens, reverse=reverse)


def _by_chunks(places: Array, body: Callable[[Array, Any], Any], start: Any) -> Any:
    """Loop over the chunks of rows that `places` reaches. Shapes are static, but a loop's length is not."""
    return lax.fori_loop(0, places.max() // CHUNK + 1, body, start)


@jax.custom_vjp
def _gathering(chunks: Array, places: Array, kernel: Array, recurrent: Array, bias: Array) -> Arrays:
    """Token t's inputs are the rows `places[t]` of the chunks."""
    return _gathering_forward(chunks, places, kernel, recurrent, bias)[0]


def _gathering_forward(
    chunks: Array, places: Array, kernel: Array, recurrent: Array, bias: Array
) -> tuple[Arrays, Arrays]:
    blank = jnp.zeros((len(chunks), CHUNK, len(bias)))
    projected = _by_chunks(places, lambda n, into: into.at[n].set(chunks[n] @ kernel + bias), blank)
    rows = projected.reshape(-1, len(bias))
    stretch = jnp.repeat(jnp.float32([1, 1, 2, 1]), len(recurrent))  # makes g's sigmoid a tanh

    def step(carry: Arrays, place: Array) -> tuple[Arrays, Arrays]:
        h, before = carry
        gates = _stored(rows.at[place].get(**_TRUSTED)) + h @ recurrent
        gates = _stored(jax.nn.sigmoid(gates * stretch) * stretch + (1 - stretch))
        i, f, g, o = jnp.split(gates, 4, axis=1)
        c = _stored(f * before + i * g)
        h = _stored(o * _tanh(c))
        return (h, c), (h, gates, before, c)

    zeros = jnp.zeros((places.shape[1], len(recurrent)))
    last, saved = _by_tokens(step, (zeros, zeros), places)
    rows, _ = _stored((rows, last))  # once they are read, their memory can hold their gradients
    return (saved[0], last[1]), (chunks, places, kernel, recurrent, rows.reshape(projected.shape), *saved)


def _gathering_backward(kept: Arrays, gradients: Arrays) -> tuple[Array | None, ...]:
    """Each token's gradient is added to its row's while it is in the cache."""
    chunks, places, kernel, recurrent, projected, outputs, *saved = kept
    (doutputs, dcell), back = gradients, _stored(recurrent.T)

    def step(carry: Arrays, token: Arrays) -> tuple[Arrays, Array]:
        (dh, dc, dprojected), (place, doutput, h, gates, before, c) = carry, token
        i, f, g, o = jnp.split(gates, 4, axis=1)
        dh += doutput
        dc = _stored(dc + dh * o * (1 - _tanh(c) ** 2))
        parts = dc * g * i * (1 - i), dc * before * f * (1 - f), dc * i * (1 - g**2), dh * h * (1 - o)
        dgates = _stored(jnp.concatenate(parts, axis=1))
        dgates, dprojected = _stored((dgates, dprojected.at[place].add(dgates, **_TRUSTED)))
        return (dgates @ back, dc * f, dprojected), dgates

    blank = _by_chunks(places, lambda n, used: used.at[n].set(0), projected).reshape(-1, kernel.shape[1])
    start = jnp.zeros_like(dcell), dcell, blank
    (_, _, dprojected), dgates = _by_tokens(step, start, (places, doutputs, outputs, *saved), True)
    drecurrent = _stored(outputs[:-1].reshape(-1, len(recurrent)).T) @ dgates[1:].reshape(-1, len(back))

    def unproject(n: Array, sums: Arrays) -> Arrays:
        dchunks, dkernel, dbias = sums
        rows = dprojected.reshape(len(chunks), CHUNK, -1)[n]
        return dchunks.at[n].set(rows @ kernel.T), dkernel + chunks[n].T @ rows, dbias + jnp.ones(CHUNK) @ rows

    sums = tuple(map(jnp.zeros_like, (chunks, kernel, kernel[0])))
    dchunks, dkernel, dbias = _by_chunks(places, unproject, sums)
    return dchunks, None, dkernel, drecurrent, dbias


_gathering.defvjp(_gathering_forward, _gathering_backward)


def gathered(rows: Array, places: Array, kernel: Array, recurrent: Array, bias: Array) -> Arrays:
    """For a CPU. Each row is projected once, however many of the `places` (batch, tokens) name it."""
    chunks = jnp.pad(rows, ((0, -len(rows) % CHUNK), (0, 0))).reshape(-1, CHUNK, rows.shape[1])
    return _gathering(chunks, places.T, kernel, recurrent, bias)


@jax.custom_vjp
def unrolled(projected: Array, recurrent: Array) -> Arrays:
    """For a GPU. Token t's gates start from `projected[t]`."""
    return _unrolled_forward(projected, recurrent)[0]


def _unrolled_forward(projected: Array, recurrent: Array) -> tuple[Arrays, Arrays]:
    def step(carry: Arrays, gates: Array) -> tuple[Arrays, Arrays]:
        previous, before = carry
        product = previous @ recurrent
        h, c = _stored(lstm_cell(gates + product, before))  # or later tokens compute it again
        return (h, c), (h, product, before)

    zeros = jnp.zeros((projected.shape[1], len(recurrent)))
    (_, cell), saved = lax.scan(step, (zeros.astype(projected.dtype), zeros), projected, unroll=UNROLLED["gpu"])
    return (saved[0], cell), (projected, recurrent, *saved)


def _unrolled_backward(kept: Arrays, gradients: Arrays) -> Arrays:
    """The recurrent kernel's gradient is one product after the loop."""
    (projected, recurrent, outputs, products, befores), (doutputs, dcell) = kept, gradients
    by_gate = _stored(jnp.stack(jnp.split(recurrent.T, 4)))

    def step(carry: Arrays, token: Arrays) -> tuple[Arrays, Array]:
        (dhs, dc), (doutput, gates, product, before) = carry, token
        dgates, dc = jax.vjp(lstm_cell, gates + product, before)[1]((sum(jnp.unstack(dhs), doutput), dc))
        dgates, dc = _stored((jnp.stack(jnp.split(dgates, 4, axis=1)), dc))
        return (dgates @ by_gate, dc), dgates  # four short products, which the next token's kernel adds up

    start = jnp.zeros_like(outputs, shape=(4, *outputs.shape[1:])), dcell
    tokens = doutputs, projected, products, befores
    _, dgates = lax.scan(step, start, tokens, reverse=True, unroll=UNROLLED["gpu"])
    dgates = _stored(dgates.swapaxes(1, 2).reshape(projected.shape))
    previous = jnp.concatenate([jnp.zeros_like(outputs[:1]), outputs[:-1]])
    return dgates, jnp.einsum("tbu,tbg->ug", previous, dgates)


unrolled.defvjp(_unrolled_forward, _unrolled_backward)
