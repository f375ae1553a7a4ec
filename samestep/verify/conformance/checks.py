"""Each check takes a started worker and a problem, and raises Failed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache as remembered
from pathlib import Path

import numpy as np

from samestep.errors import Failed
from samestep.launch.problem import Problem
from samestep.launch.worker import Worker
from samestep.measure.case import Workload
from samestep.run.workloads import choose_workloads
from samestep.verify.predictions import prediction_error
from samestep.verify.proof import prove
from samestep.verify.reference import reference
from samestep.verify.tolerance import tolerance
from samestep.verify.updates import Expected, update_errors
from samestep.verify.weights import verification_weights
from samestep.worker.contract import Weights
from samestep.worker.files import save_weights

MODELS = Path(__file__).with_name("models")


def steps_and_predictions(worker: Worker, problem: Problem) -> None:
    prove(worker, problem)
    prediction_error(worker, problem, reference(problem, 0).weights_file)


def block_equals_single_steps(worker: Worker, problem: Problem) -> None:
    """A long block may run another compiled program than the three verified steps did."""
    batches, start = range(1, problem.steps_per_epoch), reference(problem, 0)
    worker.build(problem, start.weights_file)
    loss = np.mean([worker.train(batch, 1).loss for batch in batches])
    singly: Weights = worker.weights()
    worker.build(problem, start.weights_file)
    block = worker.train(batches.start, len(batches))
    first = start.stages[0].expected
    expected = Expected(first.initial, singly, len(batches), np.ones_like(first.occurrences))
    error, name = max((error, name) for name, error in update_errors(worker.job, expected, worker.weights()).items())
    allowed = tolerance(worker.job)
    if error > allowed.update or not abs(block.loss - loss) <= allowed.loss:
        raise Failed(
            f"a block of {len(batches)} steps differs from single steps: {name} by {error:.1e}, "
            f"the loss by {abs(block.loss - loss):.1e}"
        )


def own_dropout(worker: Worker, problem: Problem) -> None:
    """Without given masks, each step must drop a fresh share of the inputs and scale up the rest."""
    dropout, classifier = problem.job.layers
    before = verification_weights(problem.job)
    save_weights(worker.scratch / "start.npz", before)
    worker.build(problem, worker.scratch / "start.npz")
    masks = []
    for batch, example in enumerate(problem.examples.read(0, 2)):
        worker.train(batch, 1)
        after = worker.weights()
        kernel, bias = (after[classifier.name][role] - before[classifier.name][role] for role in ("kernel", "bias"))
        masks.append(kernel[:, 0] / (bias * example))  # at a batch of one, that is what the inputs were multiplied by
        before = after
    kept = np.array(masks) != 0
    if abs(kept.mean() - (1 - dropout.rate)) > 0.05:  # seven standard deviations
        raise Failed(f"dropout at rate {dropout.rate} dropped {1 - kept.mean():.2f} of its inputs")
    if abs(np.median(np.array(masks)[kept]) * (1 - dropout.rate) - 1) > 0.02:
        raise Failed("dropout doesn't divide what it keeps by 1 - rate")
    if (kept[0] == kept[1]).all():
        raise Failed("dropout used the same mask in two steps")


@dataclass(frozen=True)
class Check:
    model: str
    run: Callable[[Worker, Problem], None]

    @property
    def name(self) -> str:
        return f"{self.model}-{self.run.__name__}"

    @property
    def workload(self) -> Workload:
        return workload(self.model)


@remembered
def workload(model: str) -> Workload:
    return choose_workloads({"model": MODELS / f"{model}.toml"})[0]


CHECKS = (
    *(Check(file.stem, steps_and_predictions) for file in sorted(MODELS.glob("*.toml")) if file.stem != "dropout"),
    Check("convolutions", block_equals_single_steps),
    Check("recurrent", block_equals_single_steps),
    Check("dropout", own_dropout),
)
