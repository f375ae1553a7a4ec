"""Layers on images: (batch, height, width, channels)."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from samestep.contract import Array, Layer

from .operation import Operation, Pass


def _padded(x: Array, layer: Layer, value: float = 0.0) -> Array:
    edge = (layer.padding, layer.padding)
    return np.pad(x, ((0, 0), edge, edge, (0, 0)), constant_values=value) if layer.padding else x


def _taps(padded: Array, layer: Layer) -> Iterator[Array]:
    """For each place in the window, in reading order, a view of the pixels that it sees."""
    rows, columns = (side * layer.stride for side in layer.output[:2])
    for i in range(layer.window):
        for j in range(layer.window):
            yield padded[:, i : i + rows : layer.stride, j : j + columns : layer.stride]


def _blank(dy: Array, layer: Layer) -> tuple[Array, Array]:
    """Zeros for the padded input's gradient, and the view of them without the padding."""
    (height, width, channels), edge = layer.input, layer.padding
    padded = np.zeros((len(dy), height + 2 * edge, width + 2 * edge, channels), dy.dtype)
    return padded, padded[:, edge : edge + height, edge : edge + width]


class Conv2d(Operation):
    def forward(self, x: Array, state: Pass) -> Array:
        layer, kernel = self.layer, self.weights["kernel"]
        windows = sliding_window_view(_padded(x, layer), kernel.shape[:2], (1, 2))  # type: ignore[call-overload]
        patches = windows[:, :: layer.stride, :: layer.stride].transpose(0, 1, 2, 4, 5, 3)
        patches = patches.reshape(-1, kernel[..., 0].size)
        if state.training:
            self.patches = patches
        y = patches @ kernel.reshape(-1, kernel.shape[-1])
        if "bias" in self.weights:
            y += self.weights["bias"]
        return y.reshape(len(x), *layer.output)

    def backward(self, dy: Array) -> Array:
        kernel, rows = self.weights["kernel"], dy.reshape(-1, dy.shape[-1])
        self.gradients = {"kernel": (self.patches.T @ rows).reshape(kernel.shape)}
        if "bias" in self.weights:
            self.gradients["bias"] = np.ones(len(rows), rows.dtype) @ rows
        if self.first:
            return dy
        padded, dx = _blank(dy, self.layer)
        for tap, matrix in zip(_taps(padded, self.layer), kernel.reshape(-1, *kernel.shape[2:]), strict=True):
            tap += (rows @ matrix.T).reshape(tap.shape)
        return dx


class MaxPool(Operation):
    def forward(self, x: Array, state: Pass) -> Array:
        self.taps = list(_taps(_padded(x, self.layer, -np.inf), self.layer))
        self.y = self.taps[0].copy()
        for tap in self.taps[1:]:
            np.maximum(self.y, tap, out=self.y)
        return self.y

    def backward(self, dy: Array) -> Array:
        padded, dx = _blank(dy, self.layer)
        unclaimed = dy.copy()  # a tie goes to the first
        for tap, dtap in zip(self.taps, _taps(padded, self.layer), strict=True):
            claimed = unclaimed * (tap == self.y)
            dtap += claimed
            unclaimed -= claimed
        return dx


class AvgPool(Operation):
    def forward(self, x: Array, state: Pass) -> Array:
        first, *others = _taps(_padded(x, self.layer), self.layer)
        return sum(others, first) / self.layer.window**2

    def backward(self, dy: Array) -> Array:
        padded, dx = _blank(dy, self.layer)
        share = dy / self.layer.window**2
        for tap in _taps(padded, self.layer):
            tap += share
        return dx


class GlobalAvgPool(Operation):
    def forward(self, x: Array, state: Pass) -> Array:
        return x.mean((1, 2))

    def backward(self, dy: Array) -> Array:
        height, width, _ = self.layer.input
        return np.broadcast_to(dy[:, None, None] / (height * width), (len(dy), *self.layer.input))
