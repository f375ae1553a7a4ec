"""How much of a case's cores other programs took while it was timed."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import psutil

from samestep.graph.records import Array
from samestep.launch.worker import Timed
from samestep.results.records import Conditions

COUNTER_SECONDS = 0.015  # the system's counters move in hundredths of a second


class Watch:
    """Without cores, as where a GPU or a network sets the pace, it sees nothing."""

    def __init__(self, cores: Sequence[int]) -> None:
        self.cores = cores
        self.usage: list[Array] = []  # for each round: the seconds that the cores worked and idled

    @contextmanager
    def round(self) -> Iterator[None]:
        before = self._counters()
        yield
        self.usage.append(self._counters() - before)

    def conditions(self, blocks: Sequence[Timed]) -> list[Conditions]:
        """For a result of one process. `blocks` are the last rounds."""
        worked, idled = np.sum(self.usage[-len(blocks) :], axis=0).tolist()
        return [Conditions(lost=lost_shares(blocks, len(self.cores), worked, idled))] if self.cores else []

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
    if not (counted and busy) or whole - busy - idled < COUNTER_SECONDS * math.sqrt(cores * len(blocks)):
        return [0.0] * len(blocks)
    stretch = 1 + idled / busy  # the counters are too coarse to say in which block the cores idled
    return [min(0.99, max(0.0, 1 - stretch * block.busy / (cores * block.seconds))) for block in blocks]
