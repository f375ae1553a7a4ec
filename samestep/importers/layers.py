"""The layer kinds of a model file: their fields, and the shapes and weights that follow from them."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

import msgspec

from samestep.data.schema import Schema
from samestep.errors import BadInput
from samestep.reading import Count, Positive, Record, Share, at, convert_by
from samestep.worker.contract import Layer, Shape

MAX_LAYERS = 2_000
MAX_NESTING = 8

Pixels = Annotated[int, msgspec.Meta(ge=0)]
Tables = list[dict[str, Any]]

_RANKS = {1: "a vector", 2: "a sequence of token vectors", 3: "an image"}
_TO_VECTOR = {2: "put token_pool or an lstm before it", 3: "put flatten or global_avg_pool before it"}


@dataclass
class Stack:
    """Places layer after layer on a schema, numbering each kind as it goes."""

    schema: Schema
    counts: Counter[str] = field(default_factory=Counter)
    depth: int = 0

    def place(self, tables: Tables, shape: Shape) -> tuple[Layer, ...]:
        layers: list[Layer] = []
        for number, table in enumerate(tables, start=1):
            with at(f"layer {number}" + (f" ({table['kind']})" if "kind" in table else "")):
                spec, kind = convert_by("kind", table, KINDS), table["kind"].lower()
                if (kind == "embedding") != (self.schema.input == "text" and not self.counts):
                    raise BadInput('an embedding is the first layer of a model with input = "text", and only that')
                for _ in range(spec.repeat if isinstance(spec, Residual) else 1):
                    layers.append(spec.fit(self._blank(kind, shape), self))
                    shape = layers[-1].output
                    if isinstance(spec, Residual) and spec.activation:
                        layers.append(self._blank(spec.activation, shape))
        return tuple(layers)

    def _blank(self, kind: str, shape: Shape) -> Layer:
        self.counts[kind] += 1
        if self.counts.total() > MAX_LAYERS:
            raise BadInput(f"the model has more than {MAX_LAYERS:,} layers, which is the limit")
        return Layer(kind, f"{kind}_{self.counts[kind]}", shape, shape)


class Kind(Record, frozen=True):
    def fit(self, layer: Layer, stack: Stack) -> Layer:
        """Complete a blank layer, whose output is still its input."""
        return layer


def _expect(layer: Layer, *ranks: int) -> Shape:
    rank = len(layer.input)
    if rank not in ranks:
        fix = f"; {_TO_VECTOR[rank]}" if 1 in ranks else ""
        wanted = " or ".join(_RANKS[each] for each in ranks)
        raise BadInput(f"it takes {wanted} but gets {_RANKS[rank]} of shape {layer.input}{fix}")
    return layer.input


def _affine(layer: Layer, units: int) -> Layer:
    weights: dict[str, Shape] = {"kernel": (layer.input[-1], units), "bias": (units,)}
    return replace(layer, output=(*layer.input[:-1], units), weights=weights)


def _slide(layer: Layer, window: int, stride: int, padding: int, channels: int) -> Layer:
    height, width, _ = _expect(layer, 3)
    if window > min(height, width) + 2 * padding:
        raise BadInput(f"a window of {window} doesn't fit its {height}×{width} input; shrink it or add padding")
    rows, columns = ((side + 2 * padding - window) // stride + 1 for side in (height, width))
    return replace(layer, output=(rows, columns, channels), window=window, stride=stride, padding=padding)


class Dense(Kind, frozen=True):
    units: Count

    def fit(self, layer: Layer, stack: Stack) -> Layer:
        _expect(layer, 1, 2)
        return _affine(layer, self.units)


class Classifier(Kind, frozen=True):
    def fit(self, layer: Layer, stack: Stack) -> Layer:
        _expect(layer, 1)
        return _affine(layer, 1 if stack.schema.classes == 2 else stack.schema.classes)


class Flatten(Kind, frozen=True):
    def fit(self, layer: Layer, stack: Stack) -> Layer:
        return replace(layer, output=(math.prod(_expect(layer, 1, 3)),))


class GlobalAvgPool(Kind, frozen=True):
    def fit(self, layer: Layer, stack: Stack) -> Layer:
        return replace(layer, output=_expect(layer, 3)[-1:])


class TokenPool(Kind, frozen=True):
    def fit(self, layer: Layer, stack: Stack) -> Layer:
        return replace(layer, output=_expect(layer, 2)[-1:])


class BatchNorm(Kind, frozen=True):
    epsilon: Positive = 1e-5
    momentum: Share = 0.9

    def fit(self, layer: Layer, stack: Stack) -> Layer:
        weights = dict.fromkeys(("scale", "shift", "mean", "variance"), _expect(layer, 1, 3)[-1:])
        return replace(layer, weights=weights, epsilon=self.epsilon, momentum=self.momentum)


class LayerNorm(Kind, frozen=True):
    epsilon: Positive = 1e-5

    def fit(self, layer: Layer, stack: Stack) -> Layer:
        weights = dict.fromkeys(("scale", "shift"), _expect(layer, 1, 2)[-1:])
        return replace(layer, weights=weights, epsilon=self.epsilon)


class Dropout(Kind, frozen=True):
    rate: Share

    def fit(self, layer: Layer, stack: Stack) -> Layer:
        return replace(layer, rate=self.rate)


class Conv2d(Kind, frozen=True):
    filters: Count
    kernel: Count
    stride: Count = 1
    padding: Pixels = 0
    bias: bool = True

    def fit(self, layer: Layer, stack: Stack) -> Layer:
        if self.padding >= self.kernel:
            raise BadInput(f"padding must be less than the kernel, so at most {self.kernel - 1}")
        layer = _slide(layer, self.kernel, self.stride, self.padding, self.filters)
        weights: dict[str, Shape] = {"kernel": (self.kernel, self.kernel, layer.input[-1], self.filters)}
        return replace(layer, weights=weights | ({"bias": (self.filters,)} if self.bias else {}))


class Pool(Kind, frozen=True):
    size: Count
    stride: Count | None = None
    padding: Pixels = 0

    def fit(self, layer: Layer, stack: Stack) -> Layer:
        if self.padding > self.size // 2:
            raise BadInput(f"padding can be at most half of the size, so {self.size // 2}")
        return _slide(layer, self.size, self.stride or self.size, self.padding, layer.input[-1])


class Embedding(Kind, frozen=True):
    size: Count

    def fit(self, layer: Layer, stack: Stack) -> Layer:
        weights: dict[str, Shape] = {"table": (stack.schema.vocabulary, self.size)}
        return replace(layer, output=(*layer.input, self.size), weights=weights)


class Positions(Kind, frozen=True):
    def fit(self, layer: Layer, stack: Stack) -> Layer:
        return replace(layer, weights={"table": _expect(layer, 2)})


class Lstm(Kind, frozen=True):
    units: Count
    sequence: bool = False

    def fit(self, layer: Layer, stack: Stack) -> Layer:
        tokens, size = _expect(layer, 2)
        gates = 4 * self.units
        return replace(
            layer,
            output=(tokens, self.units) if self.sequence else (self.units,),
            weights={"kernel": (size, gates), "recurrent": (self.units, gates), "bias": (gates,)},
            sequence=self.sequence,
        )


class Attention(Kind, frozen=True):
    heads: Count

    def fit(self, layer: Layer, stack: Stack) -> Layer:
        _, size = _expect(layer, 2)
        if size % self.heads:
            raise BadInput(f"{self.heads} heads don't divide its input size of {size}")
        weights: dict[str, Shape] = {"kernel": (size, 3 * size), "bias": (3 * size,)}
        weights |= {"output_kernel": (size, size), "output_bias": (size,)}
        return replace(layer, weights=weights, heads=self.heads)


class Residual(Kind, frozen=True):
    layers: Annotated[Tables, msgspec.Meta(min_length=1)]
    shortcut: Tables = msgspec.field(default_factory=list)
    activation: Literal["relu", "tanh", "sigmoid", "gelu"] | None = None
    repeat: Count = 1

    def fit(self, layer: Layer, stack: Stack) -> Layer:
        if stack.depth == MAX_NESTING:
            raise BadInput(f"residual blocks nest at most {MAX_NESTING} deep")
        inner = replace(stack, depth=stack.depth + 1)
        layers = inner.place(self.layers, layer.input)
        with at("shortcut"):
            shortcut = inner.place(self.shortcut, layer.input)
        beside = shortcut[-1].output if shortcut else layer.input
        if layers[-1].output != beside:
            raise BadInput(
                f"its layers give shape {layers[-1].output} but its shortcut {beside}; "
                "add a `shortcut` that gives the same shape"
            )
        return replace(layer, output=beside, layers=layers, shortcut=shortcut)


KINDS: dict[str, type[Kind]] = {
    "dense": Dense,
    "relu": Kind,
    "tanh": Kind,
    "sigmoid": Kind,
    "gelu": Kind,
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
    "lstm": Lstm,
    "attention": Attention,
    "token_pool": TokenPool,
    "residual": Residual,
    "classifier": Classifier,
}
