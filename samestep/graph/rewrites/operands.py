"""Operands in the shapes that some frameworks' own calls take."""

from samestep.graph import operators as op
from samestep.graph.building import Call, Value
from samestep.graph.records import Graph
from samestep.graph.rewriting import rewrite


def transposed_kernels(graph: Graph) -> Graph:
    """Linear layers keep their kernels as (out, in). This comes after any change of the images' layout."""

    def turn(call: Call) -> Value | None:
        if call.operator != "linear":
            return None
        x, kernel, bias = call.inputs
        return op.transposed_linear(x, op.transpose(kernel, axes=(1, 0)), bias)

    return rewrite(graph, turn)


def indices_with_axes(graph: Graph) -> Graph:
    """For a framework that can't tell a single index, which drops an axis, from a vector of one, which keeps it."""

    def widen(call: Call) -> Value | None:
        if call.operator != "gather" or call.inputs[1].ndim:
            return None
        x, index = call.inputs
        return op.reshape(call.again(x, op.reshape(index, shape=(1,))), shape=call.outputs[0].shape)

    return rewrite(graph, widen)
