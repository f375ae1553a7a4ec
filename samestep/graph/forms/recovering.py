"""Finds the whole operators in what a model has written out, so that each framework reaches its own kernels.

Unlike a rewrite, this changes the graph that the reference computes. The `original` style is what proves it.
"""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from samestep.graph import operators as op
from samestep.graph.building import Call, ShapeError, Value, build, constant
from samestep.graph.evaluating import predict
from samestep.graph.forms import norms, sequences
from samestep.graph.forms.arithmetic import number
from samestep.graph.records import FLOAT, Graph
from samestep.graph.rewriting import folded, rewrite

SMALL = 1024  # elements of a constant that is not worth shrinking
LONGEST = 12  # nodes of an activation

_ACTIVATIONS: list[Callable[[Value], Value]] = [op.silu, op.gelu, lambda x: op.gelu(x, approximate=True)]
_PROBES = np.array([-40, -9, -4, -2.5, -1.1, -0.4, 0.05, 0.6, 1.3, 2.2, 3.5, 8, 50])


def recovered(graph: Graph) -> Graph:
    def recover(call: Call) -> Any:
        for rule in (_activation, _norm, _biased, _attention, _shared_heads, _without_broadcast):
            with contextlib.suppress(ShapeError):  # it looked like one, but the operator can't take these shapes
                if result := rule(call):
                    return result
        return None

    return _compact(rewrite(rewrite(folded(graph), recover), recover))  # an attention first, and then its heads


def _made(x: Value | None, *operators: str) -> Call | None:
    return x.made_by(*operators, shared=True) if x else None


def _either_way(call: Call | None) -> list[tuple[Value, Value]]:
    return [call.inputs[::step] for step in (1, -1)] if call else []


def _activation(call: Call) -> Value | None:
    """However GELU or SiLU is spelt: a function of one tensor that gives the same values."""
    if call.operator != "mul" or call.outputs[0].dtype != FLOAT:
        return None
    calls, open_ends = [call], {each for each in call.inputs if number(each) is None}
    while len(open_ends) > 1 or not {"tanh", "erf", "sigmoid"} & {each.operator for each in calls}:
        made = max(open_ends, key=lambda each: each.serial).call if open_ends else None
        if (
            len(calls) == LONGEST
            or not made
            or made.operator not in ("add", "mul", "div", "power", "tanh", "erf", "sigmoid")
        ):
            return None
        calls.append(made)
        open_ends = (open_ends - {*made.outputs}) | {each for each in made.inputs if number(each) is None}
    (x,) = open_ends
    probes = constant(_PROBES)
    values = {x: probes}
    for each in reversed(calls):
        values[each.outputs[0]] = each.again(*(values.get(own, own) for own in each.inputs))
    own, *known = predict(build([values[call.outputs[0]], *(each(probes) for each in _ACTIVATIONS)]), {})
    return next((each(x) for each, y in zip(_ACTIVATIONS, known, strict=True) if np.allclose(own, y, 2e-7, 1e-7)), None)


def _mean_of(x: Value) -> Value | None:
    """What this is the mean of, over the last axis."""
    made = _made(x, "reduce_mean")
    return made.inputs[0] if made and made.settings == {"axes": (x.ndim - 1,), "keepdims": True} else None


def _normalised(y: Value) -> tuple[Value, float] | None:
    """`x` and the epsilon, if `y` is x / sqrt(mean(x²) + epsilon)."""
    call = _made(y, "mul", "div")
    for x, factor in _either_way(call)[: 2 if call and call.operator == "mul" else 1]:
        root = _made(factor, "power", "sqrt")
        if not (call and root) or root.settings.get("exponent", 0.5) != (-0.5 if call.operator == "mul" else 0.5):
            continue
        for mean, epsilon in _either_way(_made(root.inputs[0], "add")):
            square = _made(_mean_of(mean), "power", "mul")
            if square and square.settings.get("exponent", 2) == 2 and {*square.inputs} == {x} and number(epsilon):
                return x, float(number(epsilon) or 0)
    return None


def _norm(call: Call) -> Value | None:
    """An RMS norm with its scale, and a layer norm where it is of a centred tensor and a shift follows."""
    for y, weight in _either_way(call if call.operator in ("mul", "add") else None):
        if weight.shape != y.shape[-1:] or y.ndim < 2:
            continue
        if call.operator == "mul" and (found := _normalised(y)):
            return norms.rms_norm(found[0], weight, epsilon=found[1])
        rms = y.made_by("rms_norm") if call.operator == "add" else None
        if rms and (centring := _made(rms.inputs[0], "sub")) and (x := _mean_of(centring.inputs[1])):
            return op.layer_norm(x, rms.inputs[1], weight, **rms.settings) if x is centring.inputs[0] else None
    return None


def _biased(call: Call) -> Value | None:
    for y, bias in _either_way(call if call.operator == "add" else None):
        product = y.made_by("linear")
        if product and not product.inputs[2] and bias.shape == y.shape[-1:] and bias.kind in ("parameter", "buffer"):
            return product.again(*product.inputs[:2], bias)
    return None


def _attention(call: Call) -> Value | None:
    """softmax(queries @ keys · scale + mask) @ values, with or without dropout."""
    if call.operator != "matmul":
        return None
    (weights, values), rate, scale, mask = call.inputs, 0.0, 1.0, None
    if dropout := weights.made_by("dropout"):
        weights, rate = dropout.inputs[0], dropout.settings["rate"]
    guarded = _without_nans(weights)
    if (
        not (softmax := _made(guarded, "softmax") or weights.made_by("softmax"))
        or softmax.settings["axis"] != weights.ndim - 1
    ):
        return None
    scores = softmax.inputs[0]
    if masking := scores.made_by("add"):
        scores, mask = masking.inputs
    elif masking := scores.made_by("where"):
        condition, *branches = masking.inputs
        if not any(hidden := [(number(each) or 0) < -1e8 for each in branches]):
            return None
        scores, mask = branches[hidden[0]], op.logical_not(condition) if hidden[0] else condition
    if guarded and masking and masking.operator == "where":
        return None  # whether its rows are NaN depends on the number that hides
    if (scaling := scores.made_by("mul", "div")) and (factor := number(scaling.inputs[1])):
        scores, scale = scaling.inputs[0], factor if scaling.operator == "mul" else 1 / factor
    if not (product := scores.made_by("matmul")) or scores.shape != weights.shape:
        return None
    queries, keys = product.inputs
    if queries.shape[:-2] != call.outputs[0].shape[:-2]:
        return None
    keys = op.move_axis(keys, keys.ndim - 1, keys.ndim - 2)
    whole = sequences.guarded_attention if guarded else sequences.attention
    return whole(queries, keys, values, mask, scale=scale, dropout=rate)


def _without_nans(y: Value) -> Value | None:
    """What this is, but for zeros in the place of NaN. PyTorch exports that for a query that sees nothing."""
    if not (choice := y.made_by("where")) or number(choice.inputs[1]) != 0:
        return None
    negation = _made(choice.inputs[0], "logical_not")
    test = negation and _made(negation.inputs[0], "equal")
    return choice.inputs[2] if test and {*test.inputs} == {choice.inputs[2]} else None


def _shared_heads(call: Call) -> Value | None:
    """Keys and values that were repeated for each run of the queries' heads."""
    if call.operator != "attention":
        return None
    sources = []
    for each in call.inputs[1:3]:
        spread = _made(made.inputs[0], "broadcast") if (made := _made(each, "reshape")) else None
        if not spread or spread.inputs[0].shape != (each.shape[0], spread.inputs[0].shape[1], 1, *each.shape[2:]):
            return None
        sources.append(op.reshape(spread.inputs[0], shape=op.with_size(spread.inputs[0].shape, 2)))
    return call.again(call.inputs[0], *sources)


def _without_broadcast(call: Call) -> Value | None:
    """Arithmetic and an attention's mask broadcast by themselves."""
    places = {"attention": [3], **dict.fromkeys(("add", "sub", "mul", "div", "where"), range(len(call.inputs)))}
    inputs = list(call.inputs)
    for place in places.get(call.operator, ()):
        if (made := _made(inputs[place], "broadcast")) and made.inputs[0].ndim == inputs[place].ndim:
            fewer = [*inputs[:place], made.inputs[0], *inputs[place + 1 :]]
            inputs = fewer if call.again(*fewer).shape == call.outputs[0].shape else inputs
    return call.again(*inputs) if inputs != list(call.inputs) else None


def _compact(graph: Graph) -> Graph:
    """Equal constants once, and a large one without the axes along which it only repeats."""
    kept: dict[object, Value] = {}
    given = {}
    for name, whole in graph.constants.items():
        if whole.size <= SMALL:
            continue
        array = whole
        for axis in range(array.ndim):
            first = array.take([0], axis)
            array = first if (array == first).all() else array
        once = kept.setdefault((array.shape, array.dtype, array.tobytes()), constant(array))
        given[name] = op.broadcast(once, shape=whole.shape)
    return rewrite(graph, _without_broadcast, given) if given else graph
