"""The layer kinds of a model file: their fields, and the nodes that each stands for."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from samestep.data.schema import Schema
from samestep.errors import BadInput
from samestep.graph import operators as op
from samestep.graph.building import Value, apply, buffer, constant, parameter
from samestep.graph.records import FLOAT, INT, Shape
from samestep.reading import Count, Positive, Record, Share, at, convert_by

MAX_LAYERS = 2_000
MAX_NESTING = 8

Pixels = Annotated[int, msgspec.Meta(ge=0)]
Tables = list[dict[str, Any]]

_RANKS = {1: "a vector", 2: "a sequence of token vectors", 3: "an image"}
_TO_VECTOR = {2: "put token_pool or an lstm before it", 3: "put flatten or global_avg_pool before it"}


@dataclass
class Layer:
    """A layer of the file, as it was placed. Its shapes are one example's, and images have their channels last."""

    kind: str
    name: str
    input: Shape
    output: Shape = ()
    weights: dict[str, Shape] = field(default_factory=dict)  # by role
    settings: dict[str, Any] = field(default_factory=dict)  # whatever else changes what it computes
    layers: list[Layer] = field(default_factory=list)  # of a residual block
    shortcut: list[Layer] = field(default_factory=list)

    def weight(self, role: str, *shape: int) -> Value:
        self.weights[role] = shape
        return (buffer if role in ("mean", "variance") else parameter)(f"{self.name}.{role}", shape)

    def expect(self, *ranks: int) -> Shape:
        if (rank := len(self.input)) not in ranks:
            fix = f"; {_TO_VECTOR[rank]}" if 1 in ranks else ""
            wanted = " or ".join(_RANKS[each] for each in ranks)
            raise BadInput(f"it takes {wanted} but gets {_RANKS[rank]} of shape {self.input}{fix}")
        return self.input


def walk(layers: list[Layer]) -> list[Layer]:
    """Every layer, those inside residual blocks too."""
    return [each for layer in layers for each in (layer, *walk(layer.layers + layer.shortcut))]


@dataclass
class Stack:
    """Places layer after layer, numbering each kind as it goes."""

    schema: Schema
    real: Value | None  # (batch, tokens): true where a token is no padding, if any is
    updates: dict[Value, Value] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)
    depth: int = 0

    def place(self, tables: Tables, x: Value, layers: list[Layer]) -> Value:
        for number, table in enumerate(tables, start=1):
            with at(f"layer {number}" + (f" ({table['kind']})" if "kind" in table else "")):
                spec, kind = convert_by("kind", table, KINDS), table["kind"].lower()
                if (kind == "embedding") != (self.schema.input == "text" and not self.counts):
                    raise BadInput('an embedding is the first layer of a model with input = "text", and only that')
                for _ in range(spec.repeat if isinstance(spec, Residual) else 1):
                    x = self._add(kind, spec, x, layers)
                    if isinstance(spec, Residual) and spec.activation:
                        x = self._add(spec.activation, KINDS[spec.activation](), x, layers)
        return x

    def _add(self, kind: str, spec: Kind, x: Value, layers: list[Layer]) -> Value:
        self.counts[kind] += 1
        if self.counts.total() > MAX_LAYERS:
            raise BadInput(f"the model has more than {MAX_LAYERS:,} layers, which is the limit")
        layers.append(layer := Layer(kind, f"{kind}_{self.counts[kind]}", x.shape[1:]))
        y = spec.apply(x, layer, self)
        layer.output, y.name = y.shape[1:], y.name or layer.name
        return y


class Kind(Record, frozen=True):
    """By itself, an activation that is the operator of its name."""

    def apply(self, x: Value, layer: Layer, stack: Stack) -> Value:
        return apply(layer.kind, x)


class Gelu(Kind, frozen=True):
    exact: bool = False

    def apply(self, x: Value, layer: Layer, stack: Stack) -> Value:
        layer.settings = {"exact": self.exact}
        return op.gelu(x, approximate=not self.exact)


class LeakyRelu(Kind, frozen=True):
    slope: Share = 0.01

    def apply(self, x: Value, layer: Layer, stack: Stack) -> Value:
        layer.settings = {"slope": self.slope}
        return op.leaky_relu(x, slope=self.slope)


class Relu6(Kind, frozen=True):
    def apply(self, x: Value, layer: Layer, stack: Stack) -> Value:
        return op.clip(x, low=0.0, high=6.0)


def _affine(x: Value, layer: Layer, units: int, prefix: str = "") -> Value:
    return op.linear(x, layer.weight(f"{prefix}kernel", x.shape[-1], units), layer.weight(f"{prefix}bias", units))


class Dense(Kind, frozen=True):
    units: Count

    def apply(self, x: Value, layer: Layer, stack: Stack) -> Value:
        layer.expect(1, 2)
        return _affine(x, layer, self.units)


class Classifier(Kind, frozen=True):
    def apply(self, x: Value, layer: Layer, stack: Stack) -> Value:
        layer.expect(1)
        return _affine(x, layer, stack.schema.classes if stack.schema.classes > 2 else 1)


class Flatten(Kind, frozen=True):
    def apply(self, x: Value, layer: Layer, stack: Stack) -> Value:
        return op.reshape(x, shape=(x.shape[0], math.prod(layer.expect(1, 3))))


class GlobalAvgPool(Kind, frozen=True):
    def apply(self, x: Value, layer: Layer, stack: Stack) -> Value:
        layer.expect(3)
        return op.reduce_mean(x, axes=(1, 2))


class TokenPool(Kind, frozen=True):
    def apply(self, x: Value, layer: Layer, stack: Stack) -> Value:
        layer.expect(2)
        if not stack.real:
            return op.reduce_mean(x, axes=[1])
        counted = op.reshape(op.cast(stack.real, dtype=FLOAT), shape=(*x.shape[:2], 1))
        return op.reduce_sum(x * counted, axes=[1]) / op.reduce_sum(counted, axes=[1])


class BatchNorm(Kind, frozen=True):
    epsilon: Positive = 1e-5
    momentum: Share = 0.9

    def apply(self, x: Value, layer: Layer, stack: Stack) -> Value:
        layer.settings = {"epsilon": self.epsilon, "momentum": self.momentum}
        weights = [layer.weight(role, layer.expect(1, 3)[-1]) for role in ("scale", "shift", "mean", "variance")]
        y, *statistics = op.batch_norm(x, *weights, **layer.settings, channels_last=True)
        stack.updates.update(zip(weights[2:], statistics, strict=True))
        return y


class LayerNorm(Kind, frozen=True):
    epsilon: Positive = 1e-5

    def apply(self, x: Value, layer: Layer, stack: Stack) -> Value:
        layer.settings, size = {"epsilon": self.epsilon}, layer.expect(1, 2)[-1]
        return op.layer_norm(x, layer.weight("scale", size), layer.weight("shift", size), epsilon=self.epsilon)


class Dropout(Kind, frozen=True):
    rate: Share

    def apply(self, x: Value, layer: Layer, stack: Stack) -> Value:
        layer.settings = {"rate": self.rate}
        return op.dropout(x, rate=self.rate)


def _slide(layer: Layer, window: int, stride: int, padding: int) -> dict[str, Any]:
    """The settings that every operator with a square window takes."""
    height, width, _ = layer.expect(3)
    if window > min(height, width) + 2 * padding:
        raise BadInput(f"a window of {window} doesn't fit its {height}×{width} input; shrink it or add padding")
    layer.settings = {"window": window, "stride": stride, "padding": padding}
    return {"strides": (stride, stride), "pads": ((padding, padding),) * 2, "channels_last": True}


class Conv2d(Kind, frozen=True):
    filters: Count
    kernel: Count
    stride: Count = 1
    padding: Pixels = 0
    groups: Count = 1
    bias: bool = True

    def apply(self, x: Value, layer: Layer, stack: Stack) -> Value:
        if self.padding >= self.kernel:
            raise BadInput(f"padding must be less than the kernel, so at most {self.kernel - 1}")
        settings, channels = _slide(layer, self.kernel, self.stride, self.padding), x.shape[-1]
        if channels % self.groups or self.filters % self.groups:
            raise BadInput(f"{self.groups} groups don't divide its {channels} channels and {self.filters} filters")
        kernel = layer.weight("kernel", self.kernel, self.kernel, channels // self.groups, self.filters)
        return op.conv(
            x, kernel, layer.weight("bias", self.filters) if self.bias else None, groups=self.groups, **settings
        )


class Pool(Kind, frozen=True):
    size: Count
    stride: Count | None = None
    padding: Pixels = 0

    def apply(self, x: Value, layer: Layer, stack: Stack) -> Value:
        if self.padding > self.size // 2:
            raise BadInput(f"padding can be at most half of the size, so {self.size // 2}")
        settings = _slide(layer, self.size, self.stride or self.size, self.padding)
        return apply(layer.kind, x, window=(self.size, self.size), **settings)


class Embedding(Kind, frozen=True):
    size: Count

    def apply(self, x: Value, layer: Layer, stack: Stack) -> Value:
        return op.gather(layer.weight("table", stack.schema.vocabulary, self.size), x, axis=0)


class Positions(Kind, frozen=True):
    def apply(self, x: Value, layer: Layer, stack: Stack) -> Value:
        return x + layer.weight("table", *layer.expect(2))


class Recurrent(Kind, frozen=True):
    units: Count
    sequence: bool = False

    def apply(self, x: Value, layer: Layer, stack: Stack) -> Value:
        (tokens, size), batch, gates = layer.expect(2), x.shape[0], self.units * (4 if layer.kind == "lstm" else 3)
        layer.settings = {"sequence": self.sequence}
        weights = [layer.weight("kernel", size, gates), layer.weight("recurrent", self.units, gates)]
        biases = [layer.weight(role, gates) for role in ("bias", "recurrent_bias")[: 1 + (layer.kind == "gru")]]
        outputs, last, *_ = apply(layer.kind, x, *weights, *biases)
        if self.sequence or not stack.real:
            return outputs if self.sequence else last
        lengths = op.reduce_sum(op.cast(stack.real, dtype=INT), axes=[1])
        rows = op.reshape(outputs, shape=(batch * tokens, self.units))
        return op.gather(rows, lengths + constant(np.arange(batch) * tokens - 1), axis=0)


class Attention(Kind, frozen=True):
    heads: Count
    causal: bool = False

    def apply(self, x: Value, layer: Layer, stack: Stack) -> Value:
        (tokens, size), batch = layer.expect(2), x.shape[0]
        if size % self.heads:
            raise BadInput(f"{self.heads} heads don't divide its input size of {size}")
        layer.settings = {"heads": self.heads, "causal": self.causal}
        queries, keys, values = (
            op.move_axis(op.reshape(part, shape=(batch, tokens, self.heads, size // self.heads)), 2, 1)
            for part in op.split(_affine(x, layer, 3 * size), axis=2, sizes=[size] * 3)
        )
        # Padding comes last, so that under a causal mask no real token sees it.
        mask = op.reshape(stack.real, shape=(batch, 1, 1, tokens)) if stack.real and not self.causal else None
        mixed = op.attention(queries, keys, values, mask, scale=(size // self.heads) ** -0.5, causal=self.causal)
        return _affine(op.reshape(op.move_axis(mixed, 1, 2), shape=x.shape), layer, size, "output_")


class Residual(Kind, frozen=True):
    layers: Annotated[Tables, msgspec.Meta(min_length=1)]
    shortcut: Tables = msgspec.field(default_factory=list)
    activation: Literal["relu", "relu6", "leaky_relu", "tanh", "sigmoid", "gelu", "silu", "softplus"] | None = None
    repeat: Count = 1

    def apply(self, x: Value, layer: Layer, stack: Stack) -> Value:
        if stack.depth == MAX_NESTING:
            raise BadInput(f"residual blocks nest at most {MAX_NESTING} deep")
        inner = replace(stack, depth=stack.depth + 1)
        y = inner.place(self.layers, x, layer.layers)
        with at("shortcut"):
            beside = inner.place(self.shortcut, x, layer.shortcut)
        if y.shape != beside.shape:
            raise BadInput(
                f"its layers give shape {y.shape[1:]} but its shortcut {beside.shape[1:]}; "
                "add a `shortcut` that gives the same shape"
            )
        return y + beside


KINDS: dict[str, type[Kind]] = {
    "dense": Dense,
    **dict.fromkeys(("relu", "tanh", "sigmoid", "silu", "softplus"), Kind),
    "relu6": Relu6,
    "leaky_relu": LeakyRelu,
    "gelu": Gelu,
    "dropout": Dropout,
    "batch_norm": BatchNorm,
    "layer_norm": LayerNorm,
    "conv2d": Conv2d,
    "max_pool": Pool,
    "avg_pool": Pool,
    "global_avg_pool": GlobalAvgPool,
    "flatten": Flatten,
    "embedding": Embedding,
    "positions": Positions,
    "lstm": Recurrent,
    "gru": Recurrent,
    "attention": Attention,
    "token_pool": TokenPool,
    "residual": Residual,
    "classifier": Classifier,
}
