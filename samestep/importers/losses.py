"""The losses that a model file can name, and the one that an imported model's targets stand for."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from samestep.errors import BadInput
from samestep.graph import forms
from samestep.graph import operators as op
from samestep.graph.building import Value
from samestep.graph.records import FLOAT, INT, Array, Shape

CLASS_LOSSES = ("cross_entropy", "binary_cross_entropy")
"""The others take numbers for labels."""

LOSSES: dict[str, Callable[[Value, Value], Value]] = {
    "cross_entropy": op.cross_entropy,
    "binary_cross_entropy": op.binary_cross_entropy,
    "squared_error": op.squared_error,
    "absolute_error": op.absolute_error,
}


@dataclass(frozen=True)
class Objective:
    loss: str
    targets: Array  # one batch, in the shape and type that the loss takes
    axis: int = 1  # of the classes
    classes: int = 0

    def of(self, outputs: Value, targets: Value, counted: Value | None = None) -> Value:
        """The mean is over the places where `counted`, which has the targets' first axes, is not zero."""
        if counted:
            counted = forms.reshape(counted, counted.shape + (1,) * (targets.ndim - counted.ndim))
            targets = forms.where(counted, targets, op.IGNORED if self.loss == "cross_entropy" else 0)
        if counted and self.loss != "cross_entropy":
            faultless = -100 if self.loss == "binary_cross_entropy" else 0
            return self.of(forms.where(counted, outputs, faultless), targets) / forms.reduce_mean(counted)
        if self.loss != "cross_entropy":
            return LOSSES[self.loss](outputs, targets)
        # Data for each token or pixel often has places that don't count, whether or not the given batch does.
        ignoring = targets.ndim > 1 or bool(counted or (self.targets == op.IGNORED).any())
        return op.cross_entropy_along(outputs, targets, self.axis, ignoring)


def objective(outputs: Shape, targets: Array, named: str, channels_last: bool) -> Objective:
    """Whole numbers are classes on the axis that they lack, and fractions are to be predicted, unless it is `named`."""
    alike = _sizes(targets.shape) == _sizes(outputs)
    loss = named or ("squared_error" if targets.dtype.kind == "f" else CLASS_LOSSES[alike])
    misfit = f"targets of shape {targets.shape} and type {targets.dtype} don't fit an output of shape {outputs}"
    if loss != "cross_entropy":
        if not alike:
            advice = "for classes, make them whole numbers" if targets.ndim < len(outputs) else "give them its shape"
            raise BadInput(f"{misfit}; {advice}")
        if loss == "binary_cross_entropy" and not (targets.min() >= 0 and targets.max() <= 1):
            raise BadInput(f"{misfit}; make them floats to predict them, or 0 and 1 for two classes")
        return Objective(loss, targets.reshape(outputs).astype(FLOAT), classes=2 * (loss in CLASS_LOSSES))
    last = len(outputs) - 1
    likeliest = [1, last] if last > 2 and not channels_last else [last, 1]
    fitting = [
        axis
        for axis in [*likeliest, *range(2, last)]
        if 0 < axis <= last and outputs[axis] > 1 and _sizes(op.with_size(outputs, axis)) == _sizes(targets.shape)
    ]
    if not fitting or (targets != np.round(targets)).any():
        raise BadInput(f"{misfit}; classes are whole numbers, with every axis of the output but one")
    axis, counted = fitting[0], targets[targets != op.IGNORED]
    if not counted.size or counted.min() < 0 or counted.max() >= outputs[axis]:
        raise BadInput(f"the targets must be classes from 0 to {outputs[axis] - 1:,}, or {op.IGNORED} where ignored")
    return Objective(loss, targets.reshape(op.with_size(outputs, axis)).astype(INT), axis, outputs[axis])


def _sizes(shape: Shape) -> list[int]:
    return [*shape[:1], *(size for size in shape[1:] if size != 1)]
