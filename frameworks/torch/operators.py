"""The table of operators, each as PyTorch's usual call. Whole numbers are int64."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

Sizes = Sequence[int]
Pads = Sequence[Sizes]

DTYPES = {"float32": torch.float32, "int32": torch.int64, "bool": torch.bool}
ONE_LAYER = {"has_biases": True, "num_layers": 1, "dropout": 0.0, "bidirectional": False, "batch_first": True}


def on_images(entry: Callable[..., Any]) -> Callable[..., Any]:
    """PyTorch's axes are always channels first. It takes channels last as a view, and keeps that order in memory."""

    @functools.wraps(entry)
    def in_either_layout(self: Any, x: Tensor, *weights: Tensor | None, channels_last: bool, **settings: Any) -> Any:
        if not channels_last:
            return entry(self, x, *weights, **settings)
        turned = (each.permute(3, 2, 0, 1) if each is not None and each.ndim == 4 else each for each in weights)
        y = entry(self, x.movedim(-1, 1), *turned, **settings)
        return (y[0].movedim(1, -1), *y[1:]) if isinstance(y, tuple) else y.movedim(1, -1)

    return in_either_layout


def pad(x: Tensor, pads: Pads, value: float = 0.0) -> Tensor:
    """The last axes, by (before, after) each."""
    edges = [edge for pair in reversed(pads) for edge in pair]
    return F.pad(x, edges, value=value) if any(edges) else x


def evenly_padded(x: Tensor, pads: Pads, window: Sizes | None = None, value: float = 0.0) -> tuple[Tensor, Sizes]:
    """With the padding that is left to the operator: the same on both sides, and for a pool half a window at most."""
    own = [before for before, _ in pads]
    fits = not window or all(2 * edge <= size for edge, size in zip(own, window, strict=True))
    return (x, own) if fits and own == [after for _, after in pads] else (pad(x, pads, value), (0, 0))


class Operators:
    dropping = True

    add, sub, mul, div = operator.add, operator.sub, operator.mul, operator.truediv
    equal, less, logical_and, logical_not = torch.eq, torch.lt, torch.logical_and, torch.logical_not
    where, matmul, stop_gradient = torch.where, torch.matmul, torch.detach
    exp, log, sin, cos, erf, sqrt = torch.exp, torch.log, torch.sin, torch.cos, torch.erf, torch.sqrt
    floor, absolute, power = torch.floor, torch.abs, torch.pow
    relu, tanh, sigmoid, softplus, silu = torch.relu, torch.tanh, torch.sigmoid, F.softplus, staticmethod(F.silu)

    binary_cross_entropy = staticmethod(F.binary_cross_entropy_with_logits)
    squared_error, absolute_error = staticmethod(F.mse_loss), staticmethod(F.l1_loss)

    def cross_entropy(self, logits: Tensor, targets: Tensor, *, ignoring: bool) -> Tensor:
        return F.cross_entropy(logits, targets)  # which always ignores -100

    def cast(self, x: Tensor, *, dtype: str) -> Tensor:
        return x.to(DTYPES[dtype])

    def clip(self, x: Tensor, *, low: float, high: float) -> Tensor:
        return F.hardtanh(x, low, high)  # at a bound, torch.clamp's slope is one

    def leaky_relu(self, x: Tensor, *, slope: float) -> Tensor:
        return F.leaky_relu(x, slope)

    def gelu(self, x: Tensor, *, approximate: bool) -> Tensor:
        return F.gelu(x, approximate="tanh" if approximate else "none")

    def dropout(self, x: Tensor, *, rate: float) -> Tensor:
        return F.dropout(x, rate, self.dropping)

    # Shapes

    def reshape(self, x: Tensor, *, shape: Sizes) -> Tensor:
        return x.reshape(shape)

    def transpose(self, x: Tensor, *, axes: Sizes) -> Tensor:
        return x.permute(axes)

    def broadcast(self, x: Tensor, *, shape: Sizes) -> Tensor:
        return x.expand(shape)

    def concat(self, *parts: Tensor, axis: int) -> Tensor:
        return torch.cat(parts, axis)

    def split(self, x: Tensor, *, axis: int, sizes: Sizes) -> tuple[Tensor, ...]:
        return x.split(sizes, axis)

    def narrow(self, x: Tensor, *, axis: int, start: int, stop: int, step: int) -> Tensor:
        return x[(slice(None),) * axis + (slice(start, stop, step),)]

    pad = staticmethod(pad)

    def flip(self, x: Tensor, *, axis: int) -> Tensor:
        return x.flip(axis)

    def gather(self, x: Tensor, indices: Tensor, *, axis: int) -> Tensor:
        if (x.ndim, axis) == (2, 0):
            return F.embedding(indices, x)
        return x.index_select(axis, indices.flatten()).reshape(x.shape[:axis] + indices.shape + x.shape[axis + 1 :])

    def take_along(self, x: Tensor, indices: Tensor, *, axis: int) -> Tensor:
        return x.gather(axis, indices)

    # Reductions

    def reduce_sum(self, x: Tensor, *, axes: Sizes, keepdims: bool) -> Tensor:
        return x.sum(axes, keepdims)

    def reduce_mean(self, x: Tensor, *, axes: Sizes, keepdims: bool) -> Tensor:
        return x.mean(axes, keepdims)

    def reduce_max(self, x: Tensor, *, axes: Sizes, keepdims: bool) -> Tensor:
        return x.amax(axes, keepdims)

    def argmax(self, x: Tensor, *, axis: int) -> Tensor:
        return x.argmax(axis)

    def cumsum(self, x: Tensor, *, axis: int) -> Tensor:
        return x.cumsum(axis)

    def softmax(self, x: Tensor, *, axis: int) -> Tensor:
        return x.softmax(axis)

    def log_softmax(self, x: Tensor, *, axis: int) -> Tensor:
        return x.log_softmax(axis)

    def linear(self, x: Tensor, kernel: Tensor, bias: Tensor | None) -> Tensor:
        return F.linear(x, kernel.T, bias)

    # Images

    @on_images
    def conv(
        self, x: Tensor, kernel: Tensor, bias: Tensor | None, strides: Sizes, pads: Pads, dilations: Sizes, groups: int
    ) -> Tensor:
        if max(strides) > 1 and kernel.shape[2:] == (1, 1) and kernel.shape[1] < 16 and x.is_cpu:
            # With channels last and fewer than fill a vector, oneDNN's gradient of this writes out of bounds.
            return F.conv2d(pad(x, pads)[:, :, :: strides[0], :: strides[1]], kernel, bias, groups=groups)
        x, padding = evenly_padded(x, pads)
        return F.conv2d(x, kernel, bias, strides, padding, dilations, groups)

    @on_images
    def conv_transpose(
        self, x: Tensor, kernel: Tensor, bias: Tensor | None, strides: Sizes, pads: Pads, dilations: Sizes, **more: Any
    ) -> Tensor:
        even = [min(pair) for pair in pads]
        y = F.conv_transpose2d(x, kernel, bias, strides, even, dilation=dilations, **more)
        return pad(y, [[min(pair) - edge for edge in pair] for pair in pads])  # negative padding cuts

    @on_images
    def max_pool(self, x: Tensor, *, window: Sizes, strides: Sizes, pads: Pads) -> Tensor:
        x, padding = evenly_padded(x, pads, window, -math.inf)
        return F.max_pool2d(x, window, strides, padding)

    @on_images
    def avg_pool(self, x: Tensor, *, window: Sizes, strides: Sizes, pads: Pads) -> Tensor:
        x, padding = evenly_padded(x, pads, window)
        return F.avg_pool2d(x, window, strides, padding)

    @on_images
    def resize(self, x: Tensor, *, size: Sizes, mode: str, align_corners: bool) -> Tensor:
        if mode == "nearest":
            return F.interpolate(x, size)
        return F.interpolate(x, size, mode="bilinear", align_corners=align_corners)

    # Norms

    @on_images
    def batch_norm(
        self, x: Tensor, *weights: Tensor, epsilon: float, momentum: float, variance_factor: float
    ) -> tuple[Tensor, Tensor, Tensor]:
        """PyTorch moves the running statistics in place. It follows the unbiased variance, so any other is scaled."""
        (scale, shift, mean, variance), count = weights, x.numel() // x.shape[1]
        same = math.isclose(ratio := count / (count - 1) / variance_factor, 1)
        unbiased = variance if same else variance * ratio
        y = F.batch_norm(x, mean, unbiased, scale, shift, training=True, momentum=1 - momentum, eps=epsilon)
        return y, mean, variance if same else unbiased / ratio

    @on_images
    def fixed_batch_norm(
        self, x: Tensor, scale: Tensor, shift: Tensor, mean: Tensor, variance: Tensor, *, epsilon: float
    ) -> Tensor:
        return F.batch_norm(x, mean, variance, scale, shift, eps=epsilon)

    @on_images
    def group_norm(self, x: Tensor, scale: Tensor, shift: Tensor, *, groups: int, epsilon: float) -> Tensor:
        return F.group_norm(x, groups, scale, shift, epsilon)

    def layer_norm(self, x: Tensor, scale: Tensor, shift: Tensor, *, epsilon: float) -> Tensor:
        return F.layer_norm(x, scale.shape, scale, shift, epsilon)

    def rms_norm(self, x: Tensor, scale: Tensor, *, epsilon: float) -> Tensor:
        return F.rms_norm(x, scale.shape, scale, epsilon)

    # Sequences

    def attention(self, *inputs: Any, scale: float, causal: bool, dropout: float) -> Tensor:
        queries, keys, values, mask = inputs
        if causal and mask is not None:  # PyTorch takes one or the other
            earlier = mask.new_ones(queries.shape[2], keys.shape[2], dtype=torch.bool).tril()
            mask, causal = mask.where(earlier, False if mask.dtype == torch.bool else -math.inf), False
        return F.scaled_dot_product_attention(
            *(queries, keys, values, mask),
            dropout_p=dropout if self.dropping else 0.0,
            is_causal=causal,
            scale=scale,
            enable_gqa=keys.shape[1] != queries.shape[1],
        )

    def lstm(
        self, x: Tensor, kernel: Tensor, recurrent: Tensor, bias: Tensor, hidden: Tensor | None, cell: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """torch.lstm is what nn.LSTM calls."""
        if x.is_cpu and torch.is_autocast_enabled("cpu") and torch.backends.cpu.get_cpu_capability() != "AVX512":
            x = x.bfloat16()  # or autocast asks oneDNN for a bf16 LSTM, which it has for AVX-512 only
        states = [_first_state(each, x, recurrent) for each in (hidden, cell)]
        weights = [kernel.T, recurrent.T, bias, torch.zeros_like(bias)]  # PyTorch adds a second bias
        outputs, hidden, cell = torch.lstm(x, states, weights, train=torch.is_grad_enabled(), **ONE_LAYER)
        return outputs, hidden[0], cell[0]

    def gru(
        self, x: Tensor, kernel: Tensor, recurrent: Tensor, bias: Tensor, recurrent_bias: Tensor, hidden: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        weights = [kernel.T, recurrent.T, bias, recurrent_bias]
        outputs, hidden = torch.gru(
            x, _first_state(hidden, x, recurrent), weights, train=torch.is_grad_enabled(), **ONE_LAYER
        )
        return outputs, hidden[0]


def _first_state(given: Tensor | None, x: Tensor, recurrent: Tensor) -> Tensor:
    return x.new_zeros(1, len(x), len(recurrent)) if given is None else given[None].to(x.dtype).contiguous()
