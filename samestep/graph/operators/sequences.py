"""Attention and the recurrent layers. A stack of layers, or a second direction, is several nodes."""

import numpy as np

from samestep.graph.building import Value, composite, constant, expect
from samestep.graph.operators import elementwise
from samestep.graph.operators.elementwise import sigmoid, tanh, where
from samestep.graph.operators.reductions import linear, softmax
from samestep.graph.operators.shapes import broadcast, reshape, split, stack, transpose, unstack
from samestep.graph.records import BOOL

HIDDEN_SCORE = -1e30  # finite, so that a query that may see nothing makes no NaN


@composite
def attention(
    queries: Value,
    keys: Value,
    values: Value,
    mask: Value | None = None,
    *,
    scale: float,
    causal: bool = False,
    dropout: float = 0.0,
) -> Value:
    """All are (batch, heads, tokens, size). Keys and values may have fewer heads, each for a run of the queries'.

    The mask has four axes and broadcasts to the scores. It is true where a query may see a key, or it is floats that
    are added to the scores, and may learn. If `causal`, query i sees the keys up to i. `dropout` is on the softmax.
    """
    expect(all(each.ndim == 4 for each in (queries, keys, values, mask) if each), "attention takes four axes")
    heads, shared = queries.shape[1], keys.shape[1]
    expect(heads % shared == 0 and values.shape[:3] == keys.shape[:3], f"{keys} and {values} don't fit {queries}")
    keys, values = (_repeated_heads(each, heads) for each in (keys, values))
    scores = (queries * scale) @ transpose(keys, axes=(0, 1, 3, 2))
    if mask:
        scores = where(mask, scores, HIDDEN_SCORE) if mask.dtype == BOOL else scores + mask
    if causal:
        scores = where(constant(np.tri(scores.shape[2], scores.shape[3], dtype=bool)), scores, HIDDEN_SCORE)
    return elementwise.dropout(softmax(scores, axis=3), rate=dropout) @ values


def _repeated_heads(x: Value, heads: int) -> Value:
    batch, shared, *rest = x.shape
    x = broadcast(reshape(x, shape=(batch, shared, 1, *rest)), shape=(batch, shared, heads // shared, *rest))
    return reshape(x, shape=(batch, heads, *rest))


def _start(state: Value | None, x: Value, recurrent: Value) -> Value:
    shape = x.shape[0], recurrent.shape[0]
    expect(x.ndim == 3 and (not state or state.shape == shape), f"{x} and {state} are no sequences and their state")
    return state or constant(np.zeros(shape))


@composite
def lstm(
    x: Value, kernel: Value, recurrent: Value, bias: Value, hidden: Value | None = None, cell: Value | None = None
) -> tuple[Value, Value, Value]:
    """x (batch, tokens, in), kernel (in, 4 units), recurrent (units, 4 units), bias (4 units,); gates i, f, g, o.

    The states start from zero unless they are given. It gives every token's output, the last one, and the last cell.
    """
    hidden, cell, outputs = _start(hidden, x, recurrent), _start(cell, x, recurrent), []
    for projected in unstack(linear(x, kernel, bias), 1):
        i, f, g, o = split(projected + hidden @ recurrent, axis=1, sizes=[hidden.shape[1]] * 4)
        cell = sigmoid(f) * cell + sigmoid(i) * tanh(g)
        outputs.append(hidden := sigmoid(o) * tanh(cell))
    return stack(outputs, 1), hidden, cell


@composite
def gru(
    x: Value, kernel: Value, recurrent: Value, bias: Value, recurrent_bias: Value, hidden: Value | None = None
) -> tuple[Value, Value]:
    """As `lstm`, with the gates r, z, n. The reset follows the recurrent product, as in cuDNN, PyTorch and Keras."""
    hidden, outputs = _start(hidden, x, recurrent), []
    sizes = [hidden.shape[1]] * 3
    for projected in unstack(linear(x, kernel, bias), 1):
        r, z, n = split(projected, axis=1, sizes=sizes)
        own_r, own_z, own_n = split(linear(hidden, recurrent, recurrent_bias), axis=1, sizes=sizes)
        new = tanh(n + sigmoid(r + own_r) * own_n)
        outputs.append(hidden := new + sigmoid(z + own_z) * (hidden - new))
    return stack(outputs, 1), hidden
