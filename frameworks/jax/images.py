"""Thin convolutions as matrix products, on images of shape (channels, height, width, batch).

With few channels, only the batch is long enough to fill a vector register, so it goes last.
"""

import math
from functools import reduce

import jax.numpy as jnp
from jax import Array, lax

from samestep.worker.contract import Layer

from .layers import Pass


def _patches(x: Array, layer: Layer, window: int, stride: int, output: tuple[int, ...]) -> Array:
    """A column for each output pixel of each example, its rows in the order of the kernel's."""
    edge = (layer.padding, layer.padding)
    x = lax.optimization_barrier(jnp.pad(x, ((0, 0), edge, edge, (0, 0))))
    rows, columns = ((side - 1) * stride + 1 for side in output[:2])
    taps = [
        lax.slice(x, (0, i, j, 0), (len(x), i + rows, j + columns, x.shape[3]), (1, stride, stride, 1))
        for i in range(window)
        for j in range(window)
    ]
    return jnp.concatenate(taps).reshape(window * window * len(x), -1)


def _product(matrix: Array, columns: Array) -> Array:
    """`matrix.T @ columns`. The barriers keep the transposes out of the products, where they slow a CPU."""
    return lax.optimization_barrier(matrix.T) @ columns


def biased(net: Pass, layer: Layer, y: Array) -> Array:
    return y + net.weight(layer, "bias")[:, None] if "bias" in layer.weights else y


def _first_maximum(candidates: tuple[Array, ...]) -> Array:
    """A tie's gradient goes to the first, where `jnp.maximum` would halve it."""
    return reduce(lambda best, other: jnp.where(other > best, other, best), candidates)


def image(y: Array, layer: Layer) -> Array:
    return y.reshape(len(y), *layer.output[:2], -1)


def conv(net: Pass, layer: Layer, x: Array) -> Array:
    kernel = net.weight(layer, "kernel").reshape(-1, layer.output[2])
    y = _product(kernel, _patches(x, layer, layer.window, layer.stride, layer.output))
    return image(biased(net, layer, y), layer)


def conv_max_pool(net: Pass, fused: Layer, x: Array) -> Array:
    """A convolution and its 2×2 pool: patches one pixel wider, times the kernel at each of four offsets."""
    layer, pool = fused.layers
    kernel = net.weight(layer, "kernel")
    placed = [jnp.pad(kernel, ((i, 1 - i), (j, 1 - j), (0, 0), (0, 0))) for i in (0, 1) for j in (0, 1)]
    kernels = jnp.concatenate(placed, axis=3).reshape(-1, 4 * kernel.shape[3])
    y = _product(kernels, _patches(x, layer, layer.window + 1, 2, pool.output))
    return image(biased(net, layer, _first_maximum(jnp.split(y, 4))), pool)


def tiled_pool(layer: Layer, x: Array) -> Array:
    """A pool whose windows tile axes 1 and 2. XLA's own differentiates to a scalar loop on a CPU."""
    side, (rows, columns, _) = layer.window, layer.output
    tiles = x[:, : rows * side, : columns * side].reshape(len(x), rows, side, columns, side, -1)
    taps = tuple(tap for row in jnp.unstack(tiles, axis=2) for tap in jnp.unstack(row, axis=3))
    return _first_maximum(taps) if layer.kind == "tiled_max_pool" else reduce(jnp.add, taps) / side**2


def flat_dense(net: Pass, fused: Layer, x: Array) -> Array:
    """Flatten and the dense layer after it, which reorders its kernel instead of the images."""
    flatten, layer = fused.layers
    kernel = net.weight(layer, "kernel").reshape(math.prod(flatten.input[:2]), len(x), -1).swapaxes(0, 1)
    y = _product(kernel.reshape(*layer.weights["kernel"]), x.reshape(*layer.input, -1))
    return lax.optimization_barrier(biased(net, layer, y)).T
