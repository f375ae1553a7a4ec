"""The table of operators, for NDArrays and symbols alike. Images have their channels first.

MXNet's classic operators have neither booleans nor tensors without axes, so the former are floats and the latter have
the shape (1,).
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

Tensor = Any  # an NDArray, or a symbol that knows its shape and type
Shape = Sequence[int]
Pads = Sequence[Sequence[int]]

POWERS = {2: "square", 0.5: "sqrt", -0.5: "rsqrt", -1: "reciprocal"}  # many times faster than powf


def takes_whole(call: Any) -> bool:
    """Whether the table's entry for a composite operator covers this form of it."""
    settings = call.settings
    match call.operator:
        case "split":
            return len(settings["sizes"]) > 1 and len(set(settings["sizes"])) == 1
        case "conv_transpose":
            return _even(settings["pads"]) and all(np.less(settings["output_padding"], settings["strides"]))
        case "resize":
            rows, columns = np.divide(settings["size"], call.inputs[0].shape[2:])
            return settings["mode"] == "linear" or rows == columns == int(rows)
        case "batch_norm" | "fixed_batch_norm":  # whose statistics are auxiliary states, which nothing else may read
            return all(each.kind == "buffer" and each.readers == 1 for each in call.inputs[3:])
        case "cross_entropy":
            return not settings["ignoring"]
    return True


def _even(pads: Pads) -> bool:
    return all(before == after for before, after in pads)


def _before(pads: Pads) -> Shape:
    return tuple(before for before, _ in pads)


def _broadcasts(a: Tensor | float, b: Tensor | float) -> bool:
    """Between symbols, Python's operators don't."""
    return not isinstance(a, int | float) and not isinstance(b, int | float) and a.shape != b.shape


def _around(x: Tensor, axis: int) -> tuple[int, int, int]:
    """The shape with all axes before this one, and all after it, made one."""
    return math.prod(x.shape[:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :])


class Operators:
    def __init__(self, F: Any) -> None:
        """`F` is mxnet.nd or mxnet.sym."""
        self.F, self.dropping = F, True
        self.exp, self.log, self.sin, self.cos, self.erf = F.exp, F.log, F.sin, F.cos, F.erf
        self.sqrt, self.absolute, self.floor, self.stop_gradient = F.sqrt, F.abs, F.floor, F.stop_gradient
        self.softmax, self.log_softmax, self.cumsum, self.flip = F.softmax, F.log_softmax, F.cumsum, F.flip
        self.transpose = F.transpose
        self.logical_and, self.logical_not, self.maximum = F.broadcast_mul, F.logical_not, F.broadcast_maximum

    # Element by element

    def add(self, a: Tensor, b: Tensor) -> Tensor:
        return self.F.broadcast_add(a, b) if _broadcasts(a, b) else a + b

    def sub(self, a: Tensor, b: Tensor) -> Tensor:
        return self.F.broadcast_sub(a, b) if _broadcasts(a, b) else a - b

    def mul(self, a: Tensor, b: Tensor) -> Tensor:
        return self.F.broadcast_mul(a, b) if _broadcasts(a, b) else a * b

    def div(self, a: Tensor, b: Tensor) -> Tensor:
        return self.F.broadcast_div(a, b) if _broadcasts(a, b) else a / b

    def equal(self, a: Tensor, b: Tensor) -> Tensor:
        return self.F.cast(self.F.broadcast_equal(a, b), "float32")

    def less(self, a: Tensor, b: Tensor) -> Tensor:
        return self.F.cast(self.F.broadcast_lesser(a, b), "float32")

    def where(self, condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
        shape = np.broadcast_shapes(condition.shape, a.shape, b.shape)
        return self.F.where(*(self.broadcast(each, shape) for each in (condition, a, b)))

    def cast(self, x: Tensor, dtype: str) -> Tensor:
        return self.F.cast(x != 0, "float32") if dtype == "bool" else self.F.cast(x, dtype)

    def power(self, x: Tensor, exponent: float) -> Tensor:
        return getattr(self.F, POWERS[exponent])(x) if exponent in POWERS else x**exponent

    def relu(self, x: Tensor) -> Tensor:
        return self.F.Activation(x, "relu")

    def tanh(self, x: Tensor) -> Tensor:
        return self.F.Activation(x, "tanh")

    def sigmoid(self, x: Tensor) -> Tensor:
        return self.F.Activation(x, "sigmoid")

    def softplus(self, x: Tensor) -> Tensor:
        return self.F.Activation(x, "softrelu")

    def leaky_relu(self, x: Tensor, slope: float) -> Tensor:
        return self.F.LeakyReLU(x, slope=slope)

    def clip(self, x: Tensor, low: float, high: float) -> Tensor:
        """MXNet's slope at a bound is one, which shows where many elements are exactly zero."""
        return self.F.clip(self.relu(x) if low == 0 else x, low, high)

    def gelu(self, x: Tensor, approximate: bool) -> Tensor:
        if not approximate:
            return self.F.LeakyReLU(x, act_type="gelu")
        scale = 2 * math.sqrt(2 / math.pi)  # (1 + tanh(u)) / 2 is sigmoid(2u)
        return x * self.sigmoid(x * (scale + scale * 0.044715 * self.F.square(x)))

    def dropout(self, x: Tensor, rate: float) -> Tensor:
        return self.F.Dropout(x, rate) if self.dropping else x

    # Shapes

    def reshape(self, x: Tensor, shape: Shape) -> Tensor:
        return x.reshape(tuple(shape) or (1,))  # of an NDArray this is a view, and `nd.reshape` a copy

    def broadcast(self, x: Tensor, shape: Shape) -> Tensor:
        if x.shape == shape:
            return x
        return self.F.broadcast_to(self.reshape(x, (1,) * (len(shape) - x.ndim) + x.shape), shape)

    def concat(self, *parts: Tensor, axis: int) -> Tensor:
        return self.F.concat(*parts, dim=axis)

    def split(self, x: Tensor, axis: int, sizes: Shape) -> tuple[Tensor, ...]:
        return tuple(self.F.split(x, len(sizes), axis))

    def narrow(self, x: Tensor, axis: int, start: int, stop: int, step: int) -> Tensor:
        if step == 1:
            return self.F.slice_axis(x, axis, start, stop)
        y = self.F.slice(self.reshape(x, _around(x, axis)), (None, start), (None, stop), (None, step))
        return self.reshape(y, (*x.shape[:axis], -1, *x.shape[axis + 1 :]))

    def pad(self, x: Tensor, pads: Pads, value: float) -> Tensor:
        """MXNet's own pads nothing but the pixels of images."""
        shape, dtype = list(x.shape), x.dtype
        for axis, edges in enumerate(pads):
            if any(edges):
                before, after = (
                    [self.F.full((*shape[:axis], size, *shape[axis + 1 :]), value, dtype=dtype)] if size else []
                    for size in edges
                )
                x = self.F.concat(*before, x, *after, dim=axis)
                shape[axis] += sum(edges)
        return x

    def gather(self, x: Tensor, indices: Tensor, axis: int) -> Tensor:
        if (axis, x.ndim, x.dtype) == (0, 2, np.float32):
            return self.F.Embedding(indices, x, *x.shape)
        return self.F.take(x, indices, axis)

    def take_along(self, x: Tensor, indices: Tensor, axis: int) -> Tensor:
        if indices.shape[axis] == 1:
            return self.F.pick(x, indices, axis, keepdims=True)
        outer, size, inner = _around(x, axis)
        starts = self.F.broadcast_add(
            self.reshape(self.F.arange(outer, dtype="int32") * (size * inner), (outer, 1, 1)),
            self.F.arange(inner, dtype="int32"),
        )
        places = self.F.broadcast_add(self.reshape(indices, (outer, -1, inner)) * inner, starts)
        return self.F.take(self.reshape(x, (-1,)), self.reshape(places, indices.shape))

    # Reductions and products

    def reduce_sum(self, x: Tensor, axes: Shape, keepdims: bool) -> Tensor:
        return self.F.sum(x, axes, keepdims)

    def reduce_mean(self, x: Tensor, axes: Shape, keepdims: bool) -> Tensor:
        if (x.ndim, axes) != (4, (2, 3)):
            return self.F.mean(x, axes, keepdims)
        pooled = self.F.Pooling(x, pool_type="avg", global_pool=True)
        return pooled if keepdims else self.F.flatten(pooled)

    def reduce_max(self, x: Tensor, axes: Shape, keepdims: bool) -> Tensor:
        """MXNet gives each of a tie the whole gradient."""
        F = self.F
        y = F.max(x, axes, keepdims=True)
        ties, value = F.sum(F.broadcast_equal(x, y), axes, keepdims=True), F.stop_gradient(y)
        y = value + (y - value) / F.stop_gradient(ties)
        return y if keepdims else self.reshape(y, [size for axis, size in enumerate(x.shape) if axis not in axes])

    def argmax(self, x: Tensor, axis: int) -> Tensor:
        return self.F.cast(self.F.argmax(self.F.cast(x, "float64"), axis), "int32")  # it takes and gives floats

    def matmul(self, a: Tensor, b: Tensor) -> Tensor:
        if b.ndim == 2:
            return self.F.dot(a, b)
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        return self.F.batch_dot(*(self.broadcast(each, batch + each.shape[-2:]) for each in (a, b)))

    def transposed_linear(self, x: Tensor, kernel: Tensor, bias: Tensor | None) -> Tensor:
        return self.F.FullyConnected(x, kernel, bias, kernel.shape[0], no_bias=bias is None, flatten=False)

    def cross_entropy(self, logits: Tensor, targets: Tensor, ignoring: bool) -> Tensor:
        return -self.F.mean(self.F.pick(self.F.log_softmax(logits), targets))

    # Images

    def conv(
        self, x: Tensor, kernel: Tensor, bias: Tensor | None, strides: Shape, pads: Pads, dilations: Shape, groups: int,
        channels_last: bool,
    ) -> Tensor:  # fmt: skip
        x, pad = self._evenly_padded(x, pads, 0)
        filters, window = kernel.shape[0], kernel.shape[2:]
        return self.F.Convolution(
            x, kernel, bias, window, strides, dilations, pad, filters, groups, no_bias=bias is None
        )

    def conv_transpose(
        self, x: Tensor, kernel: Tensor, bias: Tensor | None, strides: Shape, pads: Pads, output_padding: Shape,
        dilations: Shape, groups: int, channels_last: bool,
    ) -> Tensor:  # fmt: skip
        sizes = {"num_filter": kernel.shape[1] * groups, "num_group": groups, "no_bias": bias is None}
        return self.F.Deconvolution(
            x, kernel, bias, kernel.shape[2:], strides, dilations, _before(pads), output_padding, **sizes
        )

    def max_pool(self, x: Tensor, window: Shape, strides: Shape, pads: Pads, channels_last: bool) -> Tensor:
        x, pad = self._evenly_padded(x, pads, -math.inf)
        return self.F.Pooling(x, window, "max", stride=strides, pad=pad)

    def avg_pool(self, x: Tensor, window: Shape, strides: Shape, pads: Pads, channels_last: bool) -> Tensor:
        x, pad = self._evenly_padded(x, pads, 0, below=min(window))  # or oneDNN refuses
        return self.F.Pooling(x, window, "avg", stride=strides, pad=pad)

    def _evenly_padded(self, x: Tensor, pads: Pads, value: float, below: float = math.inf) -> tuple[Tensor, Shape]:
        """With what is left for an operator that pads both sides alike."""
        if _even(pads) and max(_before(pads)) < below:
            return x, _before(pads)
        return self.pad(x, ((0, 0), (0, 0), *pads), value), (0, 0)

    def resize(self, x: Tensor, size: Shape, mode: str, align_corners: bool, channels_last: bool) -> Tensor:
        if mode == "nearest":
            return self.F.UpSampling(x, scale=size[0] // x.shape[2], sample_type="nearest")
        return self.F.contrib.BilinearResize2D(x, height=size[0], width=size[1], align_corners=align_corners)

    # Norms

    def batch_norm(
        self, x: Tensor, scale: Tensor, shift: Tensor, mean: Tensor, variance: Tensor, epsilon: float, momentum: float,
        variance_factor: float, channels_last: bool,
    ) -> tuple[Tensor, Tensor, Tensor]:  # fmt: skip
        """MXNet updates the statistics in place, and training.py sees to `variance_factor`."""
        return self.F.BatchNorm(x, scale, shift, mean, variance, epsilon, momentum, fix_gamma=False), mean, variance

    def fixed_batch_norm(
        self, x: Tensor, scale: Tensor, shift: Tensor, mean: Tensor, variance: Tensor, epsilon: float,
        channels_last: bool,
    ) -> Tensor:  # fmt: skip
        return self.F.BatchNorm(x, scale, shift, mean, variance, epsilon, fix_gamma=False, use_global_stats=True)

    def layer_norm(self, x: Tensor, scale: Tensor, shift: Tensor, epsilon: float) -> Tensor:
        return self.F.LayerNorm(x, scale, shift, eps=epsilon)

    # Sequences

    def lstm(
        self, x: Tensor, kernel: Tensor, recurrent: Tensor, bias: Tensor, hidden: Tensor | None, cell: Tensor | None
    ) -> tuple[Tensor, ...]:
        return self._rnn("lstm", x, kernel, recurrent, (bias, self.F.zeros(bias.shape)), (hidden, cell))

    def gru(
        self, x: Tensor, kernel: Tensor, recurrent: Tensor, bias: Tensor, recurrent_bias: Tensor, hidden: Tensor | None
    ) -> tuple[Tensor, ...]:
        return self._rnn("gru", x, kernel, recurrent, (bias, recurrent_bias), (hidden,))

    def _rnn(
        self, mode: str, x: Tensor, kernel: Tensor, recurrent: Tensor, biases: Sequence[Tensor], states: Sequence[Any]
    ) -> tuple[Tensor, ...]:
        """MXNet takes the tokens as the first axis, and all weights as one vector."""
        F, batch, units = self.F, x.shape[0], recurrent.shape[0]
        weights = F.concat(*(F.reshape(F.transpose(each), -1) for each in (kernel, recurrent)), *biases, dim=0)
        states = [F.zeros((1, batch, units)) if each is None else F.expand_dims(each, 0) for each in states]
        outputs, *last = F.RNN(
            F.swapaxes(x, 0, 1), weights, *states, state_size=units, num_layers=1, mode=mode, state_outputs=True
        )
        return F.swapaxes(outputs, 0, 1), *(F.reshape(each, (batch, units)) for each in last)
