"""Layers on images: (batch, height, width, channels).

That is the order of the axes. In memory the batch may come last, and the pools keep the order that they get.
"""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from samestep.worker.contract import Array, Layer

from .operation import Operation, Pass


def _framed(like: Array, layer: Layer, value: float = 0.0) -> tuple[Array, Array]:
    """An array of `value` the size of the padded input, and the view of it without the padding."""
    (height, width, channels), edge = layer.input, layer.padding
    padded = np.full_like(like, value, shape=(len(like), height + 2 * edge, width + 2 * edge, channels))
    return padded, padded[:, edge : edge + height, edge : edge + width]


def _padded(x: Array, layer: Layer, value: float = 0.0) -> Array:
    if not layer.padding:
        return x
    padded, inside = _framed(x, layer, value)
    inside[...] = x
    return padded


def _batch_last(x: Array) -> Array:
    """A contiguous (height, width, channels, batch)."""
    return np.ascontiguousarray(x.transpose(1, 2, 3, 0))


def _windows(x: Array, layer: Layer) -> Array:
    """A view of what each output pixel sees: (batch, rows, columns, window, window, channels)."""
    windows = sliding_window_view(_padded(x, layer), (layer.window, layer.window), (1, 2))
    return windows[:, :: layer.stride, :: layer.stride].transpose(0, 1, 2, 4, 5, 3)


def _batch_last_windows(x: Array, layer: Layer) -> Array:
    """(rows, columns, window, window, channels, batch), with the batch last in memory too."""
    return np.moveaxis(_windows(_batch_last(x).transpose(3, 0, 1, 2), layer), 0, -1)


def _taps(padded: Array, layer: Layer) -> Iterator[Array]:
    """For each place in the window, in reading order, a view of the pixels that it sees."""
    rows, columns = (side * layer.stride for side in layer.output[:2])
    for i in range(layer.window):
        for j in range(layer.window):
            yield padded[:, i : i + rows : layer.stride, j : j + columns : layer.stride]


class Conv2d(Operation):
    """One matrix product, with a row for each pixel of each image."""

    def forward(self, x: Array, state: Pass) -> Array:
        layer, kernel = self.layer, self.weights["kernel"]
        patches = _windows(x, layer).reshape(-1, kernel[..., 0].size)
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
        padded, dx = _framed(rows.reshape(dy.shape), self.layer)
        for tap, matrix in zip(_taps(padded, self.layer), kernel.reshape(-1, *kernel.shape[2:]), strict=True):
            tap += (rows @ matrix.T).reshape(tap.shape)
        return dx


class NarrowConv2d(Operation):
    """A matrix product for each pixel, with a column for each image.

    NumPy pays for each run of adjacent numbers that it loops over. A few channels make short runs; with the
    batch last in memory they are long, here and in the layers that follow.
    """

    @staticmethod
    def suits(layer: Layer, batch_size: int) -> bool:
        return layer.kind == "conv2d" and layer.output[-1] <= min(batch_size, 32)

    def forward(self, x: Array, state: Pass) -> Array:
        rows, columns, filters = self.layer.output
        self.matrix = self.weights["kernel"].reshape(-1, filters)
        self.patches = _batch_last_windows(x, self.layer).reshape(rows, columns, -1, len(x))
        y = self.matrix.T @ self.patches
        if "bias" in self.weights:
            y += self.weights["bias"][:, None].repeat(len(x), 1)
        return y.transpose(3, 0, 1, 2)

    def backward(self, dy: Array) -> Array:
        kernel, pixels = self.weights["kernel"], _batch_last(dy)
        self.gradients = {"kernel": (self.patches @ pixels.swapaxes(2, 3)).sum((0, 1)).reshape(kernel.shape)}
        if "bias" in self.weights:
            self.gradients["bias"] = pixels.sum((0, 1)).sum(1)
        if self.first:
            return dy
        padded, dx = _framed(pixels.transpose(3, 0, 1, 2), self.layer)
        dpatches = (self.matrix @ pixels).reshape(*pixels.shape[:2], -1, kernel.shape[2], len(dy))
        for tap, dtap in zip(_taps(padded, self.layer), dpatches.transpose(2, 4, 0, 1, 3), strict=True):
            tap += dtap
        return dx


class PooledConv2d(Operation):
    """A network's first, narrow convolution and the max pool after it, whose windows lie side by side.

    It goes by rows of the pool's output, so that the convolution's larger output never leaves the cache.
    """

    def __init__(self, convolution: Operation, pool: Layer) -> None:
        super().__init__(convolution.layer, convolution.weights)
        self.pool = pool

    @staticmethod
    def suits(first: Operation, second: Operation) -> bool:
        side_by_side = second.layer.stride == second.layer.window and not second.layer.padding
        return isinstance(first, NarrowConv2d) and isinstance(second, MaxPool) and side_by_side

    def forward(self, x: Array, state: Pass) -> Array:
        (rows, columns, filters), places = self.pool.output, self.pool.window**2
        self.windows = _batch_last_windows(x, self.layer)
        matrix = self.weights["kernel"].reshape(-1, filters).T.copy()
        y = np.empty((rows, columns, filters, len(x)), x.dtype)
        self.claimed = np.empty((rows, places, columns, filters, len(x)), bool)
        for row in range(rows):
            candidates = matrix @ self._patches(row)
            candidates.max(0, out=y[row])
            np.equal(candidates, y[row], out=self.claimed[row])
        if "bias" in self.weights:  # the same for all of a window's candidates
            y += self.weights["bias"][:, None].repeat(len(x), 1)
        return y.transpose(3, 0, 1, 2)

    def backward(self, dy: Array) -> Array:
        pixels, kernel = _batch_last(dy), self.weights["kernel"]
        unclaimed = np.ones(pixels.shape, bool)  # a tie goes to the first
        for claimed in self.claimed.swapaxes(0, 1):
            claimed &= unclaimed
            unclaimed ^= claimed
        dmatrix = np.zeros((kernel.shape[-1], kernel[..., 0].size), kernel.dtype)
        for row, claimed in enumerate(self.claimed):
            dmatrix += ((pixels[row] * claimed) @ self._patches(row).swapaxes(2, 3)).sum((0, 1))
        self.gradients = {"kernel": dmatrix.T.reshape(kernel.shape)}
        if "bias" in self.weights:
            self.gradients["bias"] = pixels.sum((0, 1)).sum(1)
        return dy

    def _patches(self, row: int) -> Array:
        """For one row of the pool's output: (places in its window, columns, patch, batch)."""
        size, columns = self.pool.window, self.pool.output[1]
        band = self.windows[row * size : (row + 1) * size, : columns * size]
        by_place = band.reshape(size, columns, size, *band.shape[2:]).swapaxes(1, 2)
        return by_place.reshape(size * size, columns, -1, band.shape[-1])


class MaxPool(Operation):
    def forward(self, x: Array, state: Pass) -> Array:
        self.taps = list(_taps(_padded(x, self.layer, -np.inf), self.layer))
        self.y = self.taps[0].copy(order="K")
        for tap in self.taps[1:]:
            np.maximum(self.y, tap, out=self.y)
        return self.y

    def backward(self, dy: Array) -> Array:
        padded, dx = _framed(self.y, self.layer)
        unclaimed = np.ones_like(self.y, bool)  # a tie goes to the first
        for tap, dtap in zip(self.taps, _taps(padded, self.layer), strict=True):
            claimed = (tap == self.y) & unclaimed
            unclaimed ^= claimed
            if self.layer.stride < self.layer.window:  # the windows overlap
                dtap += dy * claimed
            else:
                np.multiply(dy, claimed, out=dtap)
        return dx


class AvgPool(Operation):
    def forward(self, x: Array, state: Pass) -> Array:
        first, *others = _taps(_padded(x, self.layer), self.layer)
        return sum(others, first) / self.layer.window**2

    def backward(self, dy: Array) -> Array:
        padded, dx = _framed(dy, self.layer)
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
