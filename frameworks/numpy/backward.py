"""The backward pass, which is planned once from the graph."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from samestep.graph.evaluating import add_part, unbroadcast
from samestep.graph.records import Array, Graph, Node, Shape
from samestep.graph.rules import Part

from .arrays import Outcome, column_sums

ONE = np.float32(1)
BROADCASTING = ("add", "sub", "mul", "div", "where", "broadcast", "matmul", "attention")

Read = tuple[int, str, Shape | None]
"""An input that needs a gradient: its position, its name, and its shape if the operator may have repeated it."""


class Tape:
    """Stands in for the table in a forward pass, and keeps the functions that lead back to a parameter.

    A forward pass calls the table once for each node, in order, so the plan is a list.
    """

    def __init__(self, graph: Graph, table: object) -> None:
        self._graph = graph
        self._plan = itertools.cycle([(node.outputs, _reads(graph, node)) for node in graph.nodes])
        self._kept: list[tuple[tuple[str, ...], list[Read], Outcome]] = []
        for name in graph.operators:
            setattr(self, name, self._recording(getattr(table, name)))

    def _recording(self, entry: Callable[..., Outcome]) -> Callable[..., Any]:
        def call(*inputs: Any, **settings: Any) -> Any:
            outcome = entry(*inputs, **settings)
            outputs, reads = next(self._plan)
            if reads:
                self._kept.append((outputs, reads, outcome[1:]))
            return outcome[0]

        return call

    def gradients(self) -> dict[str, Any]:
        """The parameters' gradients of the last forward pass. They may share memory, so nothing may change them."""
        found: dict[str, Any] = {self._graph.loss: ONE}
        own: set[str] = set()  # these are no views of others
        while self._kept:
            outputs, reads, backwards = self._kept.pop()
            if found.keys().isdisjoint(outputs):
                continue
            dy = found.pop(outputs[0]) if len(outputs) == 1 else [found.pop(name, None) for name in outputs]
            for position, name, shape in reads:
                if (dx := backwards[position](dy)) is None:
                    continue
                if type(dx) is Part:
                    if name not in own:
                        found[name] = np.array(found[name]) if name in found else self.zeros(name)
                        own.add(name)
                    add_part(found[name], dx)
                    continue
                if shape is not None and dx.shape != shape:
                    dx = _summed(dx, shape)
                found[name] = found[name] + dx if name in found else dx
        return found

    def zeros(self, name: str) -> Array:
        return np.zeros(self._graph.shape(name), np.float32)


def _reads(graph: Graph, node: Node) -> list[Read]:
    if graph.learning.isdisjoint(node.outputs):
        return []
    return [
        (position, name, graph.shape(name) if node.operator in BROADCASTING else None)
        for position, name in enumerate(node.inputs)
        if name in graph.learning
    ]


def _summed(gradient: Array, shape: Shape) -> Array:
    """Over the axes along which a tensor of this shape was repeated."""
    last = tuple(itertools.dropwhile(lambda size: size == 1, shape))
    if last and gradient.shape[-len(last) :] == last:
        return column_sums(gradient.reshape(-1, math.prod(shape))).reshape(shape)
    return unbroadcast(gradient, shape)
