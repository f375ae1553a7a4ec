"""Compares each tensor's update with the reference's. docs/method.md gives the formula and its reasons."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from samestep.errors import Failed
from samestep.verify.tolerance import tolerance
from samestep.worker.contract import ADAM_EPSILON, STATISTICS, Array, Job, Layer, Weights, walk

MODEL_FLOOR = 1e-2  # a layer's size counts as at least this share of the largest layer's
NOTHING = 1e-8  # of the layer's update: only float64's own rounding


@dataclass(frozen=True)
class Expected:
    """Where `steps` steps from `initial` lead."""

    initial: Weights
    final: Weights
    steps: int
    occurrences: Array  # of each token in those steps
    gradients: Sequence[Weights] = ()  # for Adam: of each step


@dataclass(frozen=True)
class _Tensor:
    initial: Array
    final: Array
    actual: Array
    roundings: Array | int
    rows: Array | slice

    @property
    def update(self) -> float:
        return _norm(self.final - self.initial)


def update_errors(job: Job, expected: Expected, actual: Weights) -> dict[str, float]:
    """Each tensor's error, as a share of the reference's update."""
    layers = {
        layer.name: {role: _tensor(layer, role, expected, actual) for role in layer.weights}
        for layer in walk(job.layers)
        if layer.weights
    }
    updates = {name: {role: tensor.update for role, tensor in roles.items()} for name, roles in layers.items()}
    learnt = {
        name: math.hypot(*(size for role, size in sizes.items() if role not in STATISTICS))
        for name, sizes in updates.items()
    }
    learnt = _unless_undone(job, learnt)
    noises = _gradient_noises(job, expected.gradients)
    momenta = {layer.name: layer.momentum for layer in walk(job.layers)}
    errors = {}
    for name, roles in layers.items():
        floor = tolerance(job).layer_floor * max(learnt[name], MODEL_FLOOR * max(learnt.values()), 1e-30)
        for role, tensor in roles.items():
            size = np.maximum(np.abs(tensor.initial), np.abs(tensor.final).astype(np.float32))
            excess = np.abs(tensor.actual - tensor.final) - tensor.roundings * np.spacing(size)
            if expected.gradients and role not in STATISTICS:
                gradients = [each[name][role][tensor.rows] for each in expected.gradients]
                excess -= job.optimizer.learning_rate * _adam_doubt(gradients, noises[name], role == "table")
            elif expected.gradients and role == "mean":
                # The bias before it has no true gradient, so Adam moves it by chance, and this mean follows.
                excess -= job.optimizer.learning_rate * expected.steps * (1 - momenta[name] ** (expected.steps - 1))
            # A bias that feeds batch norm has a true update of zero, so it is measured against its layer's.
            update = updates[name][role] if updates[name][role] > NOTHING * learnt[name] else learnt[name]
            errors[f"{name}.{role}"] = _norm(np.maximum(excess, 0)) / max(update, floor)
    return errors


def _tensor(layer: Layer, role: str, expected: Expected, weights: Weights) -> _Tensor:
    name = f"{layer.name}.{role}"
    initial, final = expected.initial[layer.name][role], expected.final[layer.name][role]
    actual = weights.get(layer.name, {}).get(role)
    if actual is None:
        raise Failed(f"the adapter didn't return {name}")
    if actual.shape != initial.shape:
        raise Failed(f"the adapter returned {name} in shape {actual.shape}, not {initial.shape}")
    if not np.isfinite(actual).all():
        raise Failed(f"{name} holds NaN or infinity, which the reference doesn't")
    if layer.kind != "embedding":
        return _Tensor(initial, final, actual, expected.steps, slice(None))
    rows = expected.occurrences > 0
    if strays := np.count_nonzero((actual != initial).any(1) & ~rows):
        raise Failed(f"{name} changed in {strays:,} rows that no batch touched")
    # Some frameworks add a token's gradients to the row one by one, rounding each time.
    roundings = np.maximum(expected.steps, np.sqrt(expected.occurrences[rows]))[:, None]
    return _Tensor(initial[rows], final[rows], actual[rows], roundings, rows)


def _gradient_noises(job: Job, gradients: Sequence[Weights]) -> dict[str, float]:
    """For each layer, how far rounding may move one element of its gradient."""
    typical = {}
    for name, roles in (gradients[0] if gradients else {}).items():
        learnt = [tensor for role, tensor in roles.items() if role not in STATISTICS]
        typical[name] = math.hypot(*map(_norm, learnt)) / math.sqrt(max(1, sum(map(np.count_nonzero, learnt))))
    floor = MODEL_FLOOR * max(typical.values(), default=0)
    return {name: tolerance(job).update / 10 * max(size, floor) for name, size in _unless_undone(job, typical).items()}


def _unless_undone(job: Job, sizes: dict[str, float]) -> dict[str, float]:
    """A batch norm that the next one undoes has only rounding noise of that one's size for a gradient."""
    sizes, learners = dict(sizes), [layer for layer in walk(job.layers) if layer.name in sizes]
    for later, earlier in itertools.pairwise(reversed(learners)):
        if later.kind == earlier.kind == "batch_norm":
            sizes[earlier.name] = max(sizes[earlier.name], sizes[later.name])
    return sizes


def _adam_doubt(gradients: list[Array], noise: float, exact_zeros: bool) -> Array:
    """How many steps' worth each element may be off.

    Adam divides a gradient by its own size, so where that is no larger than its rounding error, even the
    step's direction is chance.
    """
    doubt, squares = np.zeros((2, *gradients[0].shape))
    for step, gradient in enumerate(gradients, start=1):
        squares += gradient * gradient
        share = np.minimum(noise / (np.sqrt(squares / step) + ADAM_EPSILON), 2)
        doubt += share * (squares > 0) if exact_zeros else share
    return doubt


def _norm(values: Array) -> float:
    """Without the BLAS, whose threads would go on spinning beside the worker."""
    return math.sqrt(np.square(values).sum())
