"""The thresholds of --benchmark-compare-fail, and the gate that holds a run to them."""

import math
import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from samestep.compare.comparison import Change
from samestep.compare.intervals import Estimate, Statistic
from samestep.errors import BadInput

STATISTICS: dict[str, Statistic] = {"median": statistics.median, "mean": statistics.fmean, "min": min}
FALSE_ALARMS = 0.05  # the share of runs in which noise alone may pass for a slowdown, however many cases they have
GROSS = 1.5  # a case passes only where its interval rules out a ratio this large


@dataclass(frozen=True)
class Threshold:
    field: str
    amount: float
    unit: str  # "%", or nothing for seconds per step

    @classmethod
    def parse(cls, text: str) -> "Threshold":
        if not (parts := re.fullmatch(r"(\w+):(\d*\.?\d+(?:[eE][-+]?\d+)?)(%?)", text)):
            raise BadInput(f"--benchmark-compare-fail takes a limit such as median:10% or median:0.001, not {text!r}")
        if parts[1] not in STATISTICS:  # max, stddev and iqr measure the noise
            raise BadInput(f"--benchmark-compare-fail can't limit {parts[1]}; choose from {', '.join(STATISTICS)}")
        return cls(parts[1], float(parts[2]), parts[3])

    def __str__(self) -> str:
        return f"{self.field}:{self.amount:g}{self.unit}"

    def check(self, change: Change, among: int) -> "Check":
        """The more checks a run has, the more certain each failure must be."""
        estimate = change.ratio(statistic := STATISTICS[self.field])
        assert estimate and change.before
        largest = 1 + self.amount / (100 if self.unit else statistic(change.before.rounds))
        errors = statistics.NormalDist().inv_cdf(1 - FALSE_ALARMS / max(2, among))
        certain = math.log(estimate.value) > errors * estimate.error and change.verdict != "inconclusive"
        if estimate.value > largest:
            return Check(change, self, estimate, largest, "fails" if certain else "undecided")
        doubtful = estimate.noisy or estimate.high > max(GROSS, largest)
        return Check(change, self, estimate, largest, "undecided" if doubtful else "passes")


@dataclass(frozen=True)
class Check:
    change: Change
    threshold: Threshold
    ratio: Estimate
    largest: float  # the ratio that the threshold allows
    outcome: Literal["passes", "fails", "undecided"]

    @property
    def settled(self) -> bool:
        return self.outcome != "undecided" and not self.ratio.low <= self.largest <= self.ratio.high


@dataclass(frozen=True)
class Gate:
    changes: Sequence[Change]
    thresholds: Sequence[Threshold]

    @cached_property
    def checks(self) -> list[Check]:
        compared = [each for each in self.changes if each.ratio() and each.verdict != "unchanged"]
        among = len(compared) * len(self.thresholds)
        return [threshold.check(change, among) for change in compared for threshold in self.thresholds]

    @property
    def failing(self) -> list[Change]:
        """A case that can't be compared any more might hide any slowdown."""
        slow = [each.change for each in self.checks if each.outcome == "fails"]
        return [c for c in self.changes if c in slow or (self.thresholds and c.verdict in ("changed", "vanished"))]

    @property
    def status(self) -> int:
        return 1 if self.failing else 3 if any(each.outcome == "undecided" for each in self.checks) else 0
