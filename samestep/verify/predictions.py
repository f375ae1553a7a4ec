"""Compares a worker's inference with the reference's."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from samestep.errors import Failed
from samestep.launch.problem import Problem
from samestep.launch.worker import Worker
from samestep.launch.local import reference_worker
from samestep.verify.tolerance import tolerance
from samestep.worker.contract import Array

EXAMPLES = 4


def prediction_error(worker: Worker, problem: Problem, weights: Path) -> float:
    """Build the worker's predictor and verify it at the problem's batch size, or raise Failed."""
    worker.build_predictor(problem.job, weights)
    first = replace(problem.examples, count=min(EXAMPLES, problem.examples.count))
    return output_error(worker, problem, weights, worker.predict(first).outputs)


def output_error(worker: Worker, problem: Problem, weights: Path, outputs: Array) -> float:
    """Verify the first of the `outputs` that the worker predicted for the problem's examples, or raise Failed."""
    expected = _expected(problem, weights, weights.stat().st_mtime_ns)
    actual = outputs[: len(expected)]
    name, allowed = worker.setup.layers[-1].name, tolerance(worker.job).output
    if actual.shape != expected.shape:
        raise Failed(f"in inference {name} gives shape {actual.shape[1:]}, not {expected.shape[1:]}")
    error = float(np.sqrt(np.square(actual - expected).sum() / np.square(expected).sum()))
    if not error <= allowed:
        raise Failed(f"in inference {name} differs from the reference by {error:.1e}, where {allowed:.0e} is allowed")
    return error


@lru_cache(maxsize=16)
def _expected(problem: Problem, weights: Path, modified: int) -> Array:
    count = min(EXAMPLES, problem.examples.count)
    job = replace(problem.job, batch_size=count)
    with reference_worker(job) as worker:
        worker.build_predictor(job, weights)
        return worker.predict(replace(problem.examples, count=count)).outputs
