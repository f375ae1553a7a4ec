"""The table of operators. Each entry gives its output and its gradients: see `arrays.Outcome`."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from samestep.graph.rules import RULES

from . import activations, images, lookups, losses, norms, products, recurrent
from .arrays import Array, Outcome


def _if_channels_last(entry: Callable[..., Outcome]) -> Any:
    """The manifest's rewrites leave no other layout but inside a composite operator that is written out."""

    def either(*inputs: Array, channels_last: bool, **settings: Any) -> Outcome:
        if channels_last:
            return entry(*inputs, **settings)
        return RULES[entry.__name__](*inputs, channels_last=False, **settings)

    return staticmethod(either)


class Operators:
    """The operators that take the time in real models. The others have their plain rules, in float32."""

    def __init__(self) -> None:
        self.random, self.dropping = np.random.default_rng(0), True

    def __getattr__(self, name: str) -> Callable[..., Outcome] | None:
        return RULES.get(name)

    linear, matmul = staticmethod(products.linear), staticmethod(products.matmul)
    conv, conv_transpose = _if_channels_last(images.conv), _if_channels_last(images.conv_transpose)
    max_pool, avg_pool = _if_channels_last(images.max_pool), _if_channels_last(images.avg_pool)
    batch_norm, group_norm = _if_channels_last(norms.batch_norm), _if_channels_last(norms.group_norm)
    layer_norm, rms_norm = staticmethod(norms.layer_norm), staticmethod(norms.rms_norm)
    erf, gelu = staticmethod(activations.erf), staticmethod(activations.gelu)
    silu, clip = staticmethod(activations.silu), staticmethod(activations.clip)
    leaky_relu, softmax = staticmethod(activations.leaky_relu), staticmethod(activations.softmax)
    lstm, gru = staticmethod(recurrent.lstm), staticmethod(recurrent.gru)
    gather = staticmethod(lookups.gather)
    cross_entropy = staticmethod(losses.cross_entropy)
    binary_cross_entropy = staticmethod(losses.binary_cross_entropy)
    squared_error = staticmethod(losses.squared_error)

    def dropout(self, x: Array, *, rate: float) -> Outcome:
        if not (rate and self.dropping):
            return x, lambda dy: dy
        factors = (self.random.random(x.shape, np.float32) >= rate) * np.float32(1 / (1 - rate))
        return x * factors, lambda dy: dy * factors

    def attention(self, *inputs: Any, scale: float, causal: bool, dropout: float) -> Outcome:
        queries, keys, values, mask = inputs
        return products.attention(queries, keys, values, mask, scale, causal, lambda x: self.dropout(x, rate=dropout))

    def split(self, x: Array, *, axis: int, sizes: Sequence[int]) -> Outcome:
        parts = np.split(x, list(itertools.accumulate(sizes[:-1])), axis)

        def backward(dparts: Any) -> Array:
            pairs = zip(parts, dparts if len(parts) > 1 else [dparts], strict=True)
            return np.concatenate([np.zeros_like(part) if dpart is None else dpart for part, dpart in pairs], axis)

        return tuple(parts), backward
