"""ONNX's linear layers, norms, attention, recurrent layers and losses, as the graph's operators."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from samestep.graph import forms
from samestep.graph import operators as op
from samestep.graph.building import Value, constant, expect
from samestep.importers.onnx.nodes import Entry, Node

RNN_ACTIVATIONS = {"tanh": op.tanh, "relu": op.relu, "sigmoid": op.sigmoid}


def _gemm(n: Node) -> Value:
    a, b = (forms.swap_axes(n[place], 0, 1) if n(name) else n[place] for place, name in enumerate(("transA", "transB")))
    alpha, beta, bias = n("alpha"), n("beta"), n[2]
    if alpha == beta == 1 and (not bias or bias.shape in (b.shape[1:], (1, b.shape[1]))):
        return op.linear(a, b, bias and forms.reshape(bias, [-1]))
    y = forms.mul(op.linear(a, b), alpha)
    return y + forms.mul(bias, beta) if bias and beta else y


def _dropout(n: Node) -> Value:
    rate = n.number("ratio", 0.5)
    return op.dropout(n.x, rate=rate) if n.number("training_mode", False) else n.x


def _batch_norm(n: Node) -> Any:
    epsilon, momentum = n("epsilon"), n("momentum")
    if n("training_mode", n.results > 1):  # before opset 14, only its outputs tell
        return forms.batch_norm(*n.inputs, epsilon=epsilon, momentum=momentum)
    return forms.fixed_batch_norm(*n.inputs, epsilon=epsilon)


def _group_norm(n: Node) -> Value:
    # Before opset 21, a scale and a shift are for each group.
    scale, shift = (forms.repeat(each, n.x.shape[1] // each.size, 0) for each in n.inputs[1:])
    return forms.group_norm(n.x, scale, shift, groups=n("num_groups"), epsilon=n("epsilon"))


def _layer_norm(n: Node) -> tuple[Value, ...]:
    axes, epsilon = range(n.axis(), n.x.ndim), n("epsilon")
    y = forms.layer_norm(n.x, _over(n, 1), _over(n, 2), epsilon=epsilon, axes=len(axes))
    return y, forms.reduce_mean(n.x, axes, True), op.power(forms.variance(n.x, axes, True) + epsilon, exponent=-0.5)


def _over(n: Node, place: int) -> Value | None:
    """A norm's scale or shift, for each element of the axes that it covers."""
    return n[place] and op.broadcast(n[place], shape=n.x.shape[n.axis() :])


def _lp_norm(n: Node) -> Value:
    length = forms.vector_norm(n.x, n("p"), n.axis(), True)
    return n.x / forms.where(forms.equal(length, 0), 1, length)


def _attention(n: Node) -> Value | None:
    """Caches, windows and capped scores are left to ONNX's own composition."""
    queries, keys, values, mask = n[0], n[1], n[2], n[3]
    heads, scale, causal = (n("q_num_heads"), *[n("kv_num_heads")] * 2), n("scale"), bool(n("is_causal"))
    if n.results > 1 or n.unread() or (mask and mask.shape[-1] != keys.shape[-2]):
        return None
    if queries.ndim == 3:
        queries, keys, values = (
            forms.swap_axes(forms.reshape(x, (*x.shape[:2], count, -1)), 1, 2)
            for x, count in zip((queries, keys, values), heads, strict=True)
        )
    y = forms.guarded_attention(queries, keys, values, mask, scale=scale, causal=causal)
    return y if n.x.ndim == 4 else forms.reshape(forms.swap_axes(y, 1, 2), (*n.x.shape[:2], -1))


def _recurrent(n: Node, cell: str | Callable[[Value], Value], gates: Sequence[int]) -> tuple[Value, ...]:
    """`gates` has the place in ONNX's order of each of the graph's gates."""
    batch_first, ways = n("layout"), {"forward": [False], "reverse": [True]}.get(n("direction"), [False, True])
    x = n.x if batch_first else forms.swap_axes(n.x, 0, 1)
    expect(set(n("sequence_lens", ())) <= {x.shape[1]}, "sequences of several lengths are not imported")

    def ordered(weight: Value) -> Value:
        parts = op.split(weight, axis=0, sizes=[weight.shape[0] // len(gates)] * len(gates))
        weight = op.concat(*(parts[gate] for gate in gates), axis=0) if len(gates) > 1 else weight
        return op.transpose(weight, axes=range(weight.ndim)[::-1])

    def direction(way: int) -> forms.Direction:
        biases = op.unstack(forms.reshape(forms.select(n[3], 0, way), (2, -1)), 0) if n[3] else []
        weights: list[Any] = [ordered(each) for each in (*(forms.select(n[at], 0, way) for at in (1, 2)), *biases)]
        zeros = constant(np.zeros((x.shape[0], n[2].shape[2])))
        states = [state(n.known(at), way) if n[at] else zeros for at in ((5, 6) if cell == "lstm" else (5,))]
        return forms.Direction(*weights, states=tuple(states), backwards=ways[way])  # type: ignore[misc]

    def state(given: Any, way: int) -> Value:
        axis = int(bool(batch_first))
        return forms.select(given, axis, way) if isinstance(given, Value) else constant(given.take(way, axis))

    y, finals = forms.recurrent(cell, x, [[direction(way) for way in range(len(ways))]])
    y = forms.reshape(y, (*x.shape[:2], len(ways), -1))
    last = [op.stack(each, int(bool(batch_first))) for each in zip(*finals, strict=True)]
    return y if batch_first else op.transpose(y, axes=(1, 2, 0, 3)), *last


def _activations(n: Node, *usual: str) -> None:
    given = [name.lower() for name in n("activations", usual)]
    expect(given in (list(usual), list(usual) * 2), f"the activations {', '.join(given)} are not imported")


def _lstm(n: Node) -> tuple[Value, ...]:
    _activations(n, "sigmoid", "tanh", "tanh")
    return _recurrent(n, "lstm", (0, 2, 3, 1))


def _gru(n: Node) -> tuple[Value, ...]:
    _activations(n, "sigmoid", "tanh")
    return _recurrent(n, "gru" if n("linear_before_reset") else "gru_reset_first", (1, 0, 2))


def _rnn(n: Node) -> tuple[Value, ...]:
    first = n("activations")[0].lower()
    _activations(n, name := first if first in RNN_ACTIVATIONS else "tanh")
    return _recurrent(n, RNN_ACTIVATIONS[name], (0,))


def _cross_entropy(n: Node) -> Value | None:
    """Weighted classes and other reductions than the mean are left to ONNX's own composition."""
    logits, targets, ignored = n[0], n[1], n("ignore_index")
    if n.results > 1 or n.unread():
        return None
    if ignored not in (None, op.IGNORED):
        targets = forms.where(forms.equal(targets, ignored), op.IGNORED, targets)
    return op.cross_entropy_along(logits, targets, 1, ignoring=ignored is not None)


ENTRIES: dict[str, Entry] = {
    "Attention": _attention,
    "BatchNormalization": _batch_norm,
    "Dropout": _dropout,
    "GRU": _gru,
    "Gemm": _gemm,
    "GroupNormalization": _group_norm,
    "InstanceNormalization": lambda n: forms.group_norm(*n.inputs, groups=n.x.shape[1], epsilon=n("epsilon")),
    "LSTM": _lstm,
    "LayerNormalization": _layer_norm,
    "LpNormalization": _lp_norm,
    "RMSNormalization": lambda n: forms.rms_norm(n.x, _over(n, 1), epsilon=n("epsilon"), axes=n.x.ndim - n.axis()),
    "RNN": _rnn,
    "SoftmaxCrossEntropyLoss": _cross_entropy,
}
