"""The machine of a run, without anything that names it or its owner."""

import platform
import re
from functools import cache as remembered
from pathlib import Path

import msgspec
import psutil

from samestep.cache import digest


class Machine(msgspec.Struct, frozen=True, kw_only=True):
    """A saved run's `machine_info`."""

    system: str
    release: str
    machine: str
    processor: str
    physical_cores: int
    memory_bytes: int
    python_version: str

    @property
    def identity(self) -> str:
        """The same for the same hardware, whatever its name, clock speed or kernel."""
        return digest(self.system, self.machine, self.processor, self.physical_cores, round(self.memory_bytes / 2**30))

    def __str__(self) -> str:
        return f"{self.processor}, {self.physical_cores} cores, {self.memory_bytes / 2**30:.0f} GiB, {self.system}"


@remembered
def this_machine() -> Machine:
    return Machine(
        system=platform.system(),
        release=platform.release().split("-")[0],  # a kernel's suffix can be its builder's name
        machine=platform.machine(),
        processor=_processor(),
        physical_cores=psutil.cpu_count(logical=False) or psutil.cpu_count() or 1,
        memory_bytes=psutil.virtual_memory().total,
        python_version=platform.python_version(),
    )


def _cpu_facts() -> dict[str, str]:
    return dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))


def _processor() -> str:
    if platform.system() != "Linux":
        import cpuinfo

        return cpuinfo.get_cpu_info().get("brand_raw", platform.machine())
    # Not py-cpuinfo, which takes a second here, and leaves out what tells one virtual "AMD EPYC" from another.
    facts = _cpu_facts()
    details = [f"{key} {facts[key]}" for key in ("cpu family", "model", "CPU implementer", "CPU part") if key in facts]
    return f"{facts.get('model name', platform.machine())} ({', '.join(details).removeprefix('cpu ')})"
