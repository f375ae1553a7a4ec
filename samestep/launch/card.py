"""The GPU that workers will use, as NVML sees it from outside the frameworks."""

import os
from dataclasses import dataclass
from typing import Any

from samestep.environments.manifest import Manifest
from samestep.errors import Unavailable

AMPERE = 8, 0  # the first cards with arithmetic in tf32 and bf16


@dataclass(frozen=True)
class Card:
    """A card, or one MIG slice of it. What the driver doesn't report is None."""

    handle: Any
    name: str
    driver: str
    newest_cuda: str  # that the driver can run
    memory_bytes: int | None
    capability: tuple[int, int] | None

    @property
    def compute_capability(self) -> str:
        return "{}.{}".format(*self.capability) if self.capability else "unknown"

    def check_precision(self, precision: str) -> None:
        """Raise Unavailable where a framework would accept the precision and then compute in fp32."""
        if precision != "fp32" and (self.capability or (0, 0)) < AMPERE:
            raise Unavailable(
                f"{precision} needs a card of compute capability 8.0 or higher, and that of the {self.name} "
                f"is {self.compute_capability}; use --precision fp32"
            )

    def variables_for(self, manifest: Manifest) -> dict[str, str]:
        """What the pinned build needs on this card. Kernels run on later cards too, but only of their generation."""
        newest = manifest.gpu_build.newest_kernels
        if not (newest and self.capability and self.capability > newest):
            return {}
        if self.capability[0] > newest[0]:
            raise Unavailable(
                f"{manifest.title}'s build has kernels up to compute capability {newest[0]}.{newest[1]}, and the "
                f"{self.name} has {self.compute_capability}; use an older card, or a build of your own with --python"
            )
        return manifest.gpu_build.beyond_kernels


def visible_card() -> str:
    """The number or the UUID of the first card that CUDA shows."""
    return os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0].strip()


def find_card() -> Card:
    """Raises Unavailable, with the cause."""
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
    first = visible_card()
    handle = ask("DeviceGetHandleByIndex", int(first)) if first.isdecimal() else ask("DeviceGetHandleByUUID", first)
    if handle is None:
        raise Unavailable("the NVIDIA driver shows no such card; check nvidia-smi and CUDA_VISIBLE_DEVICES")
    whole = ask("DeviceGetDeviceHandleFromMigDeviceHandle", handle) or handle  # a slice has no capability of its own
    cuda, memory = ask("SystemGetCudaDriverVersion"), ask("DeviceGetMemoryInfo", handle)
    return Card(
        handle,
        ask("DeviceGetName", handle) or ask("DeviceGetName", whole) or "NVIDIA GPU",
        ask("SystemGetDriverVersion") or "unknown",
        f"{cuda // 1000}.{cuda % 1000 // 10}" if cuda else "unknown",
        memory.total if memory else None,
        ask("DeviceGetCudaComputeCapability", whole),
    )


def ask(question: str, *arguments: object) -> Any:
    """NVML's answer, or None where it has none: any call can be unsupported, forbidden or meet a lost card."""
    import pynvml as nvml

    try:
        return getattr(nvml, f"nvml{question}")(*arguments)
    except nvml.NVMLError:
        return None
