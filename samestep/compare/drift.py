"""A case's speed with the machine's own changes taken out. docs/comparing.md gives the model and its figures.

Everything here is a logarithm of seconds, as in intervals.py.
"""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from samestep.compare.intervals import PROCESS_SPREAD, variance_of_median
from samestep.results.records import Conditions, Result

Statistic = Callable[[Sequence[float]], float]

CALIBRATED_SPREAD = 0.03
"""The standard deviation between calibrated processes that is assumed until several have been timed."""
RUN_SPREAD = 0.015  # what all the processes of a run have in common, and the calibration misses
STALLING = 0.2  # from this lost share on, threads that spin for each other can take a hundred times as long
STALLED = 4.0  # the error then
CROWDING = 0.25  # the error for each share of a core that others took: they also empty its caches
CROWDING_OF_THREADS = 1.0  # and a thread that is put aside holds up all the others
_ASSUMPTION_WEIGHT = 3


@dataclass(frozen=True)
class Level:
    value: float
    scatter: float  # the part of the standard error that more processes would shrink, before `widening`
    bias: float  # the part that they wouldn't
    machine: float  # what was taken out
    misfit: float  # the processes' squared distances from the value, in their assumed variances
    processes: int


def crowding(result: Result) -> list[float]:
    """For each process, the standard error that other programs added, on its cores or in their last cache."""
    return [_crowding(each, result.threads) if each else 0 for each in _conditions(result)]


def _crowding(conditions: Conditions, threads: int) -> float:
    lost = statistics.median(conditions.lost)
    if threads > 1 and lost > STALLING:
        return STALLED
    weight = CROWDING if threads == 1 else CROWDING_OF_THREADS * threads
    return weight * lost


def too_crowded(errors: Sequence[float]) -> bool:
    """Whether other programs were the main source of doubt in each of these processes."""
    return min(errors, default=0) > CALIBRATED_SPREAD


def level(result: Result, statistic: Statistic = statistics.median) -> Level:
    """The mean of the processes, in which a disturbed one counts for less."""
    spread, crowded = PROCESS_SPREAD, crowding(result)
    values, variances = [], []
    for rounds, conditions, doubt in zip(result.samples, _conditions(result), crowded, strict=True):
        own = _own_seconds(rounds, conditions)
        values.append(math.log(statistic(own)))
        variances.append(spread**2 + variance_of_median(list(map(math.log, own))) + doubt**2)
    weights = [1 / variance for variance in variances]
    mean = statistics.fmean(values, weights)
    misfit = sum(weight * (value - mean) ** 2 for value, weight in zip(values, weights, strict=True))
    own_variances = (max(0, variance - doubt**2) for variance, doubt in zip(variances, crowded, strict=True))
    scatter = math.sqrt(sum(w**2 * each for w, each in zip(weights, own_variances, strict=True))) / sum(weights)
    bias = math.hypot(RUN_SPREAD, statistics.fmean(crowded, weights))
    return Level(mean, scatter, bias, math.log(statistic(result.rounds)) - mean, misfit, len(values))


def widening(*levels: Level) -> float:
    """Processes that disagree widen the assumed spread, and many that agree narrow it.

    It is the case that is steady or not, so one run's processes speak for the other's too.
    """
    freedom = sum(each.processes - 1 for each in levels)
    return math.sqrt((_ASSUMPTION_WEIGHT + sum(each.misfit for each in levels)) / (_ASSUMPTION_WEIGHT + freedom))


def _conditions(result: Result) -> Sequence[Conditions | None]:
    return result.conditions or [None] * len(result.samples)


def _own_seconds(rounds: list[float], conditions: Conditions | None) -> list[float]:
    if not conditions:
        return rounds
    return [seconds * (1 - lost) for seconds, lost in zip(rounds, conditions.lost, strict=True)]
