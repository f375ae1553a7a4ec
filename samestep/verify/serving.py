"""What a served model must answer: the graph's plain rules in float64, on the inputs of the very calls."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from samestep.errors import Failed
from samestep.graph import evaluating
from samestep.graph.cost import forward_flops
from samestep.graph.records import Array, Graph, Tensors
from samestep.graph.rewriting import without_dropout
from samestep.launch.problem import Problem
from samestep.launch.worker import Answered
from samestep.verify.reference import norm
from samestep.verify.tolerance import tolerance
from samestep.verify.updates import share
from samestep.verify.weights import verification_weights

EXAMPLES = 4
MAX_FLOPS = 2e9  # past this for one call, so many EXAMPLES of it are verified
FAINTEST = 1e-15  # a smaller output has passed through numbers too small for float32
ALIKE = 1e-2  # outputs that differ by less from example to example don't show whether the inputs were read


@dataclass(frozen=True, eq=False)
class Judge:
    """Of the calls of a predictor that has these weights."""

    graph_for: Callable[[int], Graph]
    weights: Tensors
    usual: Sequence[Array]  # the outputs for the first EXAMPLES

    @property
    def is_telling(self) -> bool:
        """Untrained weights can fail this: in predicting, nothing keeps their activations at a size of 1."""
        first = self.usual[0].astype(float)
        spread = _size(first - first.mean(0)) if first.shape[:1] == (EXAMPLES,) else math.inf
        return FAINTEST < _size(first) < 1 / FAINTEST and spread > ALIKE * _size(first)

    def error(self, calls: Sequence[Answered], precision: str, when: str) -> float:
        """The worst output's, as a share of its size. Raises Failed."""
        errors = [0.0]
        for call in calls:
            graph = self.graph_for(len(next(iter(call.inputs.values()))))
            expected, allowed = (
                evaluating.predict(graph, self.weights | call.inputs),
                tolerance(graph, precision).output,
            )
            for number, (actual, wanted, usual) in enumerate(zip(call.outputs, expected, self.usual, strict=True), 1):
                # One example's only number may happen to be near zero.
                errors.append(share(_size(actual - wanted.astype(float)), max(_size(wanted), _size(usual))))
                if errors[-1] > allowed:
                    which = f"output {number}" if len(expected) > 1 else "the output"
                    raise Failed(f"{when}, {which} is off by {errors[-1]:.1e}, where {allowed:.0e} is allowed")
        return max(errors)


@dataclass(frozen=True, eq=False)
class Judges:
    """The same for every framework that serves a problem."""

    problem: Problem
    graph_for: Callable[[int], Graph]  # for predicting

    @cached_property
    def own(self) -> Judge:
        return self._judge(self.problem.own_weights())

    @cached_property
    def derived(self) -> Judge:
        """With the verification weights, under which every layer shows in the output."""
        graph = without_dropout(self.problem.graph_for(EXAMPLES))
        return self._judge(verification_weights(graph, self.problem.own_weights(), [self._first(graph)], 0))

    @cached_property
    def rows(self) -> list[int] | None:
        """Those of a call that are verified, unless all are."""
        size, graph = self.problem.batch_size, self.graph_for(self.problem.batch_size)
        by_example = all(graph.shape(name)[:1] == (size,) for name in graph.outputs)
        some = by_example and size > EXAMPLES and forward_flops(graph) > MAX_FLOPS
        return np.linspace(0, size - 1, EXAMPLES).astype(int).tolist() if some else None

    def _judge(self, weights: Tensors) -> Judge:
        graph = self.graph_for(EXAMPLES)
        return Judge(self.graph_for, weights, evaluating.predict(graph, weights | self._first(graph)))

    def _first(self, graph: Graph) -> Tensors:
        return self.problem.examples.read(graph, np.arange(EXAMPLES) % self.problem.examples.count)


def _size(array: Array) -> float:
    return norm(np.asarray(array, float)) / math.sqrt(np.size(array))
