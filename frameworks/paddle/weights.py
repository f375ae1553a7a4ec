"""A layer's weights, in and out of the harness's layout."""

from operator import attrgetter

import numpy as np
from paddle import nn

from samestep.worker.contract import Array, Layer

ATTRIBUTES = {
    "kernel": "weight",
    "table": "weight",
    "scale": "weight",
    "bias": "bias",
    "shift": "bias",
    "mean": "_mean",
    "variance": "_variance",
}
NESTED_ATTRIBUTES = {
    "lstm": {"kernel": "lstm.weight_ih_l0", "recurrent": "lstm.weight_hh_l0", "bias": "lstm.bias_ih_l0"},
    "attention": {
        "kernel": "project.weight",
        "bias": "project.bias",
        "output_kernel": "output.weight",
        "output_bias": "output.bias",
    },
}
AXES = {("conv2d", "kernel"): (3, 2, 0, 1), ("lstm", "kernel"): (1, 0), ("lstm", "recurrent"): (1, 0)}


def load(layer: Layer, part: nn.Layer, tensors: dict[str, Array]) -> None:
    for role in layer.weights:
        _getter(layer, role)(part).set_value(np.ascontiguousarray(tensors[role].transpose(_axes(layer, role))))


def export(layer: Layer, part: nn.Layer) -> dict[str, Array]:
    tensors = {
        role: _getter(layer, role)(part).numpy().transpose(np.argsort(_axes(layer, role))) for role in layer.weights
    }
    if layer.kind == "lstm":
        tensors["bias"] = tensors["bias"] + part.lstm.bias_hh_l0.numpy()
    return tensors


def _getter(layer: Layer, role: str) -> attrgetter:
    return attrgetter(NESTED_ATTRIBUTES.get(layer.kind, ATTRIBUTES)[role])


def _axes(layer: Layer, role: str) -> tuple[int, ...]:
    """The harness's axes, in Paddle's order."""
    return AXES.get((layer.kind, role), tuple(range(len(layer.weights[role]))))
