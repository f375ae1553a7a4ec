"""Two changes that a virtual machine's host makes unannounced: it moves the cores, and lets others fill their cache."""

import os
import statistics
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache as remembered

import numpy as np

from samestep import cache
from samestep.results.machine import this_machine
from samestep.results.writing import write_whole
from samestep.worker.contract import Array

HANDED_BYTES = 2**18  # they fit a core's own cache
CACHED_BYTES = 20 * 2**20  # they fit a last cache that nobody else fills
KEEPING_SECONDS = 0.002
LAPS = 5
MOVING_SECONDS = 0.0005  # at most, for a thread to reach a free core
KEPT_READINGS = 300


@contextmanager
def on_core(core: int) -> Iterator[None]:
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [core])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def handover_seconds(cores: Sequence[int]) -> float | None:
    """The time that a core takes to change an array which the one before it has just changed.

    None if the probe had to queue for the cores, because the program before it will have emptied their caches.
    """

    def take_over(core: int) -> float:
        with on_core(core):
            return _change(HANDED_BYTES)

    began = time.perf_counter()
    laps = [statistics.fmean(map(take_over, cores)) for _ in range(LAPS)]
    return statistics.median(laps) if time.perf_counter() - began < LAPS * len(cores) * MOVING_SECONDS else None


def cache_seconds() -> float:
    """The time to change an array that the last cache has been left to keep for a moment."""
    for _ in range(3):
        _change(CACHED_BYTES)
    end = time.perf_counter() + KEEPING_SECONDS
    while time.perf_counter() < end:  # a core that sleeps may wake up somewhere else
        pass
    return _change(CACHED_BYTES)


def _change(size: int) -> float:
    array = _array(size)
    began = time.perf_counter()
    np.add(array, 1, out=array)
    return time.perf_counter() - began


@remembered
def _array(size: int) -> Array:
    return np.ones(size // 4, np.float32)


class Readings:
    """What a probe has given on this machine, in this run and earlier ones."""

    def __init__(self, *probe: object) -> None:
        self.file = cache.root() / "probes" / cache.digest(probe, this_machine().identity, np.__version__)
        self.seen: list[float] = []
        with suppress(OSError, ValueError):
            self.seen = list(map(float, self.file.read_text().split()))

    def add(self, reading: float) -> None:
        self.seen = [*self.seen, reading][-KEPT_READINGS:]
        with suppress(OSError):
            write_whole(self.file, "\n".join(map(str, self.seen)).encode())

    @property
    def usual(self) -> float:
        """The lower quartile: a good state that is common. A median would flip between two equally common ones."""
        return sorted(self.seen)[len(self.seen) // 4]
