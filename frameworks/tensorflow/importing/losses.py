"""Which loss a Keras model trains with, and what that loss takes from its output."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from samestep.errors import BadInput
from samestep.graph.records import Array

CLASS_LOSSES = {"Softmax": "cross_entropy", "Sigmoid": "binary_cross_entropy"}
_NAMES = {
    **dict.fromkeys(("sparsecategoricalcrossentropy", "categoricalcrossentropy"), "cross_entropy"),
    **dict.fromkeys(("binarycrossentropy", "bce"), "binary_cross_entropy"),
    **dict.fromkeys(("meansquarederror", "mse"), "squared_error"),
    **dict.fromkeys(("meanabsoluteerror", "mae"), "absolute_error"),
}
_MOVES = ("Reshape", "Identity", "Transpose", "Squeeze", "Pack", "StridedSlice")


class Compiled:
    """What `compile` was told about the loss, as an object or as a file holds it."""

    def __init__(self, loss: Any) -> None:
        if isinstance(loss, list | tuple | dict) and len(loss) == 1:  # by the output's place or name
            (loss,) = loss.values() if isinstance(loss, dict) else loss
        if isinstance(loss, keras.Loss):
            loss = {"class_name": type(loss).__name__, "config": loss.get_config()}
        settings = loss.get("config") if isinstance(loss, dict) else getattr(loss, "__name__", loss)
        self.name = loss["class_name"] if isinstance(settings, dict) else str(settings or "")
        settings = settings if isinstance(settings, dict) else {}
        self.loss = _NAMES.get(self.name.replace("_", "").lower(), "")
        self.from_probabilities = self.loss in CLASS_LOSSES.values() and not settings.get("from_logits")
        usual = {"label_smoothing": 0, "ignore_class": None, "reduction": "sum_over_batch_size"}
        self.left_out = [name for name, value in usual.items() if settings.get(name, value) != value]

    def gives_probabilities(self, output: tf.Tensor) -> bool:
        return self.from_probabilities or bool(squashing(output))

    def logits(self, output: tf.Tensor, loss: str) -> tf.Tensor:
        """As Keras's cross-entropies find them: before the last activation, or else from clipped probabilities."""
        if loss not in CLASS_LOSSES.values() or not self.gives_probabilities(output):
            return output
        if hasattr(output, "_keras_logits"):
            return output._keras_logits
        if CLASS_LOSSES.get(output.op.type) == loss:
            return output.op.inputs[0]
        clipped = tf.clip_by_value(output, keras.config.epsilon(), 1 - keras.config.epsilon())
        return tf.math.log(clipped if loss == "cross_entropy" else clipped / (1 - clipped))


def squashing(output: tf.Tensor) -> str:
    """The loss that goes with the softmax or sigmoid in which it ends, if it does."""
    while output.op.type in _MOVES:
        output = output.op.inputs[0]
    return CLASS_LOSSES.get(output.op.type, "")


def implied(output: tf.Tensor, targets: Array | None) -> str:
    """A sigmoid also ends models that predict shares, such as pixels."""
    loss = squashing(output)
    return "" if loss == "binary_cross_entropy" and targets is not None and not np.isin(targets, (0, 1)).all() else loss


def as_classes(targets: Array, output: tf.Tensor) -> Array:
    """From one-hot rows, if it has those."""
    if targets.shape != tuple(output.shape):
        return targets
    if not (np.isin(targets, (0, 1)).all() and (targets.sum(-1) == 1).all()):
        raise BadInput(
            "its targets are not one-hot, and cross-entropy takes one class each; return `targets.argmax(-1)`"
        )
    return targets.argmax(-1)
