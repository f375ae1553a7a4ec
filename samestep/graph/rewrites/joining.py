"""One wide product runs nearer the processor's peak than several narrow ones, and is one call."""

from collections import defaultdict

from samestep.graph import operators as op
from samestep.graph.building import Call, Value
from samestep.graph.records import Graph, Node
from samestep.graph.rewrites.storing import stored_as_read
from samestep.graph.rewriting import leaves, rewrite


def joined_products(graph: Graph) -> Graph:
    """Linear layers on the same input, such as attention's queries, keys and values, become one that is split."""
    given, graph = graph, stored_as_read(graph)  # so that a kernel which was read through a transpose is a weight
    weights, groups = leaves(graph), defaultdict[tuple[str, bool], list[Node]](list)
    for node in graph.nodes:
        if node.operator == "linear" and {*node.inputs[1:]} <= {"", *graph.weights}:
            groups[node.inputs[0], bool(node.inputs[2])].append(node)
    firsts = {group[0].outputs[0]: group for group in groups.values() if len(group) > 1}
    parts: dict[str, Value] = {}

    def join(call: Call) -> Value | None:
        if group := firsts.get(call.outputs[0].name):
            kernels, biases = (
                [weights[node.inputs[place]] for node in group if node.inputs[place]] for place in (1, 2)
            )
            y = op.linear(call.inputs[0], op.concat(*kernels, axis=1), op.concat(*biases, axis=0) if biases else None)
            pieces = op.split(y, axis=y.ndim - 1, sizes=[each.shape[1] for each in kernels])
            parts.update(zip((node.outputs[0] for node in group), pieces, strict=True))
        return parts.get(call.outputs[0].name)

    return rewrite(graph, join, weights) if firsts else given
