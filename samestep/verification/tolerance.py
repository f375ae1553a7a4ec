"""How far an honest framework may be from the reference. docs/method.md has the measurements behind these."""

from dataclasses import dataclass

from samestep.contract import Job, walk


@dataclass(frozen=True)
class Tolerance:
    update: float
    loss: float


_SMOOTH = {"fp32": Tolerance(1e-4, 1e-5), "tf32": Tolerance(5e-3, 1e-3), "bf16": Tolerance(5e-2, 1e-2)}
_KINKED = {"fp32": Tolerance(1e-3, 1e-5), "tf32": Tolerance(5e-2, 1e-3), "bf16": Tolerance(2e-1, 1e-2)}
OUTPUT_TOLERANCE = {"fp32": 1e-4, "tf32": 1e-2, "bf16": 1e-1}


def has_kinks(job: Job) -> bool:
    """Whether rounding can flip a near-tie, and with it one example's share of a gradient."""
    return any(layer.kind in ("relu", "max_pool") for layer in walk(job.layers))


def tolerance(job: Job) -> Tolerance:
    """From the layer kinds and the precision alone."""
    loose = has_kinks(job) or any(layer.kind in ("conv2d", "batch_norm") for layer in walk(job.layers))
    return (_KINKED if loose else _SMOOTH)[job.precision]
