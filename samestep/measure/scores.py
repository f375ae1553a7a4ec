"""How good a model's predictions are, and how good guessing would be."""

import numpy as np

from samestep.graph.records import Array


def accuracy(logits: Array, labels: Array) -> float:
    return float(np.mean((logits[:, 0] > 0 if logits.shape[1] == 1 else logits.argmax(1)) == labels))


def error(outputs: Array | float, labels: Array, loss: str) -> float:
    """In the label's own unit."""
    errors = np.ravel(outputs) - labels.astype(np.float64)
    return float(np.abs(errors).mean() if loss == "absolute_error" else np.sqrt(np.square(errors).mean()))


def guessing(training_labels: Array, labels: Array, loss: str) -> float:
    """The accuracy or the error of giving every example the one answer that suits the training's labels best."""
    if training_labels.dtype.kind != "f":
        return float(np.mean(labels == np.bincount(training_labels).argmax()))
    return error(float((np.median if loss == "absolute_error" else np.mean)(training_labels)), labels, loss)
