"""The one error model: 95% intervals for cases and for their ratios, in tables, comparisons and reports.

Noise scales with the time taken, so errors are those of logarithms. Processes differ more than the rounds of one
process do, so the unit of evidence is a process, or a pair of them that took turns.
"""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from samestep.results.records import Result

Statistic = Callable[[Sequence[float]], float]

PROCESS_SPREAD = 0.05
"""The least standard deviation between processes that is believed, since a few can agree by luck."""
PAIR_SPREAD = 0.02
"""The same, between pairs of processes that took turns."""
_MEDIAN_COST = math.pi / 2  # a median's variance over a mean's
_REACH = statistics.NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Estimate:
    value: float
    error: float = 0  # the standard error of the value's logarithm
    noisy: bool = False  # other programs disturbed all that it rests on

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
        return Estimate(self.value / other.value, math.hypot(self.error, other.error), self.noisy or other.noisy)


def step_time(result: Result, statistic: Statistic = statistics.median) -> Estimate:
    estimate = Estimate(statistic(result.rounds), _error(result.quiet_samples, PROCESS_SPREAD))
    return _disturbed(estimate, result.lost, result.threads) if result.noisy else estimate


def training_time(result: Result) -> Estimate:
    step = step_time(result)
    passes = [[seconds] for seconds in result.extraction.seconds_by_process] if result.extraction else []
    return Estimate(
        result.training_seconds, max(step.error, _error(passes, PROCESS_SPREAD) if passes else 0), step.noisy
    )


def ratio(result: Result, other: Result, statistic: Statistic = statistics.median) -> Estimate:
    """The time of `result` over that of `other`: from the turns that they took, or else from their own timings."""
    if not (pairs := result.turns_with(other)):
        if result.extraction and other.extraction:  # with the frozen body's pass, in trainings of the same length
            return training_time(result) / training_time(other.with_epochs(result.epochs))
        return step_time(result, statistic) / step_time(other, statistic)
    quiet = [rounds for pair in pairs if (rounds := pair.quiet_rounds)]
    used = quiet or [pair.rounds for pair in pairs]
    ratios = [[each.own / each.other for each in rounds] for rounds in used]
    values = list(map(statistics.median, ratios))
    if statistic is not statistics.median:
        values = [statistic([r.own for r in rounds]) / statistic([r.other for r in rounds]) for rounds in used]
    spread = PROCESS_SPREAD if result.extraction else PAIR_SPREAD  # a frozen body's passes don't take turns
    estimate = Estimate(statistics.median(values), _error(ratios, spread))
    lost = statistics.median(each.lost for rounds in used for each in rounds)
    return estimate if quiet else _disturbed(estimate, lost, result.threads)


def _disturbed(estimate: Estimate, lost: float, threads: int) -> Estimate:
    """All the time lost may or may not be in the value, and a thread that is put aside holds up the others."""
    doubt = -math.log(1 - lost) * min(threads, 3) / _REACH
    return replace(estimate, error=math.hypot(estimate.error, doubt), noisy=True)


def _error(samples: list[list[float]], spread: float) -> float:
    processes = [[math.log(each) for each in rounds] for rounds in samples]
    count = len(processes)
    assumed = spread**2 + statistics.fmean(map(_variance_of_median, processes))
    seen = statistics.variance(map(statistics.median, processes)) if count > 1 else 0
    return math.sqrt(max(_MEDIAN_COST * seen, assumed) / count)


def _variance_of_median(rounds: list[float]) -> float:
    """From the median deviation, because one disturbed round doesn't move a median."""
    middle = statistics.median(rounds)
    deviation = 1.4826 * statistics.median(abs(each - middle) for each in rounds)  # as a normal's standard deviation
    return _MEDIAN_COST * deviation**2 / len(rounds)
