"""Watches the machine while a case is timed: how fast and far apart its cores are, and how much others take."""

import itertools
import mmap
import os
import platform
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache as remembered

import numpy as np
import psutil

from samestep import cache
from samestep.launch.workers import BLAS_OVERRIDES, Timed
from samestep.measure.probes import Readings, cache_seconds, handover_seconds, on_core
from samestep.results.machine import is_virtual
from samestep.results.records import Conditions
from samestep.worker.contract import Array

JOB_VERSION = 2  # calibrations of different jobs are never compared
PAUSE_SECONDS = 0.1  # of rounds between two calibrations, so that most short rounds keep their caches
FEWEST_CALIBRATIONS = 3
COUNTER_SECONDS = 0.015  # the system's counters move in hundredths of a second


class Watch:
    """The calibration runs in the driver, on the case's cores, so that no framework or upgrade can change it.

    It stays within the first caches. The last one is probed apart, since cases differ widely in what they need of it.
    """

    def __init__(self, cores: Sequence[int]) -> None:
        self.cores, self.turns = cores, itertools.cycle(cores)
        self.calibrations: list[float] = []
        self.handovers: list[float] = []
        self.cache_times: list[float] = []
        self.usage: list[Array] = []  # for each round: the seconds that the cores worked and idled
        self.due = 0.0

    @contextmanager
    def round(self) -> Iterator[None]:
        if time.monotonic() > self.due:
            self._calibrate()
        before = self._counters()
        yield
        self.usage.append(self._counters() - before)

    def conditions(self, blocks: Sequence[Timed]) -> Conditions:
        """`blocks` are the last rounds."""
        for _ in range(max(1, FEWEST_CALIBRATIONS - len(self.calibrations))):
            self._calibrate()
        worked, idled = np.sum(self.usage[-len(blocks) :], axis=0).tolist()
        job = JOB_VERSION, platform.python_version(), np.__version__, [os.environ.get(name) for name in BLAS_OVERRIDES]
        readings = Readings("cache")
        readings.add(cache_time := statistics.median(self.cache_times))
        return Conditions(
            job=cache.digest(job),
            calibration_seconds=statistics.median(self.calibrations),
            lost=lost_shares(blocks, len(self.cores), worked, idled),
            virtual=is_virtual(),
            handover_seconds=statistics.median_low(self.handovers) if self.handovers else None,
            squeeze=cache_time / readings.usual,
        )

    def _calibrate(self) -> None:
        with on_core(next(self.turns)):
            self.calibrations.append(statistics.geometric_mean(map(_cpu_seconds, (_multiply, _dispatch))))
            self.cache_times.append(cache_seconds())
        if len(self.cores) > 1 and (handover := handover_seconds(self.cores)):
            self.handovers.append(handover)
        self.due = time.monotonic() + PAUSE_SECONDS

    def _counters(self) -> Array:
        # The counters leave out a CPU that is offline, and a container's may be numbered anew.
        times = [each for cpu, each in enumerate(psutil.cpu_times(percpu=True)) if cpu in self.cores]
        return np.array([sum(t.user + t.nice + t.system for t in times), sum(t.idle + t.iowait for t in times)])


def lost_shares(blocks: Sequence[Timed], cores: int, worked: float, idled: float) -> list[float]:
    """The share of each block in which the cores were neither the worker's nor idle.

    Idle time stays the worker's: a sleep or a wait for a lock is a real slowdown.
    """
    busy, whole = sum(block.busy for block in blocks), cores * sum(block.seconds for block in blocks)
    counted = worked > busy / 2  # some sandboxes show counters that stand still
    if not (counted and busy) or whole - busy - idled < COUNTER_SECONDS * cores:
        return [0.0] * len(blocks)
    stretch = 1 + idled / busy  # the counters are too coarse to say in which block the cores idled
    return [min(0.99, max(0.0, 1 - stretch * block.busy / (cores * block.seconds))) for block in blocks]


def _cpu_seconds(work: Callable[[], None]) -> float:
    work()  # the worker has emptied the caches
    began = time.thread_time()
    work()
    return time.thread_time() - began


@remembered
def _ones(rows: int, columns: int) -> Array:
    """At the start of a page, because the speed of a loop varies with its array's alignment."""
    array = np.frombuffer(mmap.mmap(-1, 4 * rows * columns, mmap.MAP_PRIVATE), np.float32).reshape(rows, columns)
    array[:] = 1
    return array


def _multiply() -> None:
    """Arithmetic, too small for the BLAS to use threads."""
    left, right, out = _ones(3 * 48, 48).reshape(3, 48, 48)
    for _ in range(500):
        np.matmul(left, right, out=out)


def _dispatch() -> None:
    """Many small calls, as an eager framework makes."""
    small = _ones(16, 16)
    for _ in range(200):
        np.concatenate([np.maximum(small * small, 0).sum(0), np.exp(-small).T.mean(1)]).argsort()
