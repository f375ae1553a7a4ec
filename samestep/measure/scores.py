"""How good a model's predictions are, and how good guessing would be. Each token or pixel counts by itself."""

import numpy as np

from samestep.graph.operators import IGNORED
from samestep.graph.records import Array
from samestep.importers.losses import CLASS_LOSSES


def name_of(loss: str) -> str:
    """A model that computes its own loss is scored by that."""
    return "accuracy" if loss in CLASS_LOSSES else "error" if loss else "loss"


def accuracy(predictions: Array, labels: Array) -> float:
    """From classes, from a row of logits for each label, or from one logit for each of two classes."""
    labels, rows = labels.ravel(), predictions.reshape(labels.size, -1)
    if predictions.dtype.kind == "f" and rows.shape[1] == 1:
        return float(np.mean((rows[:, 0] > 0) == (labels > 0.5)))
    chosen = rows.argmax(1) if predictions.dtype.kind == "f" else rows[:, 0]
    return float(np.mean((chosen == labels)[labels != IGNORED]))


def error(outputs: Array | float, labels: Array, loss: str) -> float:
    """In the label's own unit."""
    errors = np.ravel(outputs) - labels.ravel().astype(np.float64)
    return float(np.abs(errors).mean() if loss == "absolute_error" else np.sqrt(np.square(errors).mean()))


def guessing(training_labels: Array, labels: Array, loss: str) -> float:
    """The accuracy or the error of giving every example the one answer that suits the training's labels best."""
    if loss in CLASS_LOSSES:
        known, asked = (each[each != IGNORED].round().astype(int) for each in (training_labels, labels))
        return float(np.mean(asked == np.bincount(known).argmax()))
    return error(float((np.median if loss == "absolute_error" else np.mean)(training_labels)), labels, loss)
