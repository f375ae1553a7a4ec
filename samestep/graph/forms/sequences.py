"""Attention on any number of axes, and stacks of recurrent layers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from samestep.graph import operators as op
from samestep.graph.building import Value, constant
from samestep.graph.forms.arithmetic import logical_and
from samestep.graph.forms.reductions import reduce_any
from samestep.graph.forms.shapes import reshape, with_rank
from samestep.graph.records import BOOL


def attention(
    queries: Value,
    keys: Value,
    values: Value,
    mask: Value | None = None,
    *,
    scale: float | None = None,
    causal: bool = False,
    dropout: float = 0.0,
) -> Value:
    """As the operator, with any axes before the tokens'. A constant mask that hides nothing or the future goes."""
    shape, rank = (*queries.shape[:-1], values.shape[-1]), queries.ndim
    if mask and (fixed := _constant_behind(mask)) is not None:
        seen = fixed if mask.dtype == BOOL else fixed == 0
        plain = mask.dtype == BOOL or (seen | (fixed < -1e8)).all()
        future = plain and (seen == np.tri(queries.shape[-2], keys.shape[-2], dtype=bool)).all()
        mask, causal = (None, causal) if seen.all() else (None, True) if future else (mask, causal)

    def on_four_axes(x: Value) -> Value:
        x = with_rank(x, rank)
        if rank < 4:
            return reshape(x, (-1, 1, *x.shape[-2:]))
        if rank > 4 and set(x.shape[:-3]) != {1}:
            x = op.broadcast(x, shape=(*shape[:-3], *x.shape[-3:]))
        return reshape(x, (-1, *x.shape[-3:]))

    keys, values = (op.broadcast(each, shape=(*shape[:-3], *each.shape[-3:])) for each in (keys, values))
    scale = queries.shape[-1] ** -0.5 if scale is None else scale
    inputs = [each and on_four_axes(each) for each in (queries, keys, values, mask)]
    return reshape(op.attention(*inputs, scale=scale, causal=bool(causal), dropout=dropout), shape)  # type: ignore[arg-type]


def guarded_attention(
    queries: Value, keys: Value, values: Value, mask: Value | None, *, causal: bool = False, **settings: Any
) -> Value:
    """As `attention`, but a query gives zeros where false or minus infinity hides every key from it."""
    past = np.tri(queries.shape[-2], keys.shape[-2], dtype=bool) if causal else np.array(True)
    fixed = _constant_behind(mask) if mask else past
    shown = fixed if fixed is None or fixed.dtype == bool else fixed > -np.inf
    if not mask or (shown is not None and np.atleast_1d(past & shown).any(-1).all()):
        return attention(queries, keys, values, mask, causal=causal, **settings)
    seen = mask if mask.dtype == BOOL else op.less(-np.inf, mask)
    finite = mask if mask.dtype == BOOL else op.where(seen, mask, op.HIDDEN_SCORE)
    y = attention(queries, keys, values, finite, causal=causal, **settings)
    return op.where(reduce_any(logical_and(seen, constant(past)), -1, True), y, 0)


def _constant_behind(x: Value) -> np.ndarray | None:
    return made.inputs[0].array if (made := x.made_by("broadcast", shared=True)) else x.array


@dataclass(frozen=True)
class Direction:
    """One direction of one recurrent layer, with the operators' layouts and orders of gates."""

    kernel: Value
    recurrent: Value
    bias: Value | None = None
    recurrent_bias: Value | None = None
    states: tuple[Value, ...] = ()  # the hidden one, and an LSTM's cell; by default zeros
    backwards: bool = False


def recurrent(
    cell: str | Callable[[Value], Value], x: Value, layers: Sequence[Sequence[Direction]], dropout: float = 0.0
) -> tuple[Value, list[list[Value]]]:
    """`cell` is "lstm", "gru", "gru_reset_first", or a plain RNN's activation.

    x is (batch, tokens, in), and `dropout` is between layers.
    It gives the last layer's outputs with its directions side by side, and each direction's last states.
    """
    finals = []
    for number, directions in enumerate(layers):
        x, outputs = op.dropout(x, rate=dropout) if number else x, []
        for each in directions:
            y, *states = _one_way(cell, op.flip(x, axis=1) if each.backwards else x, each)
            outputs.append(op.flip(y, axis=1) if each.backwards else y)
            finals.append(states)
        x = op.concat(*outputs, axis=2)
    return x, finals


def _one_way(cell: str | Callable[[Value], Value], x: Value, own: Direction) -> tuple[Value, ...]:
    zeros = constant(np.zeros(own.kernel.shape[1]))
    states = [
        None if (fixed := _constant_behind(each)) is not None and not fixed.any() else each for each in own.states
    ]
    if cell == "gru":
        return op.gru(x, own.kernel, own.recurrent, own.bias or zeros, own.recurrent_bias or zeros, *states)
    bias = own.bias + own.recurrent_bias if own.bias and own.recurrent_bias else own.bias or own.recurrent_bias
    if cell == "gru_reset_first":
        return _gru_reset_first(op.linear(x, own.kernel, bias), own.recurrent, *states)
    if not callable(cell):
        return op.lstm(x, own.kernel, own.recurrent, bias or zeros, *states)
    hidden, outputs = states[0] if states else None, []
    for projected in op.unstack(op.linear(x, own.kernel, bias), 1):
        outputs.append(hidden := cell(projected + hidden @ own.recurrent if hidden else projected))
    return op.stack(outputs, 1), outputs[-1]


def _gru_reset_first(projections: Value, recurrent: Value, hidden: Value | None = None) -> tuple[Value, Value]:
    """The first GRU, whose reset comes before the recurrent product. Frameworks have no kernel for it."""
    units, outputs = recurrent.shape[0], []
    gating, renewing = op.split(recurrent, axis=1, sizes=[2 * units, units])
    hidden = hidden or constant(np.zeros((projections.shape[0], units)))
    for projected in op.unstack(projections, 1):
        gates, n = op.split(projected, axis=1, sizes=[2 * units, units])
        r, z = op.split(op.sigmoid(gates + hidden @ gating), axis=1, sizes=[units] * 2)
        new = op.tanh(n + (r * hidden) @ renewing)
        outputs.append(hidden := new + z * (hidden - new))
    return op.stack(outputs, 1), hidden
