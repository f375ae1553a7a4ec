"""What a case uses of the GPU: memory, time and energy."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from samestep.launch.card import ask, find_card
from samestep.results.records import GpuUse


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
        answer = ask(f"DeviceGet{figure}", self.card.handle) if self.card else None
        return 0 if answer is None else getattr(answer, part, answer)
