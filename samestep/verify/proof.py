"""Takes a worker through the reference's steps."""

from dataclasses import dataclass

from samestep.errors import Failed
from samestep.launch.problem import Problem
from samestep.launch.worker import Timed
from samestep.launch.worker import Worker
from samestep.verify.reference import Reference, on_nodes, reference
from samestep.verify.tolerance import has_kinks, tolerance
from samestep.verify.updates import update_errors

ATTEMPTS = 3


class Mismatch(Failed):
    """The worker's numbers are too far from the reference's."""


@dataclass(frozen=True)
class Proof:
    update_error: float
    worst_tensor: str
    loss_error: float
    tolerance: float
    attempts: int
    build_seconds: float
    blocks: list[Timed]


def prove(worker: Worker, problem: Problem) -> Proof:
    """Build the worker's trainer and verify it, or raise Failed. The trainer is left ready to be timed.

    A flipped near-tie belongs to one set of weights, and a fault to all of them. So a model with kinks that
    misses tries again from other weights.
    """
    attempts = ATTEMPTS if has_kinks(problem.job) else 1
    for attempt in range(1, attempts):
        try:
            return _attempt(worker, problem, attempt)
        except Mismatch:
            continue
    return _attempt(worker, problem, attempts)


def _attempt(worker: Worker, problem: Problem, attempt: int) -> Proof:
    truth: Reference = reference(on_nodes(problem, worker.setup.nodes), attempt - 1)
    build_seconds = worker.build(problem, truth.weights_file, truth.head)
    allowed = tolerance(worker.job)  # of the job that it has just taken
    blocks: list[Timed] = []
    worst, loss_error = (0.0, ""), 0.0
    for stage in truth.stages:
        timed = [worker.train(*block) for block in stage.blocks]
        errors = update_errors(worker.job, stage.expected, worker.weights())
        worst = max(worst, *((error, name) for name, error in errors.items()))
        if worst[0] > allowed.update:
            wrong = sorted((name for name in errors if errors[name] > allowed.update), key=lambda name: -errors[name])
            others = f"; so do {', '.join(wrong[1:4])}{' and more' if wrong[4:] else ''}" if wrong[1:] else ""
            raise Mismatch(
                f"after {stage.expected.steps} steps the update of {worst[1]} differs from the reference's by "
                f"{worst[0]:.1e}, where {allowed.update:.0e} is allowed{others}"
            )
        for block, loss in zip(timed, stage.losses, strict=True):
            error = abs(block.loss - loss) / max(1, loss)
            if not error <= allowed.loss:
                raise Mismatch(f"the loss is {block.loss:.7g} where the reference's is {loss:.7g}")
            loss_error = max(loss_error, error)
        blocks += timed
    return Proof(*worst, loss_error, allowed.update, attempt, build_seconds, blocks)
