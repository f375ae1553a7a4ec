"""Each operator as a pure function of `jax.numpy`, `jax.nn`, `lax` and optax. Images have their channels last."""

import math
import operator
from dataclasses import dataclass
from typing import Any, Literal

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

Axes = tuple[int, ...]
Pads = tuple[tuple[int, int], ...]
Arrays = tuple[Array, ...]
Last = Literal[True]  # the manifest's rewrite leaves no image with its channels first

IGNORED = -100
LAYOUT = ("NHWC", "HWIO", "NHWC")


@dataclass
class Operators:
    """One is made each time that a batch is traced.

    `absolute`, `maximum`, `clip` and `leaky_relu` are left to their definitions: JAX's own differ in slope at the kink.
    """

    dtype: Any = jnp.float32  # of the products; weights, statistics and losses stay float32
    cores: tuple[str, ...] = ()  # under `shard_map`, the mesh axes that share out one node's batch
    key: Array | None = None
    dropping: Array | float = 1.0  # 0 switches dropout off in a compiled step

    add, sub, mul, div = map(staticmethod, (operator.add, operator.sub, operator.mul, operator.truediv))
    equal, less, where = map(staticmethod, (jnp.equal, jnp.less, jnp.where))
    logical_and, logical_not = map(staticmethod, (jnp.logical_and, jnp.logical_not))
    exp, log, sin, cos, sqrt, floor = map(staticmethod, (jnp.exp, jnp.log, jnp.sin, jnp.cos, jnp.sqrt, jnp.floor))
    erf, tanh, stop_gradient = map(staticmethod, (lax.erf, jnp.tanh, lax.stop_gradient))
    relu, gelu, silu = map(staticmethod, (jax.nn.relu, jax.nn.gelu, jax.nn.silu))
    sigmoid, softplus = map(staticmethod, (jax.nn.sigmoid, jax.nn.softplus))
    reshape, transpose, broadcast, flip = map(staticmethod, (jnp.reshape, jnp.transpose, jnp.broadcast_to, jnp.flip))
    split, take_along = map(staticmethod, (lax.split, jnp.take_along_axis))
    argmax, cumsum = map(staticmethod, (jnp.argmax, jnp.cumsum))

    def rounded(self, x: Array) -> Array:
        return x.astype(self.dtype)

    def biased(self, y: Array, bias: Array | None) -> Array:
        return y if bias is None else y + self.rounded(bias)

    def cast(self, x: Array, dtype: str) -> Array:
        return x.astype(dtype)

    def power(self, x: Array, exponent: float) -> Array:
        return x ** (int(exponent) if exponent % 1 == 0 else exponent)

    def dropout(self, x: Array, rate: float) -> Array:
        self.key, key = jax.random.split(self.key)
        kept = 1 - rate * self.dropping
        return jnp.where(jax.random.bernoulli(key, kept, x.shape), x / kept, 0).astype(x.dtype)

    def concat(self, *parts: Array, axis: int) -> Array:
        return jnp.concatenate(parts, axis)

    def narrow(self, x: Array, axis: int, start: int, stop: int, step: int) -> Array:
        return lax.slice_in_dim(x, start, stop, step, axis)

    def pad(self, x: Array, pads: Pads, value: float) -> Array:
        return jnp.pad(x, pads, constant_values=value)

    def gather(self, x: Array, indices: Array, axis: int) -> Array:
        return x[(*[slice(None)] * axis, indices)]

    def reduce_sum(self, x: Array, axes: Axes, keepdims: bool) -> Array:
        return x.sum(axes, keepdims=keepdims)

    def reduce_mean(self, x: Array, axes: Axes, keepdims: bool) -> Array:
        return x.mean(axes, keepdims=keepdims)

    def reduce_max(self, x: Array, axes: Axes, keepdims: bool) -> Array:
        return x.max(axes, keepdims=keepdims)

    def softmax(self, x: Array, axis: int) -> Array:
        return jax.nn.softmax(_exact(x), axis)

    def log_softmax(self, x: Array, axis: int) -> Array:
        return jax.nn.log_softmax(_exact(x), axis)

    def matmul(self, a: Array, b: Array) -> Array:
        return self.rounded(a) @ self.rounded(b)

    def linear(self, x: Array, kernel: Array, bias: Array | None) -> Array:
        return self.biased(self.matmul(x, kernel), bias)

    def conv(
        self,
        x: Array,
        kernel: Array,
        bias: Array | None,
        strides: Axes,
        pads: Pads,
        dilations: Axes,
        groups: int,
        channels_last: Last,
    ) -> Array:
        x, kernel = self.rounded(x), self.rounded(kernel)
        return self.biased(lax.conv_general_dilated(x, kernel, strides, pads, None, dilations, LAYOUT, groups), bias)

    def conv_transpose(
        self,
        x: Array,
        kernel: Array,
        bias: Array | None,
        strides: Axes,
        pads: Pads,
        output_padding: Axes,
        dilations: Axes,
        groups: int,
        channels_last: Last,
    ) -> Array:
        """As `lax.conv_transpose` does it, which has no groups."""
        *window, filters, channels = kernel.shape
        kernel = self.rounded(kernel)[::-1, ::-1].reshape(*window, filters, groups, -1).swapaxes(2, 4)
        edges = [
            ((size - 1) * dilation - before, (size - 1) * dilation - after + more)
            for size, dilation, (before, after), more in zip(window, dilations, pads, output_padding, strict=True)
        ]
        x, kernel = self.rounded(x), kernel.reshape(*window, channels // groups, -1)
        return self.biased(lax.conv_general_dilated(x, kernel, (1, 1), edges, strides, dilations, LAYOUT, groups), bias)

    def max_pool(self, x: Array, window: Axes, strides: Axes, pads: Pads, channels_last: Last) -> Array:
        return lax.reduce_window(x, -math.inf, lax.max, (1, *window, 1), (1, *strides, 1), ((0, 0), *pads, (0, 0)))

    def avg_pool(self, x: Array, window: Axes, strides: Axes, pads: Pads, channels_last: Last) -> Array:
        sums = lax.reduce_window(x, 0.0, lax.add, (1, *window, 1), (1, *strides, 1), ((0, 0), *pads, (0, 0)))
        return sums / math.prod(window)

    def resize(self, x: Array, size: Axes, mode: str, align_corners: bool, channels_last: Last) -> Array:
        return jax.image.resize(x, (len(x), *size, x.shape[3]), mode, antialias=False)

    def batch_norm(
        self,
        x: Array,
        scale: Array,
        shift: Array,
        mean: Array,
        variance: Array,
        epsilon: float,
        momentum: float,
        variance_factor: float,
        channels_last: Last,
    ) -> Arrays:
        """The mean and the variance in one pass, as Flax takes them."""
        axes = tuple(range(x.ndim - 1))
        own_mean, square = lax.pmean((_exact(x).mean(axes), jnp.square(_exact(x)).mean(axes)), self.cores)
        own_variance = jnp.maximum(square - jnp.square(own_mean), 0)
        if self.cores and variance_factor != 1:  # it is n / (n - 1) for one core's n
            count = x.size // len(mean) * lax.axis_size(self.cores)
            variance_factor = count / (count - 1)
        return (
            self.fixed_batch_norm(x, scale, shift, own_mean, own_variance, epsilon, channels_last),
            mean + (1 - momentum) * (own_mean - mean),
            variance + (1 - momentum) * (own_variance * variance_factor - variance),
        )

    def fixed_batch_norm(
        self, x: Array, scale: Array, shift: Array, mean: Array, variance: Array, epsilon: float, channels_last: Last
    ) -> Array:
        return ((x - mean) * (lax.rsqrt(variance + epsilon) * scale) + shift).astype(x.dtype)

    def group_norm(
        self, x: Array, scale: Array, shift: Array, groups: int, epsilon: float, channels_last: Last
    ) -> Array:
        y = _standardized(x.reshape(len(x), -1, groups, len(scale) // groups), (1, 3), epsilon)
        return (y.reshape(x.shape) * scale + shift).astype(x.dtype)

    def layer_norm(self, x: Array, scale: Array, shift: Array, epsilon: float) -> Array:
        return (_standardized(x, (-1,), epsilon) * scale + shift).astype(x.dtype)

    def rms_norm(self, x: Array, scale: Array, epsilon: float) -> Array:
        return (x * lax.rsqrt(jnp.square(_exact(x)).mean(-1, keepdims=True) + epsilon) * scale).astype(x.dtype)

    def attention(
        self, queries: Array, keys: Array, values: Array, mask: Array | None, scale: float, causal: bool, dropout: float
    ) -> Array:
        by_token = (self.rounded(each).swapaxes(1, 2) for each in (queries, keys, values))
        masks = {} if mask is None else {"mask" if mask.dtype == bool else "bias": mask}
        return jax.nn.dot_product_attention(*by_token, **masks, scale=scale, is_causal=causal).swapaxes(1, 2)

    def lstm(
        self, x: Array, kernel: Array, recurrent: Array, bias: Array, hidden: Array | None, cell: Array | None
    ) -> Arrays:
        def step(carry: Arrays, token: Array) -> tuple[Arrays, Array]:
            h, c = lstm_cell(self.linear(token, kernel, bias) + self.matmul(carry[0], recurrent), carry[1])
            return (h, c), h

        start = self.rounded(first_state(hidden, x, recurrent)), first_state(cell, x, recurrent)
        last, outputs = lax.scan(step, start, x.swapaxes(0, 1))
        return outputs.swapaxes(0, 1), *last

    def gru(
        self, x: Array, kernel: Array, recurrent: Array, bias: Array, recurrent_bias: Array, hidden: Array | None
    ) -> Arrays:
        def step(h: Array, token: Array) -> Arrays:
            return (gru_cell(self.linear(token, kernel, bias), self.linear(h, recurrent, recurrent_bias), h),) * 2

        last, outputs = lax.scan(step, first_state(hidden, x, recurrent), x.swapaxes(0, 1))
        return outputs.swapaxes(0, 1), last

    def cross_entropy(self, logits: Array, targets: Array, ignoring: bool) -> Array:
        if not ignoring:
            return optax.softmax_cross_entropy_with_integer_labels(_exact(logits), targets).mean()
        counted = targets != IGNORED
        losses = optax.softmax_cross_entropy_with_integer_labels(_exact(logits), jnp.where(counted, targets, 0))
        return losses.sum(where=counted) / lax.pmean(_exact(counted).sum(), self.cores)

    def binary_cross_entropy(self, logits: Array, targets: Array) -> Array:
        return optax.sigmoid_binary_cross_entropy(_exact(logits), targets).mean()

    def squared_error(self, outputs: Array, targets: Array) -> Array:
        return optax.squared_error(_exact(outputs), targets).mean()

    @staticmethod
    def takes_whole(call: Any) -> bool:
        """Whether JAX's own function has this form of a composite operator."""
        settings = call.settings
        if call.operator == "attention":
            return not settings["dropout"] and call.inputs[1].shape == call.inputs[2].shape
        if call.operator == "resize" and settings["mode"] == "nearest":  # JAX rounds from the pixels' centres
            return not any(map(operator.mod, settings["size"], call.inputs[0].shape[1:3]))
        return not settings.get("align_corners")


def _exact(x: Array) -> Array:
    return x.astype(jnp.float32)


def _standardized(x: Array, axes: Axes, epsilon: float) -> Array:
    centred = x - _exact(x).mean(axes, keepdims=True)
    return centred * lax.rsqrt(jnp.square(centred).mean(axes, keepdims=True) + epsilon)


def first_state(state: Array | None, x: Array, recurrent: Array) -> Array:
    """A recurrent state stays float32, since it sums over all the tokens."""
    return jnp.zeros((len(x), len(recurrent))) if state is None else _exact(state)


def lstm_cell(gates: Array, c: Array) -> tuple[Array, Array]:
    """The next output and cell state."""
    i, f, g, o = jnp.split(_exact(gates), 4, axis=-1)
    c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
    return (jax.nn.sigmoid(o) * jnp.tanh(c)).astype(gates.dtype), c


def gru_cell(from_token: Array, from_state: Array, h: Array) -> Array:
    (r, z, n), (own_r, own_z, own_n) = (jnp.split(_exact(each), 3, axis=-1) for each in (from_token, from_state))
    new = jnp.tanh(n + jax.nn.sigmoid(r + own_r) * own_n)
    return new + jax.nn.sigmoid(z + own_z) * (h - new)
