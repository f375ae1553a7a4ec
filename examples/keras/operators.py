"""The table of operators, on keras.ops. samestep writes out in these whatever else a graph has."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from samestep.graph.records import Graph

Tensor = Any
Axes = Sequence[int]
Pads = Sequence[Sequence[int]]

RECURRENT = {"lstm": keras.layers.LSTM, "gru": keras.layers.GRU}
RECURRENT_SETTINGS = {
    "return_sequences": True,
    "return_state": True,
    "kernel_initializer": "zeros",  # the layer's own weights are never used
    "recurrent_initializer": "zeros",
}


def padded(images: Tensor, pads: Pads, value: float = 0.0) -> Tensor:
    return ops.pad(images, ((0, 0), *pads, (0, 0)), constant_values=value) if np.any(pads) else images


def biased(y: Tensor, bias: Tensor | None) -> Tensor:
    return y if bias is None else ops.add(y, bias)


class Operators:
    """Images have their channels last, by the manifest's rewrite."""

    def __init__(self, graph: Graph, seeds: keras.random.SeedGenerator, dropping: keras.Variable, unroll: bool) -> None:
        self.seeds, self.dropping, self.recurrent = seeds, dropping, {}
        for node in graph.nodes:
            if node.operator in RECURRENT:  # a layer can't be built while a step is traced
                size, units = (graph.shape(name)[0] for name in node.inputs[1:3])
                layer = RECURRENT[node.operator](units, unroll=unroll, **RECURRENT_SETTINGS)
                layer.build((None, None, size))
                self.recurrent[node.operator, size, units] = layer

    add, sub, mul, div, matmul = map(staticmethod, (ops.add, ops.subtract, ops.multiply, ops.divide, ops.matmul))
    equal, less, where, cast = map(staticmethod, (ops.equal, ops.less, ops.where, ops.cast))
    logical_and, logical_not = map(staticmethod, (ops.logical_and, ops.logical_not))
    exp, log, sin, cos, erf, floor = map(staticmethod, (ops.exp, ops.log, ops.sin, ops.cos, ops.erf, ops.floor))
    tanh, sigmoid, softplus, relu = map(staticmethod, (ops.tanh, ops.sigmoid, ops.softplus, ops.relu))
    silu, gelu, softmax, log_softmax = map(staticmethod, (ops.silu, ops.gelu, ops.softmax, ops.log_softmax))
    transpose, broadcast, flip = map(staticmethod, (ops.transpose, ops.broadcast_to, ops.flip))
    gather, take_along, argmax, cumsum = map(staticmethod, (ops.take, ops.take_along_axis, ops.argmax, ops.cumsum))
    stop_gradient, layer_norm = map(staticmethod, (ops.stop_gradient, ops.layer_normalization))

    def power(self, x: Tensor, exponent: float) -> Tensor:
        return ops.power(x, exponent)

    def dropout(self, x: Tensor, rate: float) -> Tensor:
        """keras.random.dropout takes its rate as a number, which a compiled step could not change."""
        share = ops.multiply(self.dropping, rate)
        kept = keras.random.uniform(ops.shape(x), seed=self.seeds) >= share
        return ops.where(kept, ops.divide(x, ops.cast(1 - share, x.dtype)), 0.0)

    def reshape(self, x: Tensor, shape: Axes) -> Tensor:
        return ops.reshape(x, shape)

    def concat(self, *parts: Tensor, axis: int) -> Tensor:
        return ops.concatenate(parts, axis)

    def split(self, x: Tensor, axis: int, sizes: Axes) -> list[Tensor]:
        return ops.split(x, np.cumsum(sizes)[:-1].tolist(), axis)

    def narrow(self, x: Tensor, axis: int, start: int, stop: int, step: int) -> Tensor:
        return x[(*[slice(None)] * axis, slice(start, stop, step))]

    def pad(self, x: Tensor, pads: Pads, value: float) -> Tensor:
        return ops.pad(x, pads, constant_values=np.array(value, ops.dtype(x)).item())

    def reduce_sum(self, x: Tensor, axes: Axes, keepdims: bool) -> Tensor:
        return ops.sum(x, axes, keepdims)

    def reduce_max(self, x: Tensor, axes: Axes, keepdims: bool) -> Tensor:
        return ops.max(x, axes, keepdims)

    def linear(self, x: Tensor, kernel: Tensor, bias: Tensor | None) -> Tensor:
        return biased(ops.matmul(x, kernel), bias)

    def conv(self, x: Tensor, kernel: Tensor, bias: Tensor | None, channels_last: bool, **settings: Any) -> Tensor:
        if not channels_last:  # as in a conv_transpose that was written out
            y = self.conv(ops.moveaxis(x, 1, 3), ops.transpose(kernel, (2, 3, 1, 0)), bias, True, **settings)
            return ops.moveaxis(y, 3, 1)
        x, kernel = padded(x, settings["pads"]), ops.cast(kernel, x.dtype)  # its shape tells the groups
        return biased(ops.conv(x, kernel, settings["strides"], dilation_rate=settings["dilations"]), bias)

    def max_pool(self, x: Tensor, window: Axes, strides: Axes, pads: Pads, **_: Any) -> Tensor:
        return ops.max_pool(padded(x, pads, -np.inf), window, strides)

    def avg_pool(self, x: Tensor, window: Axes, strides: Axes, pads: Pads, **_: Any) -> Tensor:
        return ops.average_pool(padded(x, pads), window, strides)

    def batch_norm(
        self, x: Tensor, scale: Tensor, shift: Tensor, mean: Tensor, variance: Tensor, **settings: Any
    ) -> tuple[Tensor, Tensor, Tensor]:
        wide, old = ops.cast(x, "float32"), settings["momentum"]
        own_mean, own_variance = ops.moments(wide, [*range(ops.ndim(x) - 1)])
        scale, shift = ops.cast(scale, "float32"), ops.cast(shift, "float32")
        y = ops.batch_normalization(wide, own_mean, own_variance, -1, shift, scale, settings["epsilon"])
        own_mean, own_variance = map(ops.stop_gradient, (own_mean, own_variance * settings["variance_factor"]))
        return ops.cast(y, x.dtype), mean * old + own_mean * (1 - old), variance * old + own_variance * (1 - old)

    def lstm(self, x: Tensor, kernel: Tensor, recurrent: Tensor, bias: Tensor, *states: Tensor | None) -> Any:
        return self._recur("lstm", x, (kernel, recurrent, bias), states)

    def gru(
        self, x: Tensor, kernel: Tensor, recurrent: Tensor, bias: Tensor, recurrent_bias: Tensor, hidden: Tensor | None
    ) -> Any:
        gates = (ops.split(each, 3, axis=1) for each in (kernel, recurrent, ops.stack([bias, recurrent_bias])))
        return self._recur("gru", x, [ops.concatenate([z, r, n], axis=1) for r, z, n in gates], [hidden])

    def _recur(self, kind: str, x: Tensor, weights: Sequence[Tensor], states: Sequence[Tensor | None]) -> Any:
        """Keras's layer, with these weights in the place of its own."""
        size, units = weights[0].shape[0], weights[1].shape[0]
        layer, weights = self.recurrent[kind, size, units], [ops.cast(each, "float32") for each in weights]
        states = [ops.zeros((ops.shape(x)[0], units)) if each is None else each for each in states]
        with keras.StatelessScope(zip(layer.trainable_variables, weights, strict=True)):
            return layer(x, initial_state=states)

    def cross_entropy(self, logits: Tensor, targets: Tensor, ignoring: bool) -> Tensor:
        classes = ops.maximum(targets, 0) if ignoring else targets
        losses = ops.sparse_categorical_crossentropy(classes, ops.cast(logits, "float32"), from_logits=True)
        return ops.average(losses, weights=ops.cast(targets >= 0, "float32")) if ignoring else ops.mean(losses)

    def binary_cross_entropy(self, logits: Tensor, targets: Tensor) -> Tensor:
        targets, logits = ops.cast(targets, "float32"), ops.cast(logits, "float32")
        return ops.mean(ops.binary_crossentropy(targets, logits, from_logits=True))
