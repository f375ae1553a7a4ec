"""The table of `tuned`: faster entries for some operators, and those of the operators that rewrites make."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from . import direct, images
from . import recurrent as loops
from .operators import Arrays, Axes, Last, Operators, Pads, first_state, gru_cell


@dataclass
class Table:
    """An embedding as `lookup` gets it. `zeros` is added to the rows that are read, and so has their gradient."""

    weights: Array
    zeros: Array  # a row for each token
    rows: Array | None = None  # which were read

    def read(self, rows: Array) -> Array:
        self.rows = rows
        return self.weights.at[rows].get(mode="clip") + self.zeros


class Fused(Operators):
    """As it stands, for a GPU."""

    compiler_options: ClassVar[dict[str, bool]] = {}

    materialized = staticmethod(lax.optimization_barrier)

    def max_pool(self, x: Array, window: Axes, strides: Axes, pads: Pads, channels_last: Last) -> Array:
        if images.tiles(window, strides, pads):
            return images.first_maximum(images.tile_pixels(x, window))
        return super().max_pool(x, window, strides, pads, channels_last)

    def avg_pool(self, x: Array, window: Axes, strides: Axes, pads: Pads, channels_last: Last) -> Array:
        if images.tiles(window, strides, pads):
            return reduce(jnp.add, images.tile_pixels(x, window)) / math.prod(window)
        return super().avg_pool(x, window, strides, pads, channels_last)

    def batch_last_conv(
        self, x: Array, kernel: Array, bias: Array | None, strides: Axes, pads: Pads, pooled: bool
    ) -> Array:
        x, kernel = self.rounded(x), self.rounded(kernel)
        rows, columns = images.output_sides(x, kernel.shape[:2], strides, pads)
        if pooled:
            rows, columns = rows // 2, columns // 2
            y = self.conv_max_pool(x, kernel, pads, (rows, columns))
        else:
            y = images.conv(x, kernel, strides, pads, (rows, columns))
        return self.biased(y, None if bias is None else bias[:, None]).reshape(len(y), rows, columns, -1)

    def conv_max_pool(self, x: Array, kernel: Array, pads: Pads, sides: Axes) -> Array:
        return images.conv_max_pool(x, kernel, pads, sides)

    def lookup(self, table: Table, tokens: Array) -> Array:
        return table.read(tokens.ravel()).reshape(*tokens.shape, -1)

    def lstm(
        self, x: Array, kernel: Array, recurrent: Array, bias: Array, hidden: Array | None, cell: Array | None
    ) -> Arrays:
        if hidden is not None or cell is not None:
            return super().lstm(x, kernel, recurrent, bias, hidden, cell)
        return _by_example(*self.lstm_from_zero(x, kernel, recurrent, bias))

    def lstm_from_zero(self, x: Array, kernel: Array, recurrent: Array, bias: Array) -> Arrays:
        return loops.unrolled(self.linear(x.swapaxes(0, 1), kernel, bias), self.rounded(recurrent))

    def gru(
        self, x: Array, kernel: Array, recurrent: Array, bias: Array, recurrent_bias: Array, hidden: Array | None
    ) -> Arrays:
        """With all the tokens projected before the loop."""

        def step(h: Array, projected: Array) -> Arrays:
            return (gru_cell(projected, self.linear(h, recurrent, recurrent_bias), h),) * 2

        last, outputs = lax.scan(step, first_state(hidden, x, recurrent), self.linear(x.swapaxes(0, 1), kernel, bias))
        return outputs.swapaxes(0, 1), last


class FusedCpu(Fused):
    def dropout(self, x: Array, rate: float) -> Array:
        """By a hash of each element's place, on MurmurHash3's constants. Threefry takes twenty rounds for that."""
        self.key, key = jax.random.split(self.key)
        (first, second), chance = jax.random.key_data(key), rate * self.dropping
        draws = lax.iota(jnp.uint32, x.size).reshape(x.shape) + first
        draws = (draws ^ (draws >> 16)) * jnp.uint32(0x85EBCA6B) + second
        draws = (draws ^ (draws >> 13)) * jnp.uint32(0xC2B2AE35)
        return jnp.where(draws >= jnp.uint32(chance * 2.0**32), x * (1 / (1 - chance)), 0)

    def linear(self, x: Array, kernel: Array, bias: Array | None) -> Array:
        """The kernel's gradient takes a transpose, into whose scalar loop XLA would fuse whatever comes before it."""
        if x.ndim <= 2:
            return super().linear(x, kernel, bias)
        y = self.materialized(self.materialized(x.reshape(-1, x.shape[-1])) @ kernel)
        return self.biased(y, bias).reshape(*x.shape[:-1], -1)

    @staticmethod
    def takes_whole(call: Any) -> bool:
        return call.operator != "attention" and Fused.takes_whole(call)  # JAX's own is slower than its definition

    def lstm_from_zero(self, x: Array, kernel: Array, recurrent: Array, bias: Array) -> Arrays:
        rows = x.reshape(-1, x.shape[2])
        return loops.gathered(rows, jnp.arange(len(rows)).reshape(x.shape[:2]), kernel, recurrent, bias)

    def lookup_lstm(self, table: Table, tokens: Array, kernel: Array, recurrent: Array, bias: Array) -> Arrays:
        rows, places = _distinct(tokens, len(table.weights))
        return _by_example(*loops.gathered(table.read(rows), places, kernel, recurrent, bias))


class DirectCpu(FusedCpu):
    compiler_options = direct.REORDERED_SUMS

    def conv_max_pool(self, x: Array, kernel: Array, pads: Pads, sides: Axes) -> Array:
        return direct.conv_max_pool(x, kernel, pads, sides).reshape(kernel.shape[3], -1)


def table_for(device: str, nodes: Sequence[Any], shape: Callable[[str], Axes]) -> type[Fused]:
    """A model may have one operation with a custom gradient, so an LSTM rules the direct convolution out."""
    if device == "gpu":
        return Fused
    windows = [max(shape(node.inputs[1])[:2]) for node in nodes if node.settings.get("pooled")]
    has_lstm = any(node.operator in ("lstm", "lookup_lstm") for node in nodes)
    return DirectCpu if windows and max(windows) <= direct.WIDEST and not has_lstm else FusedCpu


def _by_example(outputs: Array, cell: Array) -> Arrays:
    return outputs.swapaxes(0, 1), outputs[-1], cell


def _distinct(tokens: Array, vocabulary: int) -> tuple[Array, Array]:
    """The distinct tokens, filled up with `vocabulary`, and each token's place among them.

    `jnp.unique` sorts, which takes XLA many times longer.
    """
    flat, order = tokens.ravel(), jnp.arange(tokens.size)
    first = jnp.full(vocabulary, len(flat)).at[flat].min(order)[flat]
    places = (jnp.cumsum(first == order) - 1)[first]
    return jnp.full(len(flat), vocabulary).at[places].set(flat), places.reshape(tokens.shape)
