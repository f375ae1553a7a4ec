"""The CPU time of a worker with its children, which must not be taken for other programs."""

from __future__ import annotations

import contextlib
import os
import resource
import time
from pathlib import Path


def cpu_seconds() -> float:
    ended = resource.getrusage(resource.RUSAGE_CHILDREN)
    return _of_living_children(os.getpid()) + ended.ru_utime + ended.ru_stime + time.process_time()


def _of_living_children(parent: int) -> float:
    """And of theirs. Only Linux lists them."""
    seconds = 0.0
    with contextlib.suppress(OSError):  # a thread or a process may end meanwhile
        for listing in Path(f"/proc/{parent}/task").glob("*/children"):
            for child in map(int, listing.read_text().split()):
                clock = ~child << 3 | 2  # what clock_getcpuclockid gives, which Python lacks
                seconds += time.clock_gettime(clock) + _of_living_children(child)
    return seconds
