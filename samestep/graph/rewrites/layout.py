"""Every image in one layout. Each operator on images gets a transpose on either side, and most of those cancel."""

from functools import partial
from typing import Any

import numpy as np

from samestep.graph import operators as op
from samestep.graph.building import Call, Value
from samestep.graph.records import Graph, Shape
from samestep.graph.rewriting import rewrite


def channels_first(graph: Graph) -> Graph:
    return rewrite(graph, partial(_turn, False))


def channels_last(graph: Graph) -> Graph:
    return rewrite(graph, partial(_turn, True))


def pooled_conv_last(graph: Graph) -> Graph:
    """After `pooled_conv`, among channels-first images: products of patches and a kernel leave the channels last.

    They stay there through the activations and the linear layer that follow.
    """

    def turn(call: Call) -> Any:
        follows = call.operator == "linear" or (call.operator in op.ELEMENTWISE and len(call.inputs) == 1)
        return _turn(True, call) if follows or call.operator == "pooled_conv" else None

    return rewrite(graph, turn)


def _turn(last: bool, call: Call) -> Any:
    there, back = (op.TO_LAST, op.TO_FIRST) if last else (op.TO_FIRST, op.TO_LAST)
    if call.settings.get("channels_last", last) == last:
        return before_transpose(call, there, back) or _reordered_kernel(call, back)
    x, *weights = call.inputs
    if x.ndim == 2:  # batch norm on vectors
        return call.again(channels_last=last)
    if weights and weights[0].ndim == 4:
        weights[0] = op.transpose(weights[0], axes=op.KERNEL_TO_LAST if last else op.KERNEL_TO_FIRST)
    return _turned_back(call.again(op.transpose(x, axes=there), *weights, channels_last=last), back)


def _turned_back(result: Any, back: Shape) -> Any:
    if isinstance(result, tuple):
        return tuple(_turned_back(each, back) for each in result)
    return op.transpose(result, axes=back) if result.ndim == 4 else result


def is_turned(x: Value | None, back: Shape) -> bool:
    return bool(x and (made := x.made_by("transpose", shared=True)) and made.settings["axes"] == back)


def before_transpose(call: Call, there: Shape, back: Shape) -> Any:
    """An operator that can work in either layout moves in front of its input's transpose."""
    if not any(is_turned(each, back) for each in call.inputs) or call.outputs[0].ndim > 4:
        return None
    settings, changes = call.settings, dict[str, Any]()
    if call.operator in ("concat", "narrow", "split", "flip"):
        changes["axis"] = back[settings["axis"]]
    elif call.operator == "pad":
        changes["pads"] = [settings["pads"][axis] for axis in there]
    elif call.operator.startswith("reduce_") and (settings["keepdims"] or _keeps_order(settings["axes"], back)):
        changes["axes"] = sorted(back[axis] for axis in settings["axes"])
    elif call.operator not in op.ELEMENTWISE:
        return None
    inputs = [
        op.transpose(op.reshape(each, shape=(1,) * (4 - each.ndim) + each.shape), axes=there) if each.ndim else each
        for each in call.inputs
    ]
    return _turned_back(call.again(*inputs, **changes), back)


def _keeps_order(reduced: Shape, back: Shape) -> bool:
    left = [back[axis] for axis in range(4) if axis not in reduced]
    return left == sorted(left)


def _reordered_kernel(call: Call, back: Shape) -> Value | None:
    """A linear layer on flattened images reorders its kernel's rows, once, instead of every image."""
    if call.operator != "linear":
        return None
    x, kernel, bias = call.inputs
    between = []
    while made := x.made_by("dropout", "relu", "tanh", "sigmoid", "gelu", "silu"):
        between.append(made)
        x = made.inputs[0]
    if not (flatten := x.made_by("reshape")) or not is_turned(turned := flatten.inputs[0], back):
        return None
    if x.shape != (turned.shape[0], kernel.shape[0]):
        return None
    x = flatten.again(turned.call.inputs[0])
    for made in reversed(between):
        x = made.again(x)
    rows = op.reshape(kernel, shape=(*turned.shape[1:], kernel.shape[1]))
    rows = op.transpose(rows, axes=[*np.argsort(back[1:]), 3])
    return op.linear(x, op.reshape(rows, shape=kernel.shape), bias)
