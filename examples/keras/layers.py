"""A job's layers as a functional Keras model."""

from typing import Any

import keras
import numpy as np
from keras import layers, ops

from samestep.errors import Unsupported
from samestep.worker.contract import Array, Job, Layer, Weights, walk

Tensor = Any

# In the order of Keras's get_weights.
ROLES = ("table", "kernel", "recurrent", "bias", "scale", "shift", "mean", "variance")


class Positions(layers.Layer):
    def build(self, shape: tuple[int, ...]) -> None:
        self.table = self.add_weight(shape=shape[1:], initializer="zeros")

    def call(self, x: Tensor) -> Tensor:
        return x + self.table


class GivenDropout(layers.Layer):
    def __init__(self, mask: Array) -> None:
        super().__init__()
        self.factors = mask

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        return x * ops.convert_to_tensor(self.factors, self.compute_dtype) if training else x


def build(job: Job, weights: Weights) -> keras.Model:
    first = job.layers[0]
    inputs = keras.Input(first.input, dtype="int32" if first.kind == "embedding" else "float32")
    real = ops.not_equal(inputs, 0) if job.padded else None
    model = keras.Model(inputs, apply_all(job.layers, inputs, real, weights))
    for layer in walk(job.layers):
        if layer.weights:
            model.get_layer(name_of(layer)).set_weights(to_keras(layer, weights[layer.name]))
    return model


def read_weights(job: Job, model: keras.Model) -> Weights:
    weighted = (layer for layer in walk(job.layers) if layer.weights)
    return {layer.name: from_keras(layer, model.get_layer(name_of(layer)).get_weights()) for layer in weighted}


def name_of(layer: Layer) -> str:
    """Keras allows no slash in a name, and PyTorch no dot."""
    return layer.name.replace("/", "_").replace(".", "_")


def apply_all(stack: tuple[Layer, ...], x: Tensor, real: Tensor | None, weights: Weights) -> Tensor:
    for layer in stack:
        x = apply(layer, x, real, weights)
    return x


def apply(layer: Layer, x: Tensor, real: Tensor | None, weights: Weights) -> Tensor:
    """`real` is (batch, tokens), and false where a text is padded."""
    name, size = name_of(layer), layer.output[-1]
    match layer.kind:
        case "dense" | "classifier":
            return layers.Dense(size, name=name)(x)
        case "relu" | "tanh" | "sigmoid":
            return layers.Activation(layer.kind)(x)
        case "gelu":
            return ops.gelu(x, approximate=True)
        case "dropout":
            mask = weights.get(layer.name, {}).get("mask")
            return layers.Dropout(layer.rate)(x) if mask is None else GivenDropout(mask)(x)
        case "batch_norm":
            return layers.BatchNormalization(momentum=layer.momentum, epsilon=layer.epsilon, name=name)(x)
        case "layer_norm":
            return layers.LayerNormalization(epsilon=layer.epsilon, name=name)(x)
        case "conv2d":
            same = layer.stride == 1 and layer.window == 2 * layer.padding + 1
            padding, x = ("same", x) if same else ("valid", pad(x, layer.padding, 0.0))
            return layers.Conv2D(
                size, layer.window, layer.stride, padding, use_bias="bias" in layer.weights, name=name
            )(x)
        case "max_pool":
            return layers.MaxPooling2D(layer.window, layer.stride)(pad(x, layer.padding, -np.inf))
        case "avg_pool":
            return layers.AveragePooling2D(layer.window, layer.stride)(pad(x, layer.padding, 0.0))
        case "global_avg_pool":
            return layers.GlobalAveragePooling2D()(x)
        case "flatten":
            return layers.Flatten()(x)
        case "embedding":
            return layers.Embedding(*layer.weights["table"], name=name)(x)
        case "positions":
            return Positions(name=name)(x)
        case "lstm":
            if layer.sequence or real is None:
                return layers.LSTM(size, return_sequences=layer.sequence, name=name)(x)
            # A mask would rule out cuDNN, so the LSTM runs on over the padding.
            outputs = layers.LSTM(size, return_sequences=True, name=name)(x)
            last = ops.sum(ops.cast(real, "int32"), axis=1) - 1
            return ops.take_along_axis(outputs, last[:, None, None], axis=1)[:, 0]
        case "attention":
            attention = layers.MultiHeadAttention(layer.heads, size // layer.heads, name=name)
            return attention(x, x, attention_mask=None if real is None else real[:, None, :])
        case "token_pool":
            return layers.GlobalAveragePooling1D()(x, mask=real)
        case "residual":
            return apply_all(layer.layers, x, real, weights) + apply_all(layer.shortcut, x, real, weights)
    raise Unsupported(f"the Keras adapter has no {layer.kind} layer; add it to layers.py")


def pad(x: Tensor, pixels: int, value: float) -> Tensor:
    return ops.pad(x, [(0, 0), (pixels, pixels), (pixels, pixels), (0, 0)], constant_values=value) if pixels else x


def to_keras(layer: Layer, roles: dict[str, Array]) -> list[Array]:
    if layer.kind != "attention":
        return [roles[role] for role in ROLES if role in layer.weights]
    # Keras keeps queries, keys and values apart, each with an axis for the heads.
    size, heads = layer.output[-1], layer.heads
    kernels, biases = roles["kernel"].reshape(size, 3, heads, -1), roles["bias"].reshape(3, heads, -1)
    projections = [array for part in range(3) for array in (kernels[:, part], biases[part])]
    return [*projections, roles["output_kernel"].reshape(heads, -1, size), roles["output_bias"]]


def from_keras(layer: Layer, arrays: list[Array]) -> dict[str, Array]:
    if layer.kind != "attention":
        return dict(zip((role for role in ROLES if role in layer.weights), arrays, strict=True))
    roles = {
        "kernel": np.stack(arrays[0:6:2], axis=1),
        "bias": np.stack(arrays[1:6:2]),
        "output_kernel": arrays[6],
        "output_bias": arrays[7],
    }
    return {role: array.reshape(layer.weights[role]) for role, array in roles.items()}
