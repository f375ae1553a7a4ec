"""Pools by reshaping, and thin convolutions as matrix products on images of shape (channels, height, width, batch).

The convolutions give a row for each filter. `sides` are the height and the width of their output.
"""

import math
from functools import reduce

import jax.numpy as jnp
from jax import Array, lax

from .operators import Arrays, Axes, Pads

LARGEST_TILE = 16  # pixels, each of which is a term of its own


def tiles(window: Axes, strides: Axes, pads: Pads) -> bool:
    return window == strides and not any(map(any, pads)) and math.prod(window) <= LARGEST_TILE


def tile_pixels(x: Array, window: Axes) -> Arrays:
    """Each pixel of the windows that tile axes 1 and 2. XLA's own pools differentiate to a scalar loop on a CPU."""
    (high, wide), rows, columns = window, x.shape[1] // window[0], x.shape[2] // window[1]
    x = x[:, : rows * high, : columns * wide].reshape(len(x), rows, high, columns, wide, -1)
    return tuple(pixel for row in jnp.unstack(x, axis=2) for pixel in jnp.unstack(row, axis=3))


def first_maximum(candidates: Arrays) -> Array:
    """A tie's gradient goes to the first, where `jnp.maximum` would halve it."""
    return reduce(lambda best, other: jnp.where(other > best, other, best), candidates)


def output_sides(x: Array, window: Axes, strides: Axes, pads: Pads) -> Axes:
    sides = zip(x.shape[1:3], window, strides, pads, strict=True)
    return tuple((side + sum(edges) - size) // stride + 1 for side, size, stride, edges in sides)


def conv(x: Array, kernel: Array, strides: Axes, pads: Pads, sides: Axes) -> Array:
    """The kernel's rows, times a column for each output pixel of each example."""
    x = lax.optimization_barrier(jnp.pad(x, ((0, 0), *pads, (0, 0))))
    rows, columns = ((side - 1) * stride + 1 for side, stride in zip(sides, strides, strict=True))
    taps = [
        lax.slice(x, (0, i, j, 0), (len(x), i + rows, j + columns, x.shape[3]), (1, *strides, 1))
        for i in range(kernel.shape[0])
        for j in range(kernel.shape[1])
    ]
    # The barrier keeps the transpose out of the product, where it slows a CPU.
    matrix = lax.optimization_barrier(kernel.reshape(-1, kernel.shape[3]).T)
    return matrix @ jnp.concatenate(taps).reshape(matrix.shape[1], -1)


def conv_max_pool(x: Array, kernel: Array, pads: Pads, sides: Axes) -> Array:
    """A convolution and its 2×2 pool: patches one pixel wider, times the kernel at each of four offsets."""
    placed = [jnp.pad(kernel, ((i, 1 - i), (j, 1 - j), (0, 0), (0, 0))) for i in (0, 1) for j in (0, 1)]
    return first_maximum(jnp.split(conv(x, jnp.concatenate(placed, axis=3), (2, 2), pads, sides), 4))
