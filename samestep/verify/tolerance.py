"""How far an honest framework may be from the reference. docs/method.md has the measurements behind these."""

from dataclasses import dataclass

from samestep.worker.contract import Job, walk

KINKS = {"relu", "max_pool"}


@dataclass(frozen=True)
class Tolerance:
    update: float
    loss: float
    layer_floor: float  # an update counts as at least this share of its layer's: smaller ones drown in rounding
    output: float  # of a prediction


def has_kinks(job: Job) -> bool:
    """Whether rounding can flip a near-tie, and with it one example's share of a gradient."""
    return any(layer.kind in KINKS for layer in walk(job.layers))


def tolerance(job: Job) -> Tolerance:
    """From the layer kinds and the precision alone."""
    kinds = {layer.kind for layer in walk(job.layers)}
    loose = not kinds.isdisjoint({*KINKS, "conv2d", "batch_norm"})
    if job.precision == "fp32":
        return Tolerance(1e-3 if loose else 1e-4, loss=1e-5, layer_floor=0.01, output=1e-4)
    loose |= "attention" in kinds
    if job.precision == "tf32":
        return Tolerance(5e-2 if loose else 5e-3, loss=1e-3, layer_floor=0.1, output=1e-2)
    return Tolerance(2e-1 if loose else 5e-2, loss=1e-2, layer_floor=1, output=1e-1)
