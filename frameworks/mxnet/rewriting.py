"""Rewrites of a list of layers that leave its function and its gradients as they are."""

import math
from dataclasses import replace

from samestep.worker.contract import Layer

BLOCK = 16  # channels that oneDNN keeps side by side
_KEEP_ZEROS = ("relu", "tanh", "gelu", "batch_norm", "max_pool", "avg_pool", "global_avg_pool")
_DENSE = ("dense", "classifier")


def flatten_inside_dense(layers: tuple[Layer, ...]) -> list[Layer]:
    """Gluon's Dense flattens an image by itself, channels first. Its kernel is then stored in that order."""
    result: list[Layer] = []
    for layer in layers:
        if result and result[-1].kind == "flatten" and layer.kind in _DENSE:
            layer = replace(layer, input=result.pop().input)
        result.append(layer)
    return result


def pool_before_relu(layers: list[Layer]) -> list[Layer]:
    result: list[Layer] = []
    for layer in layers:
        if result and result[-1].kind == "relu" and layer.kind == "max_pool":
            result.insert(-1, layer)
        else:
            result.append(layer)
    return result


def whole_blocks(layers: list[Layer]) -> list[Layer]:
    """Round filters up to whole blocks, without which MXNet refuses oneDNN's direct convolution.

    The added filters and the weights that read them start at zero, so their gradients are zero for good.
    """
    result = list(layers)
    for start, layer in enumerate(layers):
        if layer.kind != "conv2d" or layer.output[-1] <= BLOCK // 4:  # the zeros would cost more than they save
            continue
        end = next((i for i in range(start + 1, len(layers)) if layers[i].kind not in _KEEP_ZEROS), None)
        if end and layers[end].kind in ("conv2d", *_DENSE):
            channels = BLOCK * math.ceil(layer.output[-1] / BLOCK)
            for i in range(start, end):
                result[i] = _reshaped(result[i], result[i].input[-1], channels)
                result[i + 1] = _reshaped(result[i + 1], channels, result[i + 1].output[-1])
    return result


def _reshaped(layer: Layer, channels_in: int, channels_out: int) -> Layer:
    layer = replace(layer, input=(*layer.input[:-1], channels_in), output=(*layer.output[:-1], channels_out))
    fan_in = (layer.window, layer.window, channels_in) if layer.kind == "conv2d" else (math.prod(layer.input),)
    weights = {role: (*fan_in, channels_out) if role == "kernel" else (channels_out,) for role in layer.weights}
    return replace(layer, weights=weights)
