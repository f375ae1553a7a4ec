"""The limits of --benchmark-compare-fail, and the cases that break them."""

import math
import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from samestep.compare.comparison import Change
from samestep.compare.drift import Statistic
from samestep.compare.intervals import Estimate
from samestep.errors import BadInput

STATISTICS: dict[str, Statistic] = {"median": statistics.median, "mean": statistics.fmean, "min": min}
FALSE_ALARMS = 0.05
"""The share of runs in which noise alone may pass for a slowdown, however many cases they have."""


@dataclass(frozen=True)
class Allowance:
    field: str
    amount: float
    relative: bool  # in percent; else in seconds per step

    def __post_init__(self) -> None:
        if self.field not in STATISTICS:
            raise BadInput(
                f"--benchmark-compare-fail can't limit {self.field}, which on a shared machine measures the noise; "
                f"choose from {', '.join(STATISTICS)}"
            )

    @classmethod
    def parse(cls, text: str) -> "Allowance":
        if not (parts := re.fullmatch(r"(min|max|mean|median|stddev|iqr):(\d*\.?\d+(?:[eE][-+]?\d+)?)(%?)", text)):
            raise BadInput(f"--benchmark-compare-fail takes a limit such as median:10% or median:0.001, not {text!r}")
        return cls(parts[1], float(parts[2]), bool(parts[3]))

    @property
    def statistic(self) -> Statistic:
        return STATISTICS[self.field]

    def largest_ratio(self, change: Change) -> float:
        assert change.before
        return 1 + self.amount / (100 if self.relative else self.statistic(change.before.rounds))

    def __str__(self) -> str:
        return f"{self.field}:{self.amount:g}{'%' if self.relative else ''}"


@dataclass(frozen=True)
class Check:
    """One case against one limit."""

    change: Change
    allowance: Allowance
    ratio: Estimate
    scatter: float  # of the ratio, from this run's processes
    certainty: float  # the standard errors by which a ratio must exceed 1

    @property
    def over(self) -> bool:
        return self.ratio.value > self.allowance.largest_ratio(self.change)

    @property
    def fails(self) -> bool:
        return self.over and math.log(self.ratio.value) > self.certainty * self.ratio.error

    @property
    def close(self) -> bool:
        """Whether more processes could put the case on the other side."""
        distance = math.log(self.ratio.value / self.allowance.largest_ratio(self.change))
        return abs(distance) < 2 * self.scatter or (self.over and not self.fails)


def check(changes: Sequence[Change], allowances: Sequence[Allowance]) -> list[Check]:
    ratios = [
        (change, each, ratio) for each in allowances for change in changes if (ratio := change.ratio(each.statistic))
    ]
    certainty = statistics.NormalDist().inv_cdf(1 - FALSE_ALARMS / max(2, len(ratios)))
    return [Check(change, each, ratio.estimate, ratio.scatter, certainty) for change, each, ratio in ratios]


def objections(changes: Sequence[Change], allowances: Sequence[Allowance]) -> list[Change]:
    """The cases that fail the gate. One that can't be compared any more might hide any slowdown."""
    slow = {each.change.case.fullname for each in check(changes, allowances) if each.fails}
    return [
        change
        for change in changes
        if change.case.fullname in slow or (allowances and change.verdict in ("changed", "vanished"))
    ]
