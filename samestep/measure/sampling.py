"""Times a verified trainer. docs/method.md explains the projection."""

import math
import statistics
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

from samestep.errors import Failed
from samestep.launch.worker import Timed
from samestep.launch.worker import Worker
from samestep.results.records import Fields

ROUND_SECONDS = 0.15
FEWEST_ROUNDS = 3
BUDGETS = {"cpu": (0.75, 25), "gpu": (1.5, 300)}  # seconds and rounds; a card's counters need over a second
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


class Epochs:
    """Walks on through the batches, so that each block meets the memory traffic of a real training."""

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

    def epoch(self, warm: Timed, announce: Callable[[str], None]) -> Timed:
        """One call, as a training makes it; or, where that would be a long silence, a call for each minute."""
        most = max(1, int(SILENT_SECONDS / (warm.seconds / warm.steps)))
        parts = []
        with self.watching():
            for start in range(0, self.batches, most):
                if start:
                    announce(f"step {start:,} of {self.batches:,}")
                parts.append(self.block(min(most, self.batches - start)))
        return Timed(
            self.batches,
            sum(part.loss * part.steps for part in parts) / self.batches,
            sum(part.seconds for part in parts),
            sum(part.busy for part in parts),
            None if parts[0].sent is None else sum(part.sent or 0 for part in parts),
        )


class Rounds:
    """Rounds of a few steps, each projected to an epoch. Making this warms the trainer up."""

    def __init__(self, epochs: Epochs, warm: Timed, seconds: float = ROUND_SECONDS) -> None:
        """`warm` is the last verified block, and `seconds` about how long a round is to be."""
        self.epochs, self.sample = epochs, Sample([], [])
        self.single = warm.seconds / warm.steps  # the seconds of a call of one step
        if self.single > SLOW_STEP_SECONDS and epochs.block(1).seconds > SLOW_STEP_SECONDS:  # and not just compiling
            self.steps = 1
        else:
            self.single = statistics.median(epochs.block(1).seconds for _ in range(3))
            self.steps = self._round_steps(warm, max(seconds, 3 * self.single))

    def take(self) -> float:
        """One more round, and its seconds per step."""
        with self.epochs.watching():
            block = self.epochs.block(self.steps)
        self.sample.blocks.append(block)
        self.sample.step_seconds.append(self._projected(block))
        return self.sample.step_seconds[-1]

    def take_enough(self) -> None:
        """A plain sample."""
        seconds, most = BUDGETS[self.epochs.worker.setup.device]
        blocks = self.sample.blocks
        while len(blocks) < FEWEST_ROUNDS or (sum(each.seconds for each in blocks) < seconds and len(blocks) < most):
            self.take()

    def wake(self) -> None:
        """After another process has had the cores: refill their caches, and time a call again."""
        if self.single < SLOW_STEP_SECONDS:
            self.epochs.block(1)
            if self.steps < self.epochs.batches:  # an old reading's error would bias every round alike
                self.single = self.epochs.block(1).seconds

    def _round_steps(self, block: Timed, enough: float) -> int:
        """Warm up with longer and longer blocks, until one dwarfs both the clock's noise and a single call."""
        batches = self.epochs.batches
        steps = min(batches, max(3, math.ceil(enough / (block.seconds / block.steps))))
        while steps < batches and (block := self.epochs.block(steps)).seconds < 0.8 * enough:
            steps = min(batches, math.ceil(steps * min(10, 1.1 * enough / block.seconds)))
        return steps

    def _projected(self, block: Timed) -> float:
        """Seconds per step over an epoch, which pays once for what a call costs beside its steps."""
        if block.steps in (1, self.epochs.batches):
            return block.seconds / block.steps
        per_call = max(0, self.single - (block.seconds - self.single) / (block.steps - 1))
        per_call = min(per_call, block.seconds / 2)  # a disturbed `single` must not make a round look free
        return (block.seconds - per_call) / block.steps + per_call / self.epochs.batches
