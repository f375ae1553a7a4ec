"""A thin convolution and its 2×2 max pool on a CPU, as sums of shifted images.

XLA makes one loop of each direction, which keeps its sums in registers and stores neither patches nor unpooled pixels.
It is such a model's one operation with a custom gradient: JAX's own would pass over the images once for each tap.
"""

import itertools
import operator
from collections.abc import Callable
from functools import partial, reduce

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .operators import Arrays, Axes, Pads

WIDEST = 5  # the window, whose 25 sums fit the vector registers
CORNERS = tuple(itertools.product((0, 1), repeat=2))

REORDERED_SUMS = {
    "xla_cpu_enable_fast_math": True,
    **{f"xla_cpu_fast_math_honor_{each}": True for each in ("nans", "infs", "division", "functions")},
}
"""The compiler's options that let it add in any order, and nothing more. Without them a fused sum stays scalar."""


def _shifted(x: Array, kernel: Array, pads: Pads, sides: Axes) -> Callable[[int, int], Array]:
    """Gives the pixel at an offset in every pool's patch, as (channels, pooled rows, pooled columns × batch)."""
    (rows, columns), batch = sides, x.shape[3]
    halves = [side + size // 2 for side, size in zip(sides, kernel.shape[:2], strict=True)]
    edges = [
        (before, 2 * half - had - before, 0) for (before, _), half, had in zip(pads, halves, x.shape[1:3], strict=True)
    ]
    x = lax.pad(x, 0.0, [(0, 0, 0), *edges, (0, 0, 0)]).reshape(len(x), halves[0], 2, halves[1], 2, batch)
    planes = lax.optimization_barrier(x.transpose(2, 4, 0, 1, 3, 5).reshape(2, 2, len(x), halves[0], -1))
    return lambda i, j: planes[i % 2, j % 2, :, i // 2 : i // 2 + rows, j // 2 * batch : (j // 2 + columns) * batch]


@partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def conv_max_pool(x: Array, kernel: Array, pads: Pads, sides: Axes) -> Array:
    """On images of shape (channels, height, width, batch), which get no gradient. `sides` are the pooled ones."""
    return _forward(x, kernel, pads, sides)[0]


def _forward(x: Array, kernel: Array, pads: Pads, sides: Axes) -> tuple[Array, Arrays]:
    shifted, taps = _shifted(x, kernel, pads, sides), list(np.ndindex(kernel.shape[:3]))
    best, *others = (
        reduce(operator.add, (kernel[i, j, c, :, None, None] * shifted(i + down, j + right)[c] for i, j, c in taps))
        for down, right in CORNERS
    )
    winner = jnp.zeros_like(best)
    for number, other in enumerate(others, 1):
        best, winner = jnp.where(other > best, other, best), jnp.where(other > best, number, winner)
    both = lax.optimization_barrier(lax.complex(best, winner))  # a CPU loop has one output, and two would be two loops
    return both.real, (x, kernel, both)


def _backward(pads: Pads, sides: Axes, kept: Arrays, dy: Array) -> tuple[None, Array]:
    x, kernel, both = kept
    shifted, (winner, dy) = _shifted(x, kernel, pads, sides), lax.optimization_barrier((both.imag, dy))
    shares = {corner: jnp.where(winner == number, dy, 0) for number, corner in enumerate(CORNERS)}
    terms = [
        reduce(operator.add, (share * shifted(i + down, j + right)[:, None] for (down, right), share in shares.items()))
        for i, j in np.ndindex(kernel.shape[:2])
    ]
    sums = lax.reduce(terms, [0.0] * len(terms), partial(jax.tree.map, operator.add), (2, 3))
    return None, jnp.stack(sums).reshape(kernel.shape)


conv_max_pool.defvjp(_forward, _backward)
