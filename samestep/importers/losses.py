"""The losses that a model file can name."""

from collections.abc import Callable

from samestep.graph import operators as op
from samestep.graph.building import Value

CLASS_LOSSES = ("cross_entropy", "binary_cross_entropy")
"""The others take numbers for labels."""

LOSSES: dict[str, Callable[[Value, Value], Value]] = {
    "cross_entropy": op.cross_entropy,
    "binary_cross_entropy": op.binary_cross_entropy,
    "squared_error": op.squared_error,
    "absolute_error": op.absolute_error,
}
