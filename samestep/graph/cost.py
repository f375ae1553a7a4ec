"""How large a model is, and how much arithmetic its matrix products take in their plain form."""

import math
from collections.abc import Iterator
from functools import lru_cache

from samestep.graph.records import Graph
from samestep.graph.rewriting import lowered


def parameters(graph: Graph) -> int:
    return sum(math.prod(graph.shape(name)) for name in graph.parameters)


def input_bytes(graph: Graph) -> int:
    """Of a batch."""
    return sum(4 * math.prod(graph.shape(name)) for name in graph.inputs)


def forward_flops(graph: Graph) -> int:
    """For a batch."""
    return sum(flops for flops, _ in _products(graph))


@lru_cache(maxsize=64)
def training_flops(graph: Graph) -> int:
    """Each product once forward, and once more for each of its factors that needs a gradient."""
    return sum(flops * (1 + gradients) for flops, gradients in _products(graph))


def _products(graph: Graph) -> Iterator[tuple[int, int]]:
    # Written out, these two would count products by zero.
    graph = lowered(graph, lambda call: call.operator in ("conv_transpose", "resize"))
    for node in graph.nodes:
        if node.operator in ("matmul", "conv", "conv_transpose"):
            x, kernel, y = map(graph.shape, (*node.inputs[:2], *node.outputs))
            filters = kernel[-1 if node.settings.get("channels_last") else 0]
            terms = x[-1] if node.operator == "matmul" else math.prod(kernel) // filters
            sums = math.prod(x if node.operator == "conv_transpose" else y)
            yield 2 * terms * sums, sum(name in graph.learning for name in node.inputs[:2])
