"""Compares a worker's predictions with the reference's."""

from collections.abc import Callable, Sequence

import numpy as np

from samestep.errors import Failed
from samestep.graph import evaluating
from samestep.graph.records import Array, Graph, Tensors
from samestep.verify.reference import norm
from samestep.verify.tolerance import tolerance
from samestep.verify.updates import share
from samestep.worker.files import Examples, whole_batches

EXAMPLES = 4


def output_error(
    graph_for: Callable[[int], Graph], weights: Tensors, examples: Examples, outputs: Sequence[Array], precision: str
) -> float:
    """Verify a few of the examples' predicted `outputs`, from the first to the last, or raise Failed."""
    rows = np.unique(np.linspace(0, examples.count - 1, EXAMPLES).astype(int))
    graph = graph_for(len(rows))
    expected, allowed = (
        evaluating.predict(graph, weights | examples.read(graph, rows)),
        tolerance(graph, precision).output,
    )
    if len(outputs) != len(expected):
        raise Failed(f"the predictor gives {len(outputs)} outputs, not {len(expected)}")
    errors = []
    for name, actual, wanted in zip(graph.outputs, outputs, expected, strict=True):
        if actual.shape != (examples.count, *wanted.shape[1:]):
            raise Failed(f"in predicting, {name} has shape {actual.shape[1:]}, not {wanted.shape[1:]}")
        errors.append(share(norm(actual[rows] - wanted.astype(float)), norm(wanted.astype(float))))
        if errors[-1] > allowed:
            raise Failed(f"in predicting, {name} is off by {errors[-1]:.1e}, where {allowed:.0e} is allowed")
    return max(errors)


def loss_error(graph: Graph, weights: Tensors, examples: Examples, loss: float, precision: str) -> float:
    """The same for a graph whose output is a whole batch's loss, on the first batch."""
    rows = whole_batches(np.arange(examples.count), graph.batch_size)[: graph.batch_size]
    wanted = float(evaluating.predict(graph, weights | examples.read(graph, rows))[0])
    if not (error := abs(loss - wanted) / max(1, abs(wanted))) <= tolerance(graph, precision).output:
        raise Failed(f"in predicting, the loss is {loss:.7g} where it should be {wanted:.7g}")
    return error
