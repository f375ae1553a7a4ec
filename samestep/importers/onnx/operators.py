"""ONNX's arithmetic, reductions and changes of shape, as the graph's operators."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from onnx import numpy_helper

from samestep.graph import forms
from samestep.graph import operators as op
from samestep.graph.building import Value, constant, expect
from samestep.graph.records import BOOL, FLOAT, INT
from samestep.importers.onnx.nodes import Entry, Node, as_value, graph_type


def _divide(a: Value, b: Value) -> Value:
    if forms.number(a) == 1 and (root := b.made_by("sqrt", shared=True)):  # ONNX has no reciprocal root
        return op.power(root.inputs[0], exponent=-0.5)
    return forms.div(a, b) if a.dtype == FLOAT else forms.trunc_divide(a, b)


ELEMENTWISE: dict[str, Callable[..., Value]] = {
    "Abs": forms.absolute,
    "Add": forms.add,
    "And": forms.logical_and,
    "Ceil": forms.ceil,
    "Cos": op.cos,
    "Cosh": lambda x: (op.exp(x) + op.exp(-x)) / 2,
    "Div": _divide,
    "Equal": forms.equal,
    "Erf": op.erf,
    "Exp": op.exp,
    "Floor": forms.floor,
    "Greater": forms.greater,
    "GreaterOrEqual": forms.greater_equal,
    "HardSwish": forms.hardswish,
    "IsNaN": lambda x: forms.not_equal(x, x),
    "Less": forms.less,
    "LessOrEqual": forms.less_equal,
    "Log": op.log,
    "Max": lambda *parts: reduce(forms.maximum, parts),
    "Mean": lambda *parts: forms.div(reduce(forms.add, parts), len(parts)),
    "Min": lambda *parts: reduce(forms.minimum, parts),
    "Mish": forms.mish,
    "Mul": forms.mul,
    "Neg": lambda x: -x,
    "Not": forms.logical_not,
    "Or": forms.logical_or,
    "PRelu": forms.prelu,
    "Reciprocal": lambda x: _divide(constant(1.0), x),
    "Relu": lambda x: forms.clamp(x, 0),
    "Round": forms.rounded,
    "Sigmoid": op.sigmoid,
    "Sign": forms.sign,
    "Sin": op.sin,
    "Softplus": op.softplus,
    "Softsign": forms.softsign,
    "Sqrt": op.sqrt,
    "Sub": forms.sub,
    "Sum": lambda *parts: reduce(forms.add, parts),
    "Tan": lambda x: op.sin(x) / op.cos(x),
    "Tanh": op.tanh,
    "Where": forms.where,
    "Xor": forms.logical_xor,
}

REDUCTIONS: dict[str, Callable[[Value, list[int], bool], Value]] = {
    "ReduceL1": lambda x, *rest: forms.reduce_sum(forms.absolute(x), *rest),
    "ReduceL2": lambda x, *rest: forms.vector_norm(forms.floats(x), 2, *rest),
    "ReduceLogSumExp": forms.log_sum_exp,
    "ReduceMax": forms.reduce_max,
    "ReduceMean": forms.reduce_mean,
    "ReduceMin": forms.reduce_min,
    "ReduceSum": forms.reduce_sum,
    "ReduceSumSquare": lambda x, *rest: forms.reduce_sum(x * x, *rest),
}


def _elementwise(function: Callable[..., Value]) -> Entry:
    def entry(n: Node) -> Value:
        # Exporters give a number an axis, which would hide it from the patterns that look for one.
        inputs = [forms.reshape(x, ()) if x.array is not None and x.size == 1 else x for x in n.inputs]
        return forms.with_rank(function(*inputs), max(x.ndim for x in n.inputs))

    return entry


def _reduction(function: Callable[[Value, list[int], bool], Value]) -> Entry:
    def entry(n: Node) -> Value:
        otherwise = [] if n("noop_with_empty_axes") else list(range(n.x.ndim))
        return forms.cast(function(n.x, n("axes") or otherwise, bool(n("keepdims"))), n.x.dtype)

    return entry


def _extreme(find: Callable[..., Value]) -> Entry:
    def entry(n: Node) -> Value:
        axis, keepdims = n.axis(), bool(n("keepdims"))
        if n("select_last_index"):
            return n.x.shape[axis] - 1 - find(op.flip(n.x, axis=axis), axis, keepdims)
        return find(n.x, axis, keepdims)

    return entry


def _along_axis(function: Callable[..., Value]) -> Entry:
    def entry(n: Node) -> Value:
        # Before opset 13, all axes from that one on count as one.
        x = n.x if n.version >= 13 else forms.reshape(n.x, (*n.x.shape[: n.axis()], -1))
        return forms.reshape(function(x, axis=n.axis()), n.x.shape)

    return entry


def _power(n: Node) -> Value:
    base, exponent = n.inputs
    if exponent.array is not None and exponent.size == 1:
        y = forms.power(forms.with_rank(base, exponent.ndim), exponent.array.item())
        return forms.cast(y, base.dtype)
    positive = base.array is not None and (base.array > 0).all()
    expect(positive, "an exponent that is not one fixed number needs a fixed, positive base")
    return forms.cast(forms.power(base, exponent), base.dtype)


def _mod(n: Node) -> Value:
    x, divisor = n.inputs
    finite = x.dtype == INT or (divisor.array is not None and np.isfinite(divisor.array).all())
    expect(finite, "of floats it needs a fixed, finite divisor")
    return forms.fmod(x, divisor) if n("fmod") else forms.remainder(x, divisor)


def _cast_like(n: Node) -> Any:
    x, like = n.known(0), n.known(1)
    if isinstance(x, Value):
        return forms.cast(x, like.dtype if isinstance(like, Value) else as_value(np.zeros((), like.dtype)).dtype)
    return x.astype(np.int64 if like.dtype == INT else like.dtype)


def _clip(n: Node) -> Value:
    low, high = (n[1], n[2]) if n.version >= 11 else (constant(n("min")), constant(n("max")))
    crossed = low and high and (forms.number(low) or 0) > (forms.number(high) or 0)
    return forms.minimum(forms.maximum(n.x, low), high) if crossed else forms.clamp(n.x, low, high)


def _cumsum(n: Node) -> Value:
    axis = n.axis()
    x = op.flip(n.x, axis=axis) if n("reverse") else n.x
    y = op.cumsum(x, axis=axis) - x if n("exclusive") else op.cumsum(x, axis=axis)
    return op.flip(y, axis=axis) if n("reverse") else y


def _reshape(n: Node) -> Value:
    copied = not n("allowzero")
    return forms.reshape(
        n.x, [n.x.shape[axis] if copied and not size else size for axis, size in enumerate(n("shape"))]
    )


def _concat(n: Node) -> Value:
    parts = [as_value(each) for place in range(len(n.given)) if (each := n.known(place)).size]
    return forms.concat(parts, n.axis(parts[0].ndim))


def _slice(n: Node) -> Value:
    x, starts = n.x, n("starts")
    axes, steps = n("axes", range(len(starts))), n("steps", [1] * len(starts))
    for axis, start, stop, step in zip(axes, starts, n("ends"), steps, strict=True):
        x = forms.sliced(x, axis, max(start, -x.shape[axis]), stop, step)
    return x


def _pieces(x: Value, axis: int, sizes: list[int] | int) -> tuple[Value, ...]:
    """Of those sizes, or all of one size but for a shorter last."""
    if isinstance(sizes, int):
        sizes = [min(sizes, x.shape[axis] - start) for start in range(0, x.shape[axis], sizes)]
    expect(min(sizes) > 0, "empty tensors are not imported")
    return op.split(x, axis=axis, sizes=sizes)


def _split(n: Node) -> tuple[Value, ...]:
    return _pieces(n.x, n.axis(), n("split") or -(-n.x.shape[n.axis()] // n("num_outputs", n.results)))


def _split_to_sequence(n: Node) -> list[Value]:
    if not n("keepdims") and n("split") is None:
        return op.unstack(n.x, n.axis())
    return list(_pieces(n.x, n.axis(), n("split", 1)))


def _pad(n: Node) -> Value:
    axes, given = [axis % n.x.ndim for axis in n("axes", range(n.x.ndim))], n("pads")
    edges = dict(zip(axes, zip(given[: len(axes)], given[len(axes) :], strict=True), strict=True))
    pads = [edges.get(axis, (0, 0)) for axis in range(n.x.ndim)]
    return forms.padded(n.x, pads, n("mode"), n.number("constant_value", n("value", 0)))


def _gather(n: Node) -> Value:
    fixed, size = n[1].array, n.x.shape[n.axis()]
    expect(fixed is None or -size <= fixed.min() <= fixed.max() < size, f"an index lies beyond the {size:,} of {n.x}")
    return forms.take(n.x, n[1], n.axis())


def _gather_nd(n: Node) -> Value:
    x, indices = n.inputs
    examples = [
        constant(np.arange(size).reshape(-1, *[1] * (indices.ndim - 2 - axis)))
        for axis, size in enumerate(x.shape[: n("batch_dims", 0)])
    ]
    return forms.indexed(x, [*examples, *op.unstack(indices, indices.ndim - 1)])


def _scatter_elements(n: Node) -> Value:
    expect(n("reduction", "none") in ("none", "add"), f"reduction={n('reduction')!r} is not imported")
    indices = forms.wrapped(n[1], n.x.shape[n.axis()])
    expect(op.with_size(indices.shape, n.axis()) == op.with_size(n.x.shape, n.axis()), f"{indices} cover only a part")
    return forms.scattered(n.x, indices, n[2], n.axis(), adding=n("reduction") == "add")


def _scatter_nd(n: Node) -> Value:
    """At fixed places, which is how an assignment to a slice is exported."""
    places = np.array(n("indices"))
    outer, inner = n.x.shape[: places.shape[-1]], n.x.shape[places.shape[-1] :]
    order = np.arange(count := math.prod(outer)).reshape(outer)
    order[tuple(places.reshape(-1, len(outer)).T)] = count + np.arange(places.size // len(outer))
    return op.gather(
        forms.concat([forms.reshape(each, (-1, *inner)) for each in (n.x, n[2])], 0), constant(order), axis=0
    )


def _one_hot(n: Node) -> Value:
    depth, (off, on), indices = int(n.number("depth")), op.unstack(n[2], 0), forms.cast(n.x, INT)
    indices = forms.where(forms.less(indices, 0), indices + depth, indices)
    return forms.where(forms.one_hot(indices, depth, n("axis")), on, off)


def _top_k(n: Node) -> tuple[Value, Value]:
    count, _ = n.number("K", n("k")), n("sorted")
    expect(0 < count <= 64, f"it would take a pass for each of {count:,} results, and the limit is 64")
    return forms.top_k(n.x, count, n.axis(), bool(n("largest", 1)))


def _is_inf(n: Node) -> Value:
    signs = [sign for sign, name in ((1, "detect_positive"), (-1, "detect_negative")) if n(name)]
    nothing = op.broadcast(constant(np.zeros((), BOOL)), shape=n.x.shape)
    return reduce(forms.logical_or, [forms.equal(n.x, sign * math.inf) for sign in signs] or [nothing])


def _filled(n: Node) -> Value:
    fill = numpy_helper.to_array(n("value")) if n("value") else np.zeros(1)
    return op.broadcast(as_value(fill.reshape(())), shape=n("input"))


ENTRIES: dict[str, Entry] = {
    **{name: _elementwise(function) for name, function in ELEMENTWISE.items()},
    **{name: _reduction(function) for name, function in REDUCTIONS.items()},
    "ArgMax": _extreme(forms.argmax),
    "ArgMin": _extreme(forms.argmin),
    "Cast": lambda n: forms.cast(n.x, graph_type(n("to"))),
    "CastLike": _cast_like,
    "Celu": lambda n: forms.elu(n.x, n("alpha"), input_scale=1 / n("alpha")),
    "Clip": _clip,
    "Concat": _concat,
    "ConcatFromSequence": lambda n: (forms.stack if n("new_axis") else forms.concat)(
        [as_value(each) for each in n.known(0)], n("axis")
    ),
    "ConstantOfShape": _filled,
    "CumSum": _cumsum,
    "Einsum": lambda n: forms.cast(forms.einsum(n("equation"), *n.inputs), n.x.dtype),
    "Elu": lambda n: forms.elu(n.x, n("alpha")),
    "Expand": lambda n: op.broadcast(n.x, shape=op.common_shape(n.x.shape, tuple(n("shape")))),
    "Flatten": lambda n: forms.reshape(n.x, (math.prod(n.x.shape[: n("axis")]), -1)),
    "Gather": _gather,
    "GatherElements": lambda n: forms.take_along(n.x, forms.wrapped(n[1], n.x.shape[n.axis()]), n.axis()),
    "GatherND": _gather_nd,
    "Gelu": lambda n: op.gelu(n.x, approximate=n("approximate") == "tanh"),
    "HardSigmoid": lambda n: forms.hardsigmoid(n.x, n("alpha"), n("beta")),
    "Identity": lambda n: n.known(0),
    "IsInf": _is_inf,
    "LeakyRelu": lambda n: op.leaky_relu(n.x, slope=n("alpha")),
    "LogSoftmax": _along_axis(op.log_softmax),
    "MatMul": lambda n: forms.matmul(*n.inputs),
    "Mod": _mod,
    "OneHot": _one_hot,
    "Pad": _pad,
    "Pow": _power,
    "Reshape": _reshape,
    "ScatterElements": _scatter_elements,
    "ScatterND": _scatter_nd,
    "Selu": lambda n: forms.elu(n.x, n("alpha"), n("gamma")),
    "SequenceAt": lambda n: n.known(0)[n.number("position")],
    "SequenceConstruct": lambda n: n.inputs,
    "Shape": lambda n: np.array(n.known(0).shape[n("start") : n("end")], np.int64),
    "Size": lambda n: np.array(n.known(0).size, np.int64),
    "Slice": _slice,
    "Softmax": _along_axis(op.softmax),
    "Split": _split,
    "SplitToSequence": _split_to_sequence,
    "Squeeze": lambda n: forms.squeeze(n.x, *n("axes", ())),
    "Swish": lambda n: op.silu(n.x) if n("alpha") == 1 else None,
    "Tile": lambda n: forms.tile(n.x, n("repeats")),
    "TopK": _top_k,
    "Transpose": lambda n: forms.transpose(n.x, n("perm", range(n.x.ndim)[::-1])),
    "Trilu": lambda n: forms.triangle(n.x, n.number("k", 0), bool(n("upper"))),
    "Unsqueeze": lambda n: forms.unsqueeze(n.x, *np.ravel(n("axes"))),
}
