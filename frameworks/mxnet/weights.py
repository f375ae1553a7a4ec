"""Weights between the harness's layout and Gluon's parameters."""

import math
from dataclasses import dataclass
from operator import attrgetter

import numpy as np
from mxnet import nd
from mxnet.gluon import HybridBlock, Parameter

from samestep.worker.contract import Array, Job, Layer

_PARAMETERS = {
    "kernel": "weight",
    "table": "weight",
    "bias": "bias",
    "scale": "gamma",
    "shift": "beta",
    "mean": "running_mean",
    "variance": "running_var",
}
_NESTED_PARAMETERS = {
    "lstm": {"kernel": "lstm.l0_i2h_weight", "recurrent": "lstm.l0_h2h_weight", "bias": "lstm.l0_i2h_bias"},
    "attention": {
        "kernel": "project.weight",
        "bias": "project.bias",
        "output_kernel": "output.weight",
        "output_bias": "output.bias",
    },
}


@dataclass(frozen=True)
class Placed:
    """A layer with weights, and the block that holds them."""

    layer: Layer
    built: Layer  # the same, perhaps with channels of zeros added
    block: HybridBlock
    job: Job

    def load(self, tensors: dict[str, Array], training: bool) -> None:
        for role in self.layer.weights:
            stored = np.zeros(self._parameter(role).shape, np.float32)
            self._own_part(role, stored)[...] = _in_gluon_order(self.layer, role, tensors[role])
            if role == "variance" and training:
                stored *= self._variance_factor()
            self._parameter(role).set_data(nd.array(stored))

    def export(self) -> dict[str, Array]:
        tensors = {role: np.empty(shape, np.float32) for role, shape in self.layer.weights.items()}
        for role, tensor in tensors.items():
            stored = self._parameter(role).data().asnumpy()
            _in_gluon_order(self.layer, role, tensor)[...] = self._own_part(role, stored)
        if self.layer.kind == "lstm":
            tensors["bias"] += self.block.lstm.l0_h2h_bias.data().asnumpy()
        if self.layer.kind == "batch_norm":
            tensors["variance"] /= self._variance_factor()
        return tensors

    def _parameter(self, role: str) -> Parameter:
        return attrgetter(_NESTED_PARAMETERS.get(self.layer.kind, _PARAMETERS)[role])(self.block)

    def _own_part(self, role: str, stored: Array) -> Array:
        """A view of a parameter's values, shaped as by `_in_gluon_order` and without the added channels."""
        whole, own = (
            _in_gluon_order(each, role, np.empty(each.weights[role])).shape for each in (self.built, self.layer)
        )
        return stored.reshape(whole)[tuple(map(slice, own))]

    def _variance_factor(self) -> float:
        """cuDNN tracks the unbiased variance, the CPU the biased one."""
        count = self.job.batch_size * math.prod(self.layer.input[:-1])
        return count / max(count - 1, 1) if self.job.device == "gpu" else 1


def _in_gluon_order(layer: Layer, role: str, tensor: Array) -> Array:
    """A view of a tensor of the harness whose elements read in the order of Gluon's parameter."""
    if layer.kind == "attention" and role in ("kernel", "bias"):  # head by head: query, key, value
        return tensor.T.reshape(3, layer.heads, -1, *tensor.shape[:-1]).swapaxes(0, 1)
    if role == "kernel" and len(layer.input) == 3:  # a convolution, or a dense layer straight on an image
        return tensor.reshape(-1, layer.input[-1], layer.output[-1]).T
    return tensor if role == "table" else tensor.T
