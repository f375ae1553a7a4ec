"""How far an honest framework may be from the reference. docs/method.md has the measurements behind these."""

from dataclasses import dataclass, replace

from samestep.graph.records import Graph

KINKS = {"relu": (0,), "leaky_relu": (0,), "absolute": (0,), "clip": ("low", "high")}
"""Where each operator's slope jumps: at a number, or at one of its settings."""
CHOICES = {"max_pool", "maximum", "reduce_max", "absolute_error"}

FORMULA = 1e-4
"""For the optimizer's own arithmetic, which is float32 at every precision."""


@dataclass(frozen=True)
class Tolerance:
    update: float
    loss: float
    output: float  # of a prediction
    rounding: float  # how far the reference disturbs each tensor to learn what rounding does to a gradient

    @property
    def after_training(self) -> "Tolerance":
        """The weights are then the worker's own, which nobody has kept away from kinks and cancellations."""
        return replace(self, update=min(30 * self.update, 0.3), loss=min(30 * self.loss, 0.03))


def has_kinks(graph: Graph) -> bool:
    """Whether rounding can flip a near-tie, and with it one example's share of a gradient."""
    return not graph.operators.isdisjoint({*KINKS, *CHOICES})


def tolerance(graph: Graph, precision: str) -> Tolerance:
    """From the operators and the precision alone."""
    loose = has_kinks(graph) or not graph.operators.isdisjoint({"conv", "conv_transpose", "batch_norm"})
    if precision == "fp32":
        return Tolerance(1e-3 if loose else 1e-4, loss=1e-5, output=1e-4, rounding=5e-7)
    loose |= "attention" in graph.operators
    if precision == "tf32":
        return Tolerance(5e-2 if loose else 5e-3, loss=1e-3, output=1e-2, rounding=2e-4)
    return Tolerance(2e-1 if loose else 5e-2, loss=1e-2, output=1e-1, rounding=2e-3)
