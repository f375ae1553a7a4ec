"""Runs a graph by the plain rules: one walk forward, and one back for the gradients."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from samestep.graph.records import FLOAT, Array, Graph, Shape, Tensors
from samestep.graph.rewriting import lowered
from samestep.graph.rules import RULES, Part

Disturbance = Callable[[Array], Array]
"""Applied to every tensor that depends on a parameter, and to its gradient, to imitate rounding."""


@dataclass(frozen=True)
class Step:
    """What a batch gives, before the optimizer."""

    loss: float
    gradients: Tensors
    statistics: Tensors  # the next running ones


def predict(graph: Graph, tensors: Mapping[str, Array]) -> tuple[Array, ...]:
    """The outputs in float64, from the weights and a batch by name."""
    graph = lowered(graph)
    values = _forward(graph, tensors, None, 0, None)
    return tuple(values[name] for name in graph.outputs)


def step(graph: Graph, tensors: Mapping[str, Array], seed: int = 0, disturb: Disturbance | None = None) -> Step:
    """In float64. The seed is for dropout."""
    graph, tape = lowered(graph), list[Any]()
    values = _forward(graph, tensors, tape, seed, disturb)
    gradients, own = {graph.loss: np.ones(())}, set()
    while tape:
        output, backwards = tape.pop()
        if (dy := gradients.pop(output, None)) is None:
            continue
        dy = disturb(dy) if disturb else dy
        for name, backward in backwards:
            dx, shape = backward(dy), graph.shape(name)
            if not isinstance(dx, Part):
                dx = unbroadcast(dx, shape)
                gradients[name] = gradients[name] + dx if name in gradients else dx
                continue
            if name not in own:  # any other gradient may be a view of one that is still needed
                gradients[name] = np.array(gradients[name]) if name in gradients else np.zeros(shape)
                own.add(name)
            add_part(gradients[name], dx)
    return Step(
        float(values[graph.loss]),
        {name: gradients[name] if name in gradients else np.zeros(graph.shape(name)) for name in graph.parameters},
        {name: values[new] for name, new in graph.updates.items()},
    )


def _forward(
    graph: Graph, tensors: Mapping[str, Array], tape: list[Any] | None, seed: int, disturb: Disturbance | None
) -> Tensors:
    def settled(name: str, array: Array) -> Array:
        dtype = graph.tensors[name].dtype
        array = np.asarray(array, np.float64 if dtype == FLOAT else dtype)
        return disturb(array) if disturb and name in graph.learning else array

    values = {name: settled(name, tensors[name]) for name in (*graph.inputs, *graph.weights)}
    values |= {name: settled(name, array) for name, array in graph.constants.items()}
    random, unread = np.random.default_rng(seed), Counter(graph.readers)
    for node in graph.nodes:
        (output,), drawn = node.outputs, {"random": random} if node.operator == "dropout" else {}
        with np.errstate(all="ignore"):  # a branch that `where` discards may overflow
            y, *backwards = RULES[node.operator](*map(values.get, node.inputs), **node.settings, **drawn)
        values[output] = settled(output, y)
        if tape is not None and output in graph.learning:
            tape.append(
                (output, [each for each in zip(node.inputs, backwards, strict=False) if each[0] in graph.learning])
            )
        unread.subtract(node.inputs)
        for name in node.inputs:
            if not unread[name]:
                values.pop(name, None)
    return values


def unbroadcast(gradient: Array, shape: Shape) -> Array:
    """Summed over the axes along which a tensor of this shape was repeated."""
    extra = gradient.ndim - len(shape)
    axes = tuple(axis for axis, size in enumerate(gradient.shape) if axis < extra or shape[axis - extra] != size)
    return gradient.sum(axes).reshape(shape) if axes else gradient


def add_part(total: Array, part: Part) -> None:
    if all(isinstance(each, slice) for each in part.where):
        total[part.where] += part.values
    else:
        np.add.at(total, part.where, part.values)
