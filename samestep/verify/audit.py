"""After the timing: the trainer that was timed still takes the reference's steps, and all of a block's."""

import itertools
import math
import random
import statistics
from dataclasses import dataclass, replace

import numpy as np

from samestep.graph.optimizer import State
from samestep.graph.records import Array
from samestep.launch.worker import Worker
from samestep.verify.proof import ATTEMPTS, Mismatch, Proof, judge
from samestep.verify.reference import norm
from samestep.verify.tolerance import Tolerance, has_kinks, tolerance
from samestep.verify.updates import NOISE_MARGIN, Expected, excess, share

SINGLES_SECONDS = 0.2  # spent on what single steps cost beyond their work
CALL_SECONDS = 0.001  # at least
FEWEST_SINGLES, PIECES = 4, 3
BLIND = 0.02  # where honest blocks drift further apart than this, a missing step would not show
SUSPICIOUS = 1.4  # an audited block that is this much slower than the timed ones may have done more than they did

Block = tuple[int, int]  # the first batch, and the number of steps


@dataclass(frozen=True)
class Audit:
    """Both checks raise Failed. They take steps, so a caller that needs its state afterwards loads it again."""

    worker: Worker
    proof: Proof

    @property
    def allowed(self) -> Tolerance:
        return tolerance(self.proof.reference.problem.graph, self.worker.setup.precision)

    def step(self, order: Array) -> State:
        """One more step on a random batch, against the reference from the worker's own state. Returns the next."""
        reference, graph = self.proof.reference, self.proof.reference.problem.graph
        batches = random.choices(range(reference.problem.batches), k=ATTEMPTS)
        if reference.copies > 1:
            self.worker.feed(reference.verifiable(order, *batches))
        if graph.has_dropout:
            self.worker.use_dropout(False)
        for attempt, batch in enumerate(batches, start=1):
            try:
                after = self._step(order, batch)
                break
            except Mismatch as miss:
                if attempt == ATTEMPTS or not (miss.near_miss and has_kinks(graph)):
                    raise
        if graph.has_dropout:
            self.worker.use_dropout(True)
        return after

    def _step(self, order: Array, batch: int) -> State:
        reference, allowed = self.proof.reference, self.allowed.after_training
        before, shares = self.worker.state(), reference.shares(order, batch)
        step, occurrences = reference.step(before.weights, shares), reference.occurrences(before.weights, shares)
        loss, after = self.worker.train(batch, 1).loss, self.worker.state()  # only now, to spare the memory
        expected = Expected(step, reference.problem.optimizer, allowed.update, {}, occurrences)
        errors = self._checked(expected.errors(before, after))
        astray = abs(loss - step.loss) > allowed.loss * max(1, abs(step.loss))
        if astray or max(errors.values(), default=0) > allowed.update:  # only now learn what rounding explains
            expected = replace(expected, noise=reference.noise(before.weights, shares, step))
            errors = self._checked(expected.errors(before, after))
        when = f"after {before.steps:,} steps, on batch {batch + 1:,}"
        judge(when, errors, loss, step.loss, _widened(allowed, 0, expected.loss_blur))
        return after

    def block(self, state: State, steps: int, timed_seconds: float, call_seconds: float) -> None:
        """From the worker's present `state`, a block of the timed length does what its steps do in pieces."""
        batches = self.proof.reference.problem.batches
        for _ in range(ATTEMPTS if steps > 1 else 0):
            start = random.randint(0, batches - steps)
            if self.proof.reference.problem.graph.has_dropout:
                self.worker.load(state)  # which seeds the masks
            timed = self.worker.train(start, steps)
            self._compare(state, (timed.loss, self.worker.state()), _pieces(start, steps, call_seconds))
            if timed.seconds < SUSPICIOUS * timed_seconds:
                return
            state = self.worker.state()

    def _compare(self, state: State, whole: tuple[float, State], pieces: list[Block]) -> None:
        block = pieces[0][0], sum(steps for _, steps in pieces)
        when, allowed = f"in a block of {block[1]:,} steps, against the same steps in pieces", self.allowed
        loss, wanted = self._take(state, pieces)
        errors = self._differences(state, wanted, whole[1])
        try:
            judge(when, errors, whole[0], loss, allowed)
        except Mismatch:
            # A block may round otherwise than its pieces, and training makes small differences grow.
            other_loss, other = self._take(_jiggled(state), pieces)
            drift = NOISE_MARGIN * max(self._differences(state, wanted, other).values(), default=0)
            loss_drift = NOISE_MARGIN * abs(other_loss - loss)
            judge(when, errors, whole[0], loss, _widened(allowed, drift, max(loss_drift, drift / 10)))
            if drift > BLIND:
                # Without its matrices a model is as good as linear, and nothing grows.
                zeros = {name: 0 * each for name, each in state.weights.items() if each.ndim > 1}
                calm = State.initial(
                    state.weights | zeros,
                    [*self.proof.reference.graph.parameters],
                    self.proof.reference.problem.optimizer,
                )
                (block_loss, actual), (loss, wanted) = self._take(calm, [block]), self._take(calm, pieces)
                judge(when, self._differences(calm, wanted, actual), block_loss, loss, allowed.after_training)

    def _take(self, state: State, blocks: list[Block]) -> tuple[float, State]:
        self.worker.load(state)
        losses = [self.worker.train(*block).loss for block in blocks]
        return statistics.fmean(losses, [steps for _, steps in blocks]), self.worker.state()

    def _differences(self, before: State, wanted: State, actual: State) -> dict[str, float]:
        ulps = 2 * math.sqrt(wanted.steps - before.steps)
        return self._checked(
            {
                name: share(excess(actual.weights[name], array, array, ulps), norm(array - before.weights[name]))
                for name, array in wanted.weights.items()
                if not np.array_equal(actual.weights[name], array)
            }
        )

    def _checked(self, errors: dict[str, float]) -> dict[str, float]:
        return {name: error for name, error in errors.items() if name not in self.proof.unchecked}


def _pieces(start: int, steps: int, call_seconds: float) -> list[Block]:
    """Single steps, or where calls are dear a few random runs and then as many single steps as time allows."""
    singles = max(FEWEST_SINGLES, int(SINGLES_SECONDS / max(CALL_SECONDS, call_seconds)))
    rest = max(0, steps - singles)
    edges = sorted({0, *random.choices(range(rest + 1), k=PIECES - 1), *range(rest, steps + 1)})
    return [(start + first, last - first) for first, last in itertools.pairwise(edges)]


def _jiggled(state: State) -> State:
    """With every weight moved by about its last digit."""
    random_numbers = np.random.default_rng(0)
    return replace(
        state,
        weights={
            name: each + np.spacing(each) * random_numbers.integers(-1, 2, each.shape, np.int8)
            for name, each in state.weights.items()
        },
    )


def _widened(allowed: Tolerance, update: float, loss: float) -> Tolerance:
    return replace(allowed, update=allowed.update + update, loss=allowed.loss + loss)
