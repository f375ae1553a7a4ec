"""For weights that no longer change."""

from dataclasses import replace

from samestep.graph import evaluating
from samestep.graph import operators as op
from samestep.graph.building import Call, Value, buffer
from samestep.graph.records import FLOAT, Graph, Tensors
from samestep.graph.rewriting import rewrite


def folded_norms(graph: Graph) -> Graph:
    """A batch norm on its running statistics becomes part of the convolution or the linear layer before it."""

    def fold(call: Call) -> Value | None:
        if call.operator != "fixed_batch_norm" or not (layer := call.inputs[0].made_by("conv", "linear")):
            return None
        (y, scale, shift, mean, variance), (x, kernel, bias) = call.inputs, layer.inputs
        last = layer.settings.get("channels_last", True)
        if y.ndim > 2 and last != call.settings["channels_last"]:
            return None
        factor = scale * op.power(variance + call.settings["epsilon"], exponent=-0.5)
        by_filter = factor if last else op.reshape(factor, shape=(factor.size, 1, 1, 1))
        return layer.again(x, kernel * by_filter, shift + (bias - mean if bias else -mean) * factor)

    return rewrite(graph, fold)


def frozen(graph: Graph, weights: Tensors) -> tuple[Graph, Tensors]:
    """With whatever depends on no input computed once, as further weights. They are stored as the graph reads them."""
    fixed, weights = {"", *graph.weights, *graph.constants}, graph.stored(weights)
    for node in graph.nodes:
        if node.operator != "broadcast" and fixed.issuperset(node.inputs):  # a broadcast takes no memory
            fixed.update(node.outputs)

    def store(call: Call) -> tuple[Value, ...] | None:
        ready = all(each.name in fixed and each.dtype == FLOAT for each in call.outputs)
        return tuple(buffer(each.name, each.shape) for each in call.outputs) if ready else None

    result = replace(rewrite(graph, store), arrangements={})
    if computed := tuple(name for name in result.weights if name not in weights):
        arrays = evaluating.predict(rewrite(replace(graph, outputs=computed)), weights)
        weights |= zip(computed, arrays, strict=True)
    return result, result.stored(weights)
