"""How far a timing can be trusted: 95% intervals for cases and for their ratios.

Noise scales with the time taken, so errors are those of logarithms. The unit of evidence is the process: processes
differ more than the rounds of one process do.
"""

import math
import statistics
from dataclasses import dataclass

from samestep.results.records import Result

PROCESS_SPREAD = 0.05
"""The standard deviation between processes that is assumed until several have been timed."""
_ASSUMPTION_WEIGHT = 2  # in degrees of freedom, since a few processes can agree by luck
_MEDIAN_COST = math.pi / 2  # a median's variance over a mean's
_REACH = statistics.NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Estimate:
    value: float
    error: float = 0  # the standard error of the value's logarithm

    @property
    def low(self) -> float:
        return self.value * math.exp(-_REACH * self.error)

    @property
    def high(self) -> float:
        return self.value * math.exp(_REACH * self.error)

    @property
    def tie(self) -> bool:
        """Of a ratio: it can't be told from 1."""
        return self.low <= 1 <= self.high

    def __truediv__(self, other: "Estimate") -> "Estimate":
        """The ratio of two independent estimates."""
        return Estimate(self.value / other.value, math.hypot(self.error, other.error))


def step_time(result: Result) -> Estimate:
    return Estimate(result.step_seconds, _error(result.samples))


def training_time(result: Result) -> Estimate:
    error = _error(result.samples)
    # A run keeps one timing of a frozen body's pass, however many processes trained the classifier.
    return Estimate(result.training_seconds, max(error, PROCESS_SPREAD) if result.extraction else error)


def tied(first: Estimate, second: Estimate) -> bool:
    return (first / second).tie


def _error(samples: list[list[float]]) -> float:
    processes = [[math.log(seconds) for seconds in rounds] for rounds in samples]
    count = len(processes)
    assumed = PROCESS_SPREAD**2 + statistics.fmean(map(variance_of_median, processes))
    seen = statistics.variance(map(statistics.median, processes)) if count > 1 else 0
    pooled = (_ASSUMPTION_WEIGHT * assumed + (count - 1) * seen) / (_ASSUMPTION_WEIGHT + count - 1)
    return math.sqrt(max(_MEDIAN_COST * seen, pooled) / count)


def variance_of_median(rounds: list[float]) -> float:
    """From the median deviation, because one disturbed round doesn't move a median."""
    middle = statistics.median(rounds)
    deviation = 1.4826 * statistics.median(abs(each - middle) for each in rounds)  # as a normal's standard deviation
    return _MEDIAN_COST * deviation**2 / len(rounds)
