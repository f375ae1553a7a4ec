"""Less work around slices. Many models read one token of their last layer, and compute all of them."""

import math
import operator
from collections import defaultdict
from functools import cache as remembered

from samestep.graph import operators as op
from samestep.graph.building import Call, Value
from samestep.graph.records import Graph, Node, Shape
from samestep.graph.rewriting import rewrite

BY_ROW = ("linear", "layer_norm", "rms_norm")


def early_slices(graph: Graph) -> Graph:
    """A slice moves in front of every operator whose other results nothing reads.

    Where two paths ask for the same slice, as around a residual block, it goes on from there in the next pass.
    """
    while (moved := _once(graph)).nodes != graph.nodes:
        graph = moved
    return graph


def _once(graph: Graph) -> Graph:
    @remembered
    def sliced(x: Value, axis: int, start: int, stop: int) -> Value:
        def part(each: Value, own_axis: int = axis) -> Value:
            """Of an input that may broadcast."""
            return sliced(each, own_axis, start, stop) if own_axis >= 0 and each.shape[own_axis] > 1 else each

        plain = op.narrow(x, axis=axis, start=start, stop=stop)
        if plain is x or not (call := x.call) or x.readers > 1:
            return plain
        first, settings, size = call.inputs[0], call.settings, x.shape[axis]
        if call.operator in op.ELEMENTWISE:
            return call.again(*(part(each, axis - x.ndim + each.ndim) for each in call.inputs))
        if call.operator in BY_ROW and axis < x.ndim - 1:
            return call.again(part(first))
        if call.operator == "transpose":
            return call.again(part(first, settings["axes"][axis]))
        if call.operator == "reshape" and (same := _same_axis(x, axis, first)) is not None:
            return call.again(part(first, same), shape=plain.shape)
        if call.operator == "concat" and settings["axis"] != axis:
            return call.again(*map(part, call.inputs))
        if call.operator == "flip" and settings["axis"] == axis:
            return call.again(sliced(first, axis, size - stop, size - start))
        if call.operator == "attention" and axis == 2 and not settings["causal"]:
            _, keys, values, mask = call.inputs
            return call.again(part(first), keys, values, mask and part(mask))
        only_tokens = x is call.outputs[0] and not any(each.readers for each in call.outputs[1:])
        if call.operator in ("lstm", "gru") and only_tokens and axis == 1 and stop < size:
            return op.narrow(call.again(sliced(first, 1, 0, stop))[0], axis=1, start=start, stop=stop)
        return plain

    def move(call: Call) -> Value | None:
        if call.operator != "narrow" or call.settings["step"] != 1:
            return None
        return sliced(call.inputs[0], *(call.settings[name] for name in ("axis", "start", "stop")))

    return rewrite(graph, move)


def _same_axis(y: Value, axis: int, x: Value) -> int | None:
    """The axis of `x` that a reshape has left whole as this one of `y`."""
    wanted = math.prod(y.shape[:axis]), y.shape[axis]
    return next((each for each in range(x.ndim) if (math.prod(x.shape[:each]), x.shape[each]) == wanted), None)


def joined_slices(graph: Graph) -> Graph:
    """Slices that tile an axis become one split, whose gradient is a join instead of a sum of padded tensors."""
    slices = defaultdict[tuple[str, int], list[Node]](list)
    places: dict[str, tuple[Shape, int]] = {}  # for a slice, the sizes of its split and its own place among them
    for node in graph.nodes:
        if node.operator == "narrow" and node.settings["step"] == 1 and node.inputs[0] in graph.learning:
            slices[node.inputs[0], node.settings["axis"]].append(node)
    for (name, axis), nodes in slices.items():
        starts, stops = zip(*sorted({(each.settings["start"], each.settings["stop"]) for each in nodes}), strict=True)
        if (*starts, graph.shape(name)[axis]) == (0, *stops):
            sizes = tuple(map(operator.sub, stops, starts))
            places |= {each.outputs[0]: (sizes, starts.index(each.settings["start"])) for each in nodes}
    split = remembered(op.split)

    def join(call: Call) -> Value | None:
        sizes, place = places.get(call.outputs[0].name, ((), 0))
        return split(call.inputs[0], axis=call.settings["axis"], sizes=sizes)[place] if sizes else None

    return rewrite(graph, join)
