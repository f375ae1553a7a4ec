"""The physical cores that this process may use."""

import contextlib
import os
from pathlib import Path

import psutil

from samestep.launch.nodes.agent import physical_cores

CAN_PIN = hasattr(os, "sched_setaffinity")


def usable_cores(system: Path = Path("/")) -> list[int]:
    """One CPU number for each physical core within the affinity mask, the best first, as far as the quota goes."""
    if not CAN_PIN:
        return list(range(psutil.cpu_count(logical=False) or 1))
    limit = quota(system)
    return physical_cores(system)[: None if limit is None else max(1, int(limit))]


def quota(system: Path = Path("/")) -> float | None:
    """The cores' worth of time that this process's control groups allow, if they set a limit."""
    memberships = system / "proc/self/cgroup"
    limits = []
    for line in memberships.read_text().splitlines() if memberships.exists() else []:
        _, controllers, group = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)  # version 1 or 2
        own = Path(group.lstrip("/"))
        for ancestor in (own, *own.parents):
            folder = system / "sys/fs/cgroup" / ("cpu" if controllers else "") / ancestor
            with contextlib.suppress(OSError):
                allowed, period = " ".join((folder / name).read_text() for name in files).split()
                if allowed not in ("max", "-1"):
                    limits.append(int(allowed) / int(period))
    return min(limits, default=None)
