"""The GPU as NVML sees it, from outside the frameworks."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from samestep.errors import Unavailable
from samestep.results.records import GpuUse


@dataclass(frozen=True)
class Card:
    handle: Any
    name: str
    driver: str
    newest_cuda: str  # that the driver can run
    memory_bytes: int | None
    compute_capability: str


def find_card() -> Card:
    """The card that workers will use, or Unavailable with the cause."""
    import pynvml as nvml

    try:
        nvml.nvmlInit()
    except nvml.NVMLError as error:
        if error.value == nvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH:
            raise Unavailable("the NVIDIA driver was upgraded while running; restart the machine") from None
        raise Unavailable(
            f"no NVIDIA driver was found ({error}); if there is a card, install its driver "
            "or give the container the GPU"
        ) from None
    first = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0].strip()
    try:
        handle = (
            nvml.nvmlDeviceGetHandleByIndex(int(first)) if first.isdecimal() else nvml.nvmlDeviceGetHandleByUUID(first)
        )
    except nvml.NVMLError:
        raise Unavailable("the NVIDIA driver shows no such card; check nvidia-smi and CUDA_VISIBLE_DEVICES") from None
    cuda = nvml.nvmlSystemGetCudaDriverVersion()
    return Card(
        handle,
        nvml.nvmlDeviceGetName(handle),
        nvml.nvmlSystemGetDriverVersion(),
        f"{cuda // 1000}.{cuda % 1000 // 10}",
        _reading(lambda: nvml.nvmlDeviceGetMemoryInfo(handle).total),
        "{}.{}".format(*nvml.nvmlDeviceGetCudaComputeCapability(handle)),
    )


class Meter:
    """Made before the worker starts. NVML counts for the whole card, so beside another program there are no figures."""

    def __init__(self, device: str) -> None:
        self.card = find_card() if device == "gpu" else None
        self.before = self.peak = self._ask("MemoryInfo", "used")
        self.shared = bool(self._ask("ComputeRunningProcesses"))
        self.seconds = self.joules = self.busy_seconds = 0.0

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Around steps that follow each other closely."""
        energy, began = self._ask("TotalEnergyConsumption"), time.perf_counter()
        yield
        seconds = time.perf_counter() - began
        self.seconds += seconds
        self.busy_seconds += seconds * self._ask("UtilizationRates", "gpu") / 100
        self.joules += (self._ask("TotalEnergyConsumption") - energy) / 1000
        self.peak = max(self.peak, self._ask("MemoryInfo", "used"))  # the frameworks' pools never shrink
        self.shared |= len(self._ask("ComputeRunningProcesses") or ()) > 1

    def use(self, step_seconds: float) -> GpuUse | None:
        if not self.card:
            return None
        if self.shared:
            return GpuUse(card=self.card.name, driver=self.card.driver, shared=True)
        counted = self.seconds >= 1  # the counters move about ten times a second
        return GpuUse(
            card=self.card.name,
            driver=self.card.driver,
            peak_memory_bytes=self.peak - self.before or None,
            utilisation=self.busy_seconds / self.seconds if counted and self.busy_seconds else None,
            joules_per_step=self.joules / self.seconds * step_seconds if counted and self.joules else None,
        )

    def _ask(self, figure: str, part: str = "") -> Any:
        if not (card := self.card):
            return 0
        import pynvml as nvml

        answer = _reading(lambda: getattr(nvml, f"nvmlDeviceGet{figure}")(card.handle))
        return 0 if answer is None else getattr(answer, part, answer)


def _reading(read: Callable[[], Any]) -> Any:
    """None where the card doesn't report the figure."""
    import pynvml as nvml

    try:
        return read()
    except nvml.NVMLError:
        return None
