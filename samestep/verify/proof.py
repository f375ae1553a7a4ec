"""Before the timing: a new trainer takes the reference's steps. audit.py checks the same trainer afterwards."""

import math
from dataclasses import dataclass, replace

from samestep.errors import Failed
from samestep.graph.optimizer import State
from samestep.launch.problem import Problem
from samestep.launch.worker import Timed, Worker
from samestep.verify.dropout import check_dropout
from samestep.verify.reference import Reference, first_steps
from samestep.verify.tolerance import Tolerance, has_kinks, tolerance
from samestep.verify.updates import Expected, worst

ATTEMPTS = 3
NEAR_MISS = 0.3  # no flipped near-tie changes an update by more


class Mismatch(Failed):
    """The worker's numbers are too far from the reference's."""

    def __init__(self, reason: str, error: float = math.inf) -> None:
        super().__init__(reason)
        self.near_miss = error < NEAR_MISS


@dataclass(frozen=True)
class Proof:
    reference: Reference
    update_error: float
    worst_tensor: str
    loss_error: float
    tolerance: float
    attempts: int
    unchecked: list[str]
    build_seconds: float
    first_step_seconds: float
    warm: Timed  # the last step that it took


def prove(worker: Worker, problem: Problem) -> Proof:
    """Build the worker's trainer and verify it, or raise Failed. It is left at the model's own weights, to be timed.

    A flipped near-tie belongs to one set of weights, and a fault to all of them. So a model with kinks that
    misses narrowly tries again from other weights.
    """
    reference, graph = Reference(problem, worker.setup.nodes, worker.setup.precision), problem.graph
    order = reference.verifiable(problem.order, 0, problem.batches - 1)
    build_seconds = worker.build(replace(problem, order=order), first_steps(reference, 0).weights)
    if graph.has_dropout:
        worker.use_dropout(False)
    blocks: list[Timed] = []
    for attempt in range(1, ATTEMPTS + 1):
        try:
            (update_error, name), loss_error, unchecked = _first_steps(worker, reference, attempt - 1, blocks)
            break
        except Mismatch as miss:
            if attempt == ATTEMPTS or not (miss.near_miss and has_kinks(graph)):
                raise
    if graph.has_dropout:
        worker.use_dropout(True)
        blocks += check_dropout(worker, reference, first_steps(reference, attempt - 1), unchecked)
    own = problem.own_weights()
    worker.load(State.initial({name: own[name] for name in graph.weights}, graph.parameters, problem.optimizer))
    evidence = update_error, name, loss_error, tolerance(graph, worker.setup.precision).update, attempt, unchecked
    return Proof(reference, *evidence, build_seconds, blocks[0].seconds, blocks[-1])


def _first_steps(
    worker: Worker, reference: Reference, seed: int, blocks: list[Timed]
) -> tuple[tuple[float, str], float, list[str]]:
    """A step on the first batch, and one on the last with the moments of that. Both start from the same weights,
    so that no error grows."""
    problem, truth = reference.problem, first_steps(reference, seed)
    allowed = tolerance(problem.graph, reference.precision)
    before = State.initial(truth.weights, problem.graph.parameters, problem.optimizer)
    update_error, loss_error = (0.0, ""), 0.0
    for number, batch in enumerate([0, problem.batches - 1]):
        if seed or number:
            worker.load(before)
        blocks.append(worker.train(batch, 1))
        after, occurrences = (
            worker.state(),
            reference.occurrences(truth.weights, reference.shares(problem.order, batch)),
        )
        expected = Expected(truth.steps[batch], problem.optimizer, allowed.update, truth.noise, occurrences)
        errors, when = expected.errors(before, after), f"in step {number + 1}"
        blurred = replace(allowed, loss=allowed.loss + expected.loss_blur)
        loss_error = max(loss_error, judge(when, errors, blocks[-1].loss, expected.step.loss, blurred))
        update_error = max(update_error, *((error, name) for name, error in errors.items()))
        before = replace(after, weights=truth.weights)
        del after  # or three states are held at once
    return update_error, loss_error, expected.unchecked(truth.weights)


def judge(when: str, errors: dict[str, float], loss: float, wanted: float, allowed: Tolerance) -> float:
    """Raise Mismatch, or return the loss's error."""
    if (error := max(errors.values(), default=0)) > allowed.update:
        raise Mismatch(f"{when}, {worst(errors, allowed.update)}", error)
    if not (error := abs(loss - wanted) / max(1, abs(wanted))) <= allowed.loss:
        raise Mismatch(f"{when}, the loss is {loss:.7g} where it should be {wanted:.7g}", error)
    return error
