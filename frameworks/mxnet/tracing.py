"""A program as symbols. These carry no shapes, so each is given those of the graph's tensor that it stands for."""

from collections.abc import Callable
from typing import Any

import numpy as np
from mxnet import sym

from samestep.graph.records import INT, Graph, Tensor
from samestep.graph.source import Program

from .operators import Operators


class Shaped(sym.Symbol):
    def __init__(self, symbol: sym.Symbol, like: Tensor) -> None:
        super().__init__(symbol.handle)
        self.owner, self.shape = symbol, like.shape or (1,)
        self.ndim, self.dtype = len(self.shape), np.int32 if like.dtype == INT else np.float32

    def __del__(self) -> None:
        """The owner frees the handle."""


class Tracer:
    """Stands in for the table. A program calls that once for each node, in their order."""

    def __init__(self, table: Operators, graph: Graph) -> None:
        self.table, self.tensors, self.nodes = table, graph.tensors, iter(graph.nodes)

    def __getattr__(self, operator: str) -> Callable[..., Any]:
        def call(*inputs: Any, **settings: Any) -> Any:
            result = getattr(self.table, operator)(*inputs, **settings)
            outputs = [self.tensors[name] for name in next(self.nodes).outputs]
            return tuple(map(Shaped, result, outputs)) if isinstance(result, tuple) else Shaped(result, *outputs)

        return call


def traced(program: Program, table: Operators) -> Any:
    """What the program returns, from variables that have the graph's names."""
    graph = program.graph
    leaves = (*graph.inputs, *graph.weights, *program.constants)
    variables = {name: Shaped(sym.var(name), graph.tensors[name]) for name in leaves}
    return program.forward(Tracer(table, graph), variables, *(variables[name] for name in graph.inputs))
