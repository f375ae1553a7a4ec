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
MOVED = 1.5  # a handover that differs by this factor is between other cores
CROWDING = 0.25  # the error for each share of a core that others took: they also empty its caches
CROWDING_OF_THREADS = 1.0  # and a thread that is put aside holds up all the others
SQUEEZE = 0.5  # the error for each share by which the last cache was slow
HARMLESS_SQUEEZE = 1.3  # its probe varies so much on a quiet machine
_ASSUMPTION_WEIGHT = 3


@dataclass(frozen=True)
class Level:
    value: float
    scatter: float  # the part of the standard error that more processes would shrink, before `widening`
    bias: float  # the part that they wouldn't
    machine: float  # what was taken out
    calibration: float  # the part of that which is the calibration job's time
    misfit: float  # the processes' squared distances from the value, in their assumed variances
    processes: int


def calibrated_alike(*results: Result) -> bool:
    """Whether the same calibration job ran beside every process."""
    jobs = {conditions.job for result in results for conditions in result.conditions}
    return len(jobs) == 1 and all(result.conditions for result in results)


def same_distance(handover: float, other: float) -> bool:
    return max(handover, other) < MOVED * min(handover, other)


def placed_alike(first: Result, second: Result) -> bool:
    """Whether the cores were as far apart for both. Unless that was measured, virtual ones may have been anywhere."""
    if first.handover_seconds and second.handover_seconds:
        return same_distance(first.handover_seconds, second.handover_seconds)
    return first.threads == 1 or not any(each.virtual for each in first.conditions + second.conditions)


def crowding(result: Result) -> list[float]:
    """For each process, the standard error that other programs added, on its cores or in their last cache."""
    return [_crowding(each, result.threads) if each else 0 for each in _conditions(result)]


def _crowding(conditions: Conditions, threads: int) -> float:
    lost = statistics.median(conditions.lost)
    if threads > 1 and lost > STALLING:
        return STALLED
    weight = CROWDING if threads == 1 else CROWDING_OF_THREADS * threads
    return weight * lost + SQUEEZE * max(0, math.log(conditions.squeeze / HARMLESS_SQUEEZE))


def too_crowded(errors: Sequence[float]) -> bool:
    """Whether other programs were the main source of doubt in each of these processes."""
    return min(errors, default=0) > CALIBRATED_SPREAD


def level(result: Result, calibrated: bool, statistic: Statistic = statistics.median) -> Level:
    """The mean of the processes, in which a disturbed one counts for less."""
    spread, crowded = CALIBRATED_SPREAD if calibrated else PROCESS_SPREAD, crowding(result)
    values, variances = [], []
    for rounds, conditions, doubt in zip(result.samples, _conditions(result), crowded, strict=True):
        own = _own_seconds(rounds, conditions, calibrated)
        values.append(math.log(statistic(own)))
        variances.append(spread**2 + variance_of_median(list(map(math.log, own))) + doubt**2)
    weights = [1 / variance for variance in variances]
    mean = statistics.fmean(values, weights)
    misfit = sum(weight * (value - mean) ** 2 for value, weight in zip(values, weights, strict=True))
    own_variances = (max(0, variance - doubt**2) for variance, doubt in zip(variances, crowded, strict=True))
    scatter = math.sqrt(sum(w**2 * each for w, each in zip(weights, own_variances, strict=True))) / sum(weights)
    bias = math.hypot(RUN_SPREAD, statistics.fmean(crowded, weights))
    units = [math.log(each.calibration_seconds) for each in result.conditions]
    calibration = statistics.fmean(units, weights) if calibrated else 0
    return Level(mean, scatter, bias, math.log(statistic(result.rounds)) - mean, calibration, misfit, len(values))


def widening(*levels: Level) -> float:
    """Processes that disagree widen the assumed spread, and many that agree narrow it.

    It is the case that is steady or not, so one run's processes speak for the other's too.
    """
    freedom = sum(each.processes - 1 for each in levels)
    return math.sqrt((_ASSUMPTION_WEIGHT + sum(each.misfit for each in levels)) / (_ASSUMPTION_WEIGHT + freedom))


def _conditions(result: Result) -> Sequence[Conditions | None]:
    return result.conditions or [None] * len(result.samples)


def _own_seconds(rounds: list[float], conditions: Conditions | None, calibrated: bool) -> list[float]:
    if not conditions:
        return rounds
    unit = conditions.calibration_seconds if calibrated else 1
    return [seconds * (1 - lost) / unit for seconds, lost in zip(rounds, conditions.lost, strict=True)]
