"""Times a verified trainer. docs/method.md explains the projection."""

import math
import statistics
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

from samestep.errors import Failed
from samestep.launch.worker import Timed, Worker
from samestep.results.records import Fields

ROUND_SECONDS = 0.15
FEWEST_ROUNDS = 3
BUDGETS = {"cpu": (0.75, 25), "gpu": (1.5, 300)}  # seconds and rounds; a card's counters need over a second
NEGLIGIBLE = 0.01  # of a round, as the cost of its call
SILENT_SECONDS = 60
SLOW_STEP_SECONDS = 0.5  # beside this, no framework's cost per call matters


@dataclass(frozen=True)
class Sample:
    step_seconds: list[float]
    blocks: list[Timed]

    @classmethod
    def of(cls, blocks: list[Timed]) -> "Sample":
        return cls([block.seconds / block.steps for block in blocks], blocks)

    def fields(self) -> Fields:
        sent = [block.sent / block.steps for block in self.blocks if block.sent is not None]
        return {
            "samples": [self.step_seconds],
            "steps_per_round": self.blocks[0].steps,
            "cores_busy": sum(block.busy for block in self.blocks) / sum(block.seconds for block in self.blocks),
            "bytes_per_step": statistics.median(sent) if sent else None,
        }


class Walk:
    """Goes on through the batches, so that each block meets the memory traffic of a real training."""

    def __init__(
        self, worker: Worker, batches: int, watching: Callable[[], AbstractContextManager[None]] = nullcontext
    ) -> None:
        """`watching` goes around each round."""
        self.worker, self.batches, self.watching, self.position = worker, batches, watching, 0

    def block(self, steps: int) -> Timed:
        if self.position + steps > self.batches:
            self.position = 0
        timed = self.worker.train(self.position, steps)
        self.position += steps
        if not math.isfinite(timed.loss):
            raise Failed("the loss diverged; lower the learning rate or scale the inputs")
        return timed

    def block_length(self, warm: Timed, seconds: float) -> tuple[float, int]:
        """The time of a call of one step, and the steps that take `seconds` or more and dwarf that call's own cost.

        It warms the trainer up on the way. `warm` is a step that it has taken.
        """
        if warm.seconds > SLOW_STEP_SECONDS and (single := self.block(1).seconds) > SLOW_STEP_SECONDS:
            return single, min(self.batches, math.ceil(seconds / single))  # and it was not just compiling
        single = statistics.median(self.block(1).seconds for _ in range(3))
        enough = max(min(seconds, ROUND_SECONDS), 3 * single)
        steps = min(self.batches, max(3, math.ceil(enough / single)))
        while steps < self.batches and (block := self.block(steps)).seconds < 0.8 * enough:
            steps = min(self.batches, math.ceil(steps * min(10, 1.1 * enough / block.seconds)))
        return single, min(self.batches, math.ceil(steps * max(1, seconds / enough)))

    def through(self, count: int, steps: int, announce: Callable[[str], None]) -> Timed:
        """The first `count` batches, in blocks of so many steps."""
        self.position, parts, heard = 0, [], time.monotonic()
        with self.watching():
            for start in range(0, count, steps):
                if time.monotonic() > heard + SILENT_SECONDS:
                    announce(f"step {start:,} of {count:,}")
                    heard = time.monotonic()
                parts.append(self.block(min(steps, count - start)))
        return Timed(
            count,
            sum(part.loss * part.steps for part in parts) / count,
            sum(part.seconds for part in parts),
            sum(part.busy for part in parts),
            None if parts[0].sent is None else sum(part.sent or 0 for part in parts),
        )


class Rounds:
    """Rounds of a few steps, each projected to an epoch. Making this warms the trainer up."""

    def __init__(self, walk: Walk, warm: Timed, seconds: float = ROUND_SECONDS) -> None:
        """`warm` is the last verified step, and `seconds` about how long a round is to be."""
        self.walk, self.blocks = walk, list[Timed]()
        self.single, self.steps = walk.block_length(warm, seconds)

    @property
    def sample(self) -> Sample:
        """In seconds per step over an epoch, which pays once for what a call costs beside its steps."""
        costs = ((each, self._per_call(each)) for each in self.blocks)
        return Sample(
            [(each.seconds - cost) / each.steps + cost / self.walk.batches for each, cost in costs], self.blocks
        )

    def take(self) -> None:
        with self.walk.watching():
            self.blocks.append(block := self.walk.block(self.steps))
        # A call that was cold or disturbed would make every round look faster than it is, so the quickest counts.
        if self._per_call(block) > NEGLIGIBLE * block.seconds:
            self.single = min(self.single, self.walk.block(1).seconds)

    def take_enough(self) -> None:
        """A plain sample."""
        (seconds, most), blocks = BUDGETS[self.walk.worker.setup.device], self.blocks
        while len(blocks) < FEWEST_ROUNDS or (sum(each.seconds for each in blocks) < seconds and len(blocks) < most):
            self.take()

    def wake(self) -> None:
        """After another process has had the cores, a step refills their caches."""
        if self.single < SLOW_STEP_SECONDS:
            self.walk.block(1)

    def _per_call(self, block: Timed) -> float:
        if block.steps in (1, self.walk.batches):
            return 0
        return min(max(0, self.single - (block.seconds - self.single) / (block.steps - 1)), block.seconds / 2)
