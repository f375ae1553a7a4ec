"""What a case uses of the GPU: memory, time and energy."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from samestep.launch.card import ask, find_card
from samestep.results.records import GpuUse


@dataclass(frozen=True)
class Span:
    """Some steps. A figure is None where NVML gave no answer."""

    seconds: float
    percent: int | None  # of the time in which a kernel ran
    joules: float | None
    memory_bytes: int | None


class Meter:
    """Made before the worker starts. NVML counts for the whole card, so beside another program there are no figures."""

    def __init__(self, device: str) -> None:
        self.card = find_card() if device == "gpu" else None
        self.before = self._ask("MemoryInfo", "used")
        self.shared = bool(self._ask("ComputeRunningProcesses"))
        self.spans: list[Span] = []

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Around steps that follow each other closely."""
        energy, began = self._ask("TotalEnergyConsumption"), time.perf_counter()
        yield
        seconds, spent = time.perf_counter() - began, self._ask("TotalEnergyConsumption")
        joules = None if energy is None or spent is None else (spent - energy) / 1000
        self.spans.append(Span(seconds, self._ask("UtilizationRates", "gpu"), joules, self._ask("MemoryInfo", "used")))
        self.shared |= len(self._ask("ComputeRunningProcesses") or ()) > 1

    def use(self, step_seconds: float) -> GpuUse | None:
        if not self.card:
            return None
        if self.shared:
            return GpuUse(card=self.card.name, driver=self.card.driver, shared=True)
        peak = max((span.memory_bytes or 0 for span in self.spans), default=0)  # the frameworks' pools never shrink
        busy = _rate([(span.percent * span.seconds, span.seconds) for span in self.spans if span.percent is not None])
        watts = _rate([(span.joules, span.seconds) for span in self.spans if span.joules is not None])
        return GpuUse(
            card=self.card.name,
            driver=self.card.driver,
            peak_memory_bytes=peak - self.before if self.before is not None and peak > self.before else None,
            utilisation=busy and busy / 100,
            joules_per_step=watts and watts * step_seconds,
        )

    def _ask(self, figure: str, part: str = "") -> Any:
        answer = ask(f"DeviceGet{figure}", self.card.handle) if self.card else None
        return getattr(answer, part, answer)


def _rate(amounts_and_seconds: list[tuple[float, float]]) -> float | None:
    """None for less than a second, since the counters move about ten times in one."""
    amount, seconds = (sum(pair[place] for pair in amounts_and_seconds) for place in (0, 1))
    return amount / seconds if seconds >= 1 and amount > 0 else None
