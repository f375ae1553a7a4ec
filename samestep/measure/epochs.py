"""Every step of every epoch, each epoch in an order of its own that is the same in every framework."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from samestep.graph.records import Array
from samestep.launch.launchers import Announce
from samestep.launch.problem import Problem
from samestep.launch.worker import Timed
from samestep.measure.sampling import Walk
from samestep.verify.audit import Audit
from samestep.verify.proof import Proof
from samestep.worker.files import whole_batches

MOST_SINGLE_EPOCHS, PASSES = 100, 40  # more epochs than that, of small data, are taken several at a time
PASS_BYTES = 2**28
BLOCK_SECONDS = 2.0  # long enough to dwarf any cost per call, and short enough to audit
AUDITS = 6  # of passes before the last


@dataclass(frozen=True)
class Schedule:
    """A trainer holds the batches of one pass: an epoch, or on small data several."""

    problem: Problem  # with the order of one epoch
    epochs: int
    seed: int

    @property
    def together(self) -> int:
        graph = self.problem.graph
        epoch_bytes = self.problem.batches * sum(4 * math.prod(graph.shape(name)) for name in graph.inputs)
        most = max(1, PASS_BYTES // epoch_bytes) if self.epochs > MOST_SINGLE_EPOCHS else 1
        return min(most, math.ceil(self.epochs / PASSES))

    @property
    def ends(self) -> list[int]:
        """The epochs that are done after each pass."""
        return [*range(self.together, self.epochs, self.together), self.epochs]

    def order(self, done: int) -> Array:
        """For the pass after so many epochs. Examples from an epoch's start fill its last batch."""
        shuffles = (np.random.default_rng([self.seed, done + each]) for each in range(self.together))
        count, size = self.problem.examples.count, self.problem.batch_size
        return np.concatenate([whole_batches(each.permutation(count), size) for each in shuffles])

    @property
    def first_pass(self) -> Problem:
        return replace(self.problem, order=self.order(0))


@dataclass(frozen=True)
class Pass:
    epochs: int  # done so far
    timed: Timed
    feeding_seconds: float


def passes(walk: Walk, proof: Proof, schedule: Schedule, announce: Announce) -> Iterator[Pass]:
    """Train from the model's own weights, auditing on the way. Between passes the worker has the training's state."""
    worker = walk.worker
    audit, start, ends = Audit(worker, proof), worker.state(), schedule.ends
    single, steps = walk.block_length(proof.warm, BLOCK_SECONDS)  # which also warms up
    worker.load(start)
    every = 2 * math.ceil(len(ends) / AUDITS / 2) + 1 if len(ends) > AUDITS else 1  # odd and even ones
    for number, (done, end) in enumerate(zip([0, *ends], ends, strict=False)):
        feeding_seconds = worker.feed(order := schedule.order(done))
        timed = walk.through((end - done) * schedule.problem.batches, steps, announce)
        if number % every == 0 or end == schedule.epochs:
            state = worker.state()
            after = audit.step(order)
            if end == schedule.epochs:
                audit.block(after, steps, steps * timed.seconds / timed.steps, single)
            worker.load(state)
        yield Pass(end, timed, feeding_seconds)
