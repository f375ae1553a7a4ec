"""Every layer kind as a pure function of `jax.numpy`, `jax.nn` and `lax`, in the harness's own layout."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array, lax

from samestep.worker.contract import PADDING, Job, Layer

Tensors = dict[str, dict[str, Array]]
Apply = Callable[["Pass", Layer, Array], Array]


@dataclass
class Pass:
    """What the layers share while one batch is traced."""

    kinds: Mapping[str, Apply]
    axes: tuple[str, ...]
    params: Tensors
    buffers: Tensors  # running statistics, which training replaces, and given dropout masks
    dtype: jnp.dtype  # of the arithmetic; the weights stay float32
    real: Array | None  # (batch, tokens): which tokens are not padding, if any are
    key: Array | None  # None when predicting

    def run(self, layers: tuple[Layer, ...], x: Array) -> Array:
        for layer in layers:
            x = self.kinds[layer.kind](self, layer, x)
        return x

    def weight(self, layer: Layer, role: str) -> Array:
        return self.params[layer.name][role].astype(self.dtype)


def dense(net: Pass, layer: Layer, x: Array) -> Array:
    return x @ net.weight(layer, "kernel") + net.weight(layer, "bias")


def dropout(net: Pass, layer: Layer, x: Array) -> Array:
    if net.key is None:
        return x
    shard = lax.axis_index(net.axes)
    if layer.name in net.buffers:
        return x * net.buffers[layer.name]["mask"].reshape(-1, *x.shape)[shard].astype(x.dtype)
    net.key, key = jax.random.split(net.key)
    kept = jax.random.bernoulli(jax.random.fold_in(key, shard), 1 - layer.rate, x.shape)
    return jnp.where(kept, x / (1 - layer.rate), 0)


def _moments(x: Array, axis: int | tuple[int, ...], shards: tuple[str, ...] = ()) -> tuple[Array, Array]:
    """The mean and the biased variance in one pass, as Flax takes them."""
    x = x.astype(jnp.float32)
    mean, square = lax.pmean((x.mean(axis), jnp.square(x).mean(axis)), shards)
    return mean, jnp.maximum(square - jnp.square(mean), 0)


def _normalize(net: Pass, layer: Layer, x: Array, mean: Array, variance: Array) -> Array:
    own = net.params[layer.name]
    return ((x - mean) * (lax.rsqrt(variance + layer.epsilon) * own["scale"]) + own["shift"]).astype(x.dtype)


def batch_norm(net: Pass, layer: Layer, x: Array) -> Array:
    running = net.buffers[layer.name]
    if net.key is None:
        return _normalize(net, layer, x, running["mean"], running["variance"])
    mean, variance = _moments(x, tuple(range(x.ndim - 1)), net.axes)
    net.buffers[layer.name] = jax.tree.map(
        lambda old, new: old + (1 - layer.momentum) * (new - old),
        running,
        {"mean": mean, "variance": variance},
    )
    return _normalize(net, layer, x, mean, variance)


def layer_norm(net: Pass, layer: Layer, x: Array) -> Array:
    mean, variance = _moments(x, -1)
    return _normalize(net, layer, x, mean[..., None], variance[..., None])


def conv2d(net: Pass, layer: Layer, x: Array) -> Array:
    y = lax.conv_general_dilated(
        x,
        net.weight(layer, "kernel"),
        window_strides=(layer.stride,) * 2,
        padding=[(layer.padding,) * 2] * 2,
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
    )
    return y + net.weight(layer, "bias") if "bias" in layer.weights else y


def _pool(layer: Layer, x: Array, identity: float, combine: Callable[[Array, Array], Array]) -> Array:
    window, strides = (1, layer.window, layer.window, 1), (1, layer.stride, layer.stride, 1)
    edge = (layer.padding, layer.padding)
    return lax.reduce_window(x, identity, combine, window, strides, ((0, 0), edge, edge, (0, 0)))


def embedding(net: Pass, layer: Layer, tokens: Array) -> Array:
    return net.params[layer.name]["table"][tokens].astype(net.dtype)


def lstm_cell(gates: Array, c: Array) -> tuple[Array, Array]:
    """The next output and cell state. The state stays float32, since it sums over all the tokens."""
    i, f, g, o = jnp.split(gates.astype(c.dtype), 4, axis=-1)
    c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
    return (jax.nn.sigmoid(o) * jnp.tanh(c)).astype(gates.dtype), c


def lstm_output(net: Pass, layer: Layer, outputs: Array) -> Array:
    """What the layer hands on of its outputs (tokens, batch, units)."""
    if layer.sequence:
        return outputs.swapaxes(0, 1)
    return outputs[-1] if net.real is None else outputs[net.real.sum(1) - 1, jnp.arange(len(net.real))]


def lstm(net: Pass, layer: Layer, x: Array) -> Array:
    kernel, recurrent, bias = (net.weight(layer, role) for role in ("kernel", "recurrent", "bias"))

    def step(carry: tuple[Array, Array], token: Array) -> tuple[tuple[Array, Array], Array]:
        h, c = carry
        h, c = lstm_cell(token @ kernel + h @ recurrent + bias, c)
        return (h, c), h

    zeros = jnp.zeros((len(x), len(recurrent)))
    _, outputs = lax.scan(step, (zeros.astype(x.dtype), zeros), x.swapaxes(0, 1))
    return lstm_output(net, layer, outputs)


def attention(net: Pass, layer: Layer, x: Array) -> Array:
    queries, keys, values = jnp.unstack(dense(net, layer, x).reshape(*x.shape[:2], 3, layer.heads, -1), axis=2)
    mask = None if net.real is None else net.real[:, None, None]
    mixed = jax.nn.dot_product_attention(queries, keys, values, mask=mask).reshape(x.shape)
    return mixed @ net.weight(layer, "output_kernel") + net.weight(layer, "output_bias")


KINDS: dict[str, Apply] = {
    "dense": dense,
    "relu": lambda net, layer, x: jax.nn.relu(x),
    "tanh": lambda net, layer, x: jnp.tanh(x),
    "sigmoid": lambda net, layer, x: jax.nn.sigmoid(x),
    "gelu": lambda net, layer, x: jax.nn.gelu(x, approximate=True),
    "dropout": dropout,
    "batch_norm": batch_norm,
    "layer_norm": layer_norm,
    "conv2d": conv2d,
    "max_pool": lambda net, layer, x: _pool(layer, x, -math.inf, lax.max),
    "avg_pool": lambda net, layer, x: _pool(layer, x, 0.0, lax.add) / layer.window**2,
    "global_avg_pool": lambda net, layer, x: x.mean((1, 2)),
    "flatten": lambda net, layer, x: x.reshape(len(x), -1),
    "embedding": embedding,
    "positions": lambda net, layer, x: x + net.weight(layer, "table"),
    "lstm": lstm,
    "attention": attention,
    "token_pool": lambda net, layer, x: x.mean(1, where=None if net.real is None else net.real[..., None]),
    "residual": lambda net, layer, x: net.run(layer.layers, x) + net.run(layer.shortcut, x),
    "classifier": dense,
}


@dataclass(frozen=True)
class Network:
    job: Job
    kinds: Mapping[str, Apply]
    axes: tuple[str, ...] = ()  # the mesh axes that share out the batch, under `shard_map`

    def __call__(self, params: Tensors, buffers: Tensors, x: Array, key: Array | None = None) -> tuple[Array, Tensors]:
        """The float32 output and the next buffers. Without a key it predicts."""
        dtype = jnp.bfloat16 if self.job.precision == "bf16" else jnp.float32
        real = x != PADDING if self.job.padded else None
        net = Pass(self.kinds, self.axes, params, dict(buffers), dtype, real, key)
        y = net.run(self.job.layers, x.astype(dtype) if x.dtype == jnp.float32 else x)
        return y.astype(jnp.float32), net.buffers
