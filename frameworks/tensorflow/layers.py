"""The table of layer kinds, and the network that they make."""

from collections.abc import Callable, Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from samestep.worker.contract import PADDING, Array, Job, Layer, Weights, walk

Kinds = Mapping[str, Callable[[Layer], layers.Layer]]


class Positions(layers.Layer):
    def __init__(self, layer: Layer) -> None:
        super().__init__()
        self.table = self.add_weight(shape=layer.input, initializer="zeros")

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return x + self.table


class GivenDropout(layers.Layer):
    def __init__(self, factors: Array) -> None:
        super().__init__()
        self.factors = tf.constant(factors)

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        return x * tf.cast(self.factors, x.dtype) if training else x


def _same(layer: Layer) -> bool:
    """Whether Keras's "same" is this convolution's padding. At a stride it pads one side more than the other."""
    return layer.kind == "conv2d" and layer.stride == 1 and layer.window == 2 * layer.padding + 1


def _padded(x: tf.Tensor, layer: Layer) -> tf.Tensor:
    if not layer.padding or _same(layer):
        return x
    edge = (layer.padding, layer.padding)
    value = -np.inf if layer.kind == "max_pool" else 0.0
    return keras.ops.pad(x, ((0, 0), edge, edge, (0, 0)), constant_values=value)


def conv2d(layer: Layer, kind: type[layers.Conv2D] = layers.Conv2D) -> layers.Conv2D:
    padding = "same" if _same(layer) else "valid"
    return kind(layer.output[-1], layer.window, layer.stride, padding, use_bias="bias" in layer.weights)


KINDS: Kinds = {
    "dense": lambda layer: layers.Dense(layer.output[-1]),
    "relu": lambda _: layers.Activation("relu"),
    "tanh": lambda _: layers.Activation("tanh"),
    "sigmoid": lambda _: layers.Activation("sigmoid"),
    "gelu": lambda _: layers.Activation(lambda x: keras.ops.gelu(x, approximate=True)),
    "dropout": lambda layer: layers.Dropout(layer.rate),
    "batch_norm": lambda layer: layers.BatchNormalization(momentum=layer.momentum, epsilon=layer.epsilon),
    "layer_norm": lambda layer: layers.LayerNormalization(epsilon=layer.epsilon),
    "conv2d": conv2d,
    "max_pool": lambda layer: layers.MaxPooling2D(layer.window, layer.stride),
    "avg_pool": lambda layer: layers.AveragePooling2D(layer.window, layer.stride),
    "global_avg_pool": lambda _: layers.GlobalAveragePooling2D(),
    "flatten": lambda _: layers.Flatten(),
    "embedding": lambda layer: layers.Embedding(*layer.weights["table"]),
    "positions": Positions,
    "lstm": lambda layer: layers.LSTM(layer.output[-1], return_sequences=layer.sequence),
    "attention": lambda layer: layers.MultiHeadAttention(layer.heads, layer.input[-1] // layer.heads),
    "token_pool": lambda _: layers.GlobalAveragePooling1D(),
    "residual": lambda _: layers.Add(),
    "classifier": lambda layer: layers.Dense(layer.output[-1]),
}


class Network:
    """The job's layers with their weights. Call it on a tensor, or on a keras.Input to make a keras.Model."""

    def __init__(self, job: Job, weights: Weights, kinds: Kinds = KINDS) -> None:
        self.job = job
        self.parts: dict[str, layers.Layer] = {}
        for layer in walk(job.layers):
            tensors = weights.get(layer.name, {})
            part = GivenDropout(tensors["mask"]) if "mask" in tensors else kinds[layer.kind](layer)
            if layer.weights:
                _load(part, layer, tensors)
            self.parts[layer.name] = part

    def __call__(self, x: tf.Tensor, **mode: bool) -> tf.Tensor:
        """`mode` is `training`, or nothing on a keras.Input, where a given value would override fit's."""
        # Not Embedding's mask_zero: Keras 3.16 loses that mask after an LSTM.
        real = keras.ops.not_equal(x, PADDING) if self.job.padded else None
        y = self._chain(self.job.layers, x, real, mode)
        return keras.ops.cast(y, "float32")  # for the loss under mixed precision

    def _chain(
        self, chain: tuple[Layer, ...], x: tf.Tensor, real: tf.Tensor | None, mode: dict[str, bool]
    ) -> tf.Tensor:
        for layer in chain:
            part = self.parts[layer.name]
            if layer.kind == "residual":
                x = part([self._chain(branch, x, real, mode) for branch in (layer.layers, layer.shortcut)])
            elif layer.kind == "attention":
                x = part(x, x, value_mask=real)
            elif layer.kind in ("lstm", "token_pool"):
                x = part(x, mask=real)
            else:
                x = part(_padded(x, layer), **mode)
        return x

    @property
    def trainable(self) -> list[keras.Variable]:
        return [variable for part in self.parts.values() for variable in part.trainable_weights]

    def weights(self) -> Weights:
        learners = (layer for layer in walk(self.job.layers) if layer.weights)
        return {layer.name: _export(self.parts[layer.name], layer) for layer in learners}

    def device(self) -> str:
        return tf.DeviceSpec.from_string(self.trainable[0].value.device).device_type.lower()


def _load(part: layers.Layer, layer: Layer, tensors: dict[str, Array]) -> None:
    """Keras lists a layer's weights in the harness's order, but keeps queries, keys and values apart."""
    shape = (None, *layer.input)
    arrays: list[Any] = [tensors[role] for role in layer.weights]
    if isinstance(part, layers.MultiHeadAttention):
        part.build(shape, shape)
        pairs = zip(np.split(arrays[0], 3, axis=1), np.split(arrays[1], 3), strict=True)
        arrays = [array for pair in pairs for array in pair] + arrays[2:]
    elif layer.kind == "conv2d":  # which gets its input already padded
        part.build((None, None, None, layer.input[-1]))
    else:
        part.build(shape)
    for variable, array in zip(part.weights, arrays, strict=True):
        variable.assign(array.reshape(variable.shape))


def _export(part: layers.Layer, layer: Layer) -> dict[str, Array]:
    arrays = part.get_weights()
    if isinstance(part, layers.MultiHeadAttention):
        arrays = [np.stack(arrays[0:6:2], axis=1), np.stack(arrays[1:6:2]), *arrays[6:]]
    return {role: array.reshape(shape) for (role, shape), array in zip(layer.weights.items(), arrays, strict=True)}
