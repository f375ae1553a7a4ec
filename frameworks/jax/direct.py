"""A first convolution and its 2×2 max pool on a CPU, as sums of shifted images.

XLA makes one loop of each direction, which keeps its sums in registers and stores neither patches nor unpooled pixels.
It is such a model's one operation with a custom gradient: JAX's own would pass over the images once for each tap.
"""

import itertools
import operator
from collections.abc import Callable
from functools import partial, reduce

import jax
import jax.numpy as jnp
from jax import Array, lax

from samestep.worker.contract import Layer

from .images import biased, image
from .layers import Pass

WIDEST = 5  # the window, whose 25 sums fit the vector registers
CORNERS = tuple(itertools.product((0, 1), repeat=2))

REORDERED_SUMS = {
    "xla_cpu_enable_fast_math": True,
    **{f"xla_cpu_fast_math_honor_{each}": True for each in ("nans", "infs", "division", "functions")},
}
"""The compiler's options that let it add in any order, and nothing more. Without them a fused sum stays scalar."""


def _shifted(fused: Layer, x: Array) -> Callable[[int, int], Array]:
    """Gives the pixel at an offset in every pool's patch, as (channels, pooled rows, pooled columns × batch)."""
    layer, (rows, columns, _), batch = fused.layers[0], fused.output, x.shape[3]
    sides = [side + layer.window // 2 for side in (rows, columns)]
    edges = [(layer.padding, 2 * side - had - layer.padding, 0) for side, had in zip(sides, x.shape[1:3], strict=True)]
    x = lax.pad(x, 0.0, [(0, 0, 0), *edges, (0, 0, 0)]).reshape(len(x), sides[0], 2, sides[1], 2, batch)
    planes = lax.optimization_barrier(x.transpose(2, 4, 0, 1, 3, 5).reshape(2, 2, len(x), sides[0], -1))
    return lambda i, j: planes[i % 2, j % 2, :, i // 2 : i // 2 + rows, j // 2 * batch : (j // 2 + columns) * batch]


def _taps(fused: Layer) -> list[tuple[int, ...]]:
    return list(itertools.product(range(fused.layers[0].window), repeat=2))


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _pooled(fused: Layer, x: Array, kernel: Array) -> Array:
    return _forward(fused, x, kernel)[0]


def _forward(fused: Layer, x: Array, kernel: Array) -> tuple[Array, tuple[Array, Array]]:
    shifted = _shifted(fused, x)
    taps = [(i, j, channel) for i, j in _taps(fused) for channel in range(len(x))]
    best, *others = (
        reduce(operator.add, (kernel[i, j, c, :, None, None] * shifted(i + down, j + right)[c] for i, j, c in taps))
        for down, right in CORNERS
    )
    winner = jnp.zeros_like(best)
    for number, other in enumerate(others, 1):
        best, winner = jnp.where(other > best, other, best), jnp.where(other > best, number, winner)
    both = lax.optimization_barrier(lax.complex(best, winner))  # a CPU loop has one output, and two would be two loops
    return both.real, (x, both)


def _backward(fused: Layer, kept: tuple[Array, Array], dy: Array) -> tuple[None, Array]:
    x, both = kept
    shifted, (winner, dy) = _shifted(fused, x), lax.optimization_barrier((both.imag, dy))
    shares = {corner: jnp.where(winner == number, dy, 0) for number, corner in enumerate(CORNERS)}
    terms = [
        reduce(operator.add, (share * shifted(i + down, j + right)[:, None] for (down, right), share in shares.items()))
        for i, j in _taps(fused)
    ]
    sums = lax.reduce(terms, [0.0] * len(terms), partial(jax.tree.map, operator.add), (2, 3))
    return None, jnp.stack(sums).reshape(fused.layers[0].weights["kernel"])


_pooled.defvjp(_forward, _backward)


def conv_max_pool(net: Pass, fused: Layer, x: Array) -> Array:
    """On images of shape (channels, height, width, batch), which get no gradient."""
    layer = fused.layers[0]
    y = _pooled(fused, x, net.weight(layer, "kernel"))
    return image(biased(net, layer, y.reshape(len(y), -1)), fused)
