"""Weights into PyTorch's layout and back into the harness's."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from samestep.errors import Unsupported
from samestep.worker.contract import Job, Layer, Weights, walk

from .layers import Chain, Network

_AFFINE = {"kernel": "weight", "bias": "bias"}
_NORM = {"scale": "weight", "shift": "bias", "mean": "running_mean", "variance": "running_var"}
NAMES = {
    "dense": _AFFINE,
    "classifier": _AFFINE,
    "conv2d": _AFFINE,
    "batch_norm": _NORM,
    "layer_norm": _NORM,
    "embedding": {"table": "weight"},
    "positions": {"table": "weight"},
    "lstm": {"kernel": "lstm.weight_ih_l0", "recurrent": "lstm.weight_hh_l0", "bias": "lstm.bias_ih_l0"},
    "attention": {
        "kernel": "attention.in_proj_weight",
        "bias": "attention.in_proj_bias",
        "output_kernel": "attention.out_proj.weight",
        "output_bias": "attention.out_proj.bias",
    },
}


def load(job: Job, layers: Chain, weights: Weights, training: bool = True) -> Network:
    network = Network(job, layers, weights).train(training)
    for layer, module, views in _views(job, network):
        for role, view in views.items():
            view.copy_(torch.from_numpy(weights[layer.name][role]))
        if layer.kind == "batch_norm" and training:
            module.running_var *= _bessel(job, layer)
    return network


def export(job: Job, network: Network) -> Weights:
    """The weights of a network in training."""
    weights = {}
    for layer, module, views in _views(job, network):
        if layer.kind == "batch_norm":
            views["variance"] = views["variance"] / _bessel(job, layer)
        if layer.kind == "lstm":
            views["bias"] = views["bias"] + module.lstm.bias_hh_l0.detach()
        weights[layer.name] = {role: view.cpu().contiguous().numpy() for role, view in views.items()}
    return weights


def _views(job: Job, network: Network) -> Iterator[tuple[Layer, nn.Module, dict[str, Tensor]]]:
    """Each layer's tensors by role, sharing the module's memory but with the harness's axes."""
    modules = network.by_name()
    for layer in walk(job.layers):
        if layer.weights:
            module = modules[layer.name]
            state, names = module.state_dict(), NAMES[layer.kind]
            yield layer, module, {role: _view(role, state[names[role]]) for role in layer.weights}


def _view(role: str, tensor: Tensor) -> Tensor:
    if tensor.ndim == 4:
        return tensor.permute(2, 3, 1, 0)
    return tensor if role == "table" else tensor.t()


def _bessel(job: Job, layer: Layer) -> float:
    """PyTorch tracks the unbiased variance, which is this many times the biased one."""
    count = job.batch_size * math.prod(layer.input[:-1])
    if count == 1:
        raise Unsupported(f"PyTorch can't train {layer.name} on one value a channel; use a larger batch")
    return count / (count - 1)
