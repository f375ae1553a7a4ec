"""The table of operators, in the calls that Keras's own layers make. Images have their channels last."""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf
from tensorflow import Tensor

Axes = Sequence[int]
Pads = Sequence[Sequence[int]]

IGNORED = -100


def _promoted(*operands: Any) -> list[Any]:
    """TensorFlow converts Python's numbers, but neither bfloat16 beside float32 nor int32 beside int64."""
    widest = max((each.dtype for each in operands if tf.is_tensor(each)), key=lambda dtype: dtype.size)
    return [tf.cast(each, widest) if tf.is_tensor(each) else each for each in operands]


def _binary(function: Callable[[Any, Any], Tensor]) -> Any:
    return staticmethod(lambda a, b: function(*_promoted(a, b)))


def _float32(x: Tensor) -> Tensor:
    return tf.cast(x, tf.float32)


def _padded(x: Tensor, pads: Pads, value: float = 0.0) -> Tensor:
    return tf.pad(x, ((0, 0), *pads, (0, 0)), constant_values=value) if any(map(any, pads)) else x


def _same_pads(x: Tensor, window: Axes, strides: Axes) -> Pads:
    """What "SAME" adds, which spares a padded copy. At a stride it pads one side more than the other."""
    totals = (
        max(0, -side % step + size - step) for side, size, step in zip(x.shape[1:3], window, strides, strict=True)
    )
    return tuple((total // 2, total - total // 2) for total in totals)


@functools.cache
def _recurrent_layer(kind: Any, size: int, units: int, policy: str) -> keras.layers.RNN:
    with tf.init_scope():  # its own weights are never used, and must not belong to the function being traced
        zeros = {"kernel_initializer": "zeros", "recurrent_initializer": "zeros"}
        layer = kind(units, return_sequences=True, return_state=True, dtype=policy, **zeros)
        layer.build((None, None, size))
    return layer


class Operators:
    """Make one for each trace of a graph.

    Products compute in `dtype`, and norms and losses in float32. `seed` has two int32, of which the second counts on
    from one dropout to the next, and `dropping` is 1.0, or 0.0 to keep every element.
    """

    def __init__(
        self,
        gpu: bool = False,
        dtype: tf.DType = tf.float32,
        seed: Tensor | Axes = (0, 0),
        dropping: Tensor | float = 1.0,
        counts: Sequence[Tensor] = (),
        counted: list[Tensor] | None = None,
    ) -> None:
        self.gpu, self.dtype, self.dropping = gpu, dtype, dropping
        self.seeds = (tf.add(seed, (0, number)) for number in itertools.count())
        self.counts = iter(counts)  # for a shard: what each cross-entropy that ignores targets divides by
        self.counted = [] if counted is None else counted  # and how many targets each has found

    def whole(self, call: Any) -> bool:
        """Whether the entry of a composite operator takes this call."""
        match call.operator, call.settings:
            case "clip", {"low": low, "high": high}:  # tf.clip_by_value has a slope at its bounds
                return (low, high) == (0, 6)
            case "conv_transpose", {"groups": groups, "dilations": dilations}:
                return (groups, dilations) == (1, (1, 1))
            case "resize", {"mode": "nearest", "size": size}:
                return not any(map(operator.mod, size, call.inputs[0].shape[1:3]))
            case "resize", _:  # XLA, which compiles a GPU's steps, lacks this kernel's gradient
                return not self.gpu
        return True

    add, sub, mul, div = map(_binary, (operator.add, operator.sub, operator.mul, operator.truediv))
    equal, less, maximum = map(_binary, (tf.equal, tf.less, tf.maximum))
    logical_and, logical_not = map(staticmethod, (tf.logical_and, tf.logical_not))
    exp, log, sin, cos, erf = map(staticmethod, (tf.exp, tf.math.log, tf.sin, tf.cos, tf.math.erf))
    sqrt, absolute, floor, stop_gradient = map(staticmethod, (tf.sqrt, tf.abs, tf.floor, tf.stop_gradient))
    tanh, sigmoid, softplus = map(staticmethod, (tf.tanh, tf.sigmoid, tf.nn.softplus))
    relu, silu, gelu = map(staticmethod, (tf.nn.relu, tf.nn.silu, tf.nn.gelu))
    softmax, log_softmax = map(staticmethod, (tf.nn.softmax, tf.nn.log_softmax))
    cast, reshape, broadcast, cumsum = map(staticmethod, (tf.cast, tf.reshape, tf.broadcast_to, tf.cumsum))
    gather = staticmethod(tf.gather)

    def where(self, condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
        return tf.where(condition, *_promoted(a, b))

    def power(self, x: Tensor, exponent: float) -> Tensor:
        return tf.pow(x, exponent)

    def clip(self, x: Tensor, low: float, high: float) -> Tensor:
        return tf.nn.relu6(x)

    def leaky_relu(self, x: Tensor, slope: float) -> Tensor:
        return tf.nn.leaky_relu(x, slope)

    def dropout(self, x: Tensor, rate: float) -> Tensor:
        return tf.nn.experimental.stateless_dropout(x, tf.cast(rate * self.dropping, x.dtype), next(self.seeds))

    def transpose(self, x: Tensor, axes: Axes) -> Tensor:
        return tf.transpose(x, axes)

    def concat(self, *parts: Tensor, axis: int) -> Tensor:
        return tf.concat(_promoted(*parts), axis)

    def split(self, x: Tensor, axis: int, sizes: Axes) -> list[Tensor]:
        return tf.split(x, sizes, axis)

    def narrow(self, x: Tensor, axis: int, start: int, stop: int, step: int) -> Tensor:
        return x[(*[slice(None)] * axis, slice(start, stop, step))]

    def pad(self, x: Tensor, pads: Pads, value: float) -> Tensor:
        return tf.pad(x, pads, constant_values=x.dtype.as_numpy_dtype(value))

    def flip(self, x: Tensor, axis: int) -> Tensor:
        return tf.reverse(x, [axis])

    def take_along(self, x: Tensor, indices: Tensor, axis: int) -> Tensor:
        last = x.shape.rank - 1
        swap = [{axis: last, last: axis}.get(each, each) for each in range(last + 1)]
        return tf.transpose(tf.gather(tf.transpose(x, swap), tf.transpose(indices, swap), batch_dims=last), swap)

    def reduce_sum(self, x: Tensor, axes: Axes, keepdims: bool) -> Tensor:
        return tf.reduce_sum(x, axes, keepdims)

    def reduce_mean(self, x: Tensor, axes: Axes, keepdims: bool) -> Tensor:
        return tf.reduce_mean(x, axes, keepdims)

    def reduce_max(self, x: Tensor, axes: Axes, keepdims: bool) -> Tensor:
        return tf.reduce_max(x, axes, keepdims)

    def argmax(self, x: Tensor, axis: int) -> Tensor:
        return tf.argmax(x, axis, tf.int32)

    def _factors(self, *factors: Tensor) -> list[Tensor]:
        return [tf.cast(each, self.dtype) for each in factors]

    def _biased(self, y: Tensor, bias: Tensor | None) -> Tensor:
        return y if bias is None else tf.nn.bias_add(y, tf.cast(bias, y.dtype))

    def matmul(self, a: Tensor, b: Tensor) -> Tensor:
        return tf.matmul(*self._factors(a, b))

    def linear(self, x: Tensor, kernel: Tensor, bias: Tensor | None) -> Tensor:
        if x.shape.rank == 2:
            return self._biased(self.matmul(x, kernel), bias)
        # Broadcast over the leading axes, the kernel would get a gradient for each of their rows.
        return tf.reshape(self.linear(tf.reshape(x, (-1, x.shape[-1])), kernel, bias), (*x.shape[:-1], -1))

    def conv(self, x: Tensor, kernel: Tensor, bias: Tensor | None, channels_last: bool, **settings: Any) -> Tensor:
        x, kernel = self._factors(x, kernel)
        if channels_last:
            return self._biased(self._convolved(x, kernel, **settings), bias)
        # Only from a conv_transpose that was written out.
        y = self.conv(tf.transpose(x, (0, 2, 3, 1)), tf.transpose(kernel, (2, 3, 1, 0)), bias, True, **settings)
        return tf.transpose(y, (0, 3, 1, 2))

    def _convolved(
        self, x: Tensor, kernel: Tensor, pads: Pads, strides: Axes = (1, 1), dilations: Axes = (1, 1), groups: int = 1
    ) -> Tensor:
        depthwise, dilated = groups > 1 and kernel.shape[2] == 1, max(dilations) > 1
        if max(strides) > 1 and (dilated or (depthwise and strides[0] != strides[1])):  # which no kernel takes
            return self._convolved(x, kernel, pads, (1, 1), dilations, groups)[:, :: strides[0], :: strides[1]]
        same = not dilated and pads == _same_pads(x, kernel.shape[:2], strides)
        x, padding = (x, "SAME") if same else (_padded(x, pads), "VALID")
        if depthwise:
            kernel = tf.reshape(kernel, (*kernel.shape[:2], groups, -1))
            return tf.nn.depthwise_conv2d(x, kernel, (1, *strides, 1), padding, dilations=dilations)
        convolve = functools.partial(tf.nn.convolution, strides=strides, padding=padding, dilations=dilations)
        if groups == 1 or self.gpu:
            return convolve(x, kernel)
        # The CPU's kernel has no gradient for groups.
        return tf.concat([*map(convolve, tf.split(x, groups, 3), tf.split(kernel, groups, 3))], 3)

    def conv_transpose(
        self, x: Tensor, kernel: Tensor, bias: Tensor | None, strides: Axes, pads: Pads, output_padding: Axes, **_: Any
    ) -> Tensor:
        x, kernel = self._factors(x, kernel)
        sides = [(x.shape[1 + axis] - 1) * strides[axis] + kernel.shape[axis] for axis in (0, 1)]
        y = tf.nn.conv2d_transpose(x, kernel, (x.shape[0], *sides, kernel.shape[2]), strides, "VALID")
        y, ((top, bottom), (left, right)) = _padded(y, [(0, more) for more in output_padding]), pads
        return self._biased(y[:, top : y.shape[1] - bottom, left : y.shape[2] - right], bias)

    def max_pool(self, x: Tensor, window: Axes, strides: Axes, pads: Pads, **_: Any) -> Tensor:
        return tf.nn.max_pool2d(_padded(x, pads, -math.inf), window, strides, "VALID")

    def avg_pool(self, x: Tensor, window: Axes, strides: Axes, pads: Pads, **_: Any) -> Tensor:
        return tf.nn.avg_pool2d(_padded(x, pads), window, strides, "VALID")

    def resize(self, x: Tensor, size: Axes, mode: str, align_corners: bool, **_: Any) -> Tensor:
        if mode == "linear":
            return tf.compat.v1.image.resize_bilinear(x, size, align_corners, half_pixel_centers=not align_corners)
        return tf.repeat(tf.repeat(x, size[0] // x.shape[1], axis=1), size[1] // x.shape[2], axis=2)

    def batch_norm(
        self,
        x: Tensor,
        scale: Tensor,
        shift: Tensor,
        mean: Tensor,
        variance: Tensor,
        epsilon: float,
        momentum: float,
        variance_factor: float,
        **_: Any,
    ) -> tuple[Tensor, Tensor, Tensor]:
        y, own_mean, own_variance = self._normalized_batch(x, scale, shift, epsilon)
        share = 1 - momentum
        return y, mean * momentum + own_mean * share, variance * momentum + own_variance * (variance_factor * share)

    def _normalized_batch(self, x: Tensor, scale: Tensor, shift: Tensor, epsilon: float) -> tuple[Tensor, ...]:
        """With the batch's mean and biased variance."""
        mean, variance = tf.nn.moments(_float32(x), [*range(x.shape.rank - 1)])
        return self.fixed_batch_norm(x, scale, shift, mean, variance, epsilon), mean, variance

    def fixed_batch_norm(
        self, x: Tensor, scale: Tensor, shift: Tensor, mean: Tensor, variance: Tensor, epsilon: float, **_: Any
    ) -> Tensor:
        return tf.cast(tf.nn.batch_normalization(_float32(x), mean, variance, shift, scale, epsilon), x.dtype)

    def group_norm(self, x: Tensor, scale: Tensor, shift: Tensor, groups: int, epsilon: float, **_: Any) -> Tensor:
        grouped = tf.reshape(x, (x.shape[0], -1, groups, x.shape[3] // groups))
        mean, variance = tf.nn.moments(_float32(grouped), (1, 3), keepdims=True)
        scale, shift = (tf.reshape(each, (groups, -1)) for each in (scale, shift))
        return tf.reshape(self.fixed_batch_norm(grouped, scale, shift, mean, variance, epsilon), x.shape)

    def layer_norm(self, x: Tensor, scale: Tensor, shift: Tensor, epsilon: float) -> Tensor:
        return keras.ops.layer_normalization(x, scale, shift, epsilon=epsilon)

    def rms_norm(self, x: Tensor, scale: Tensor, epsilon: float) -> Tensor:
        return keras.ops.rms_normalization(x, scale, epsilon=epsilon)

    def lstm(self, x: Tensor, kernel: Tensor, recurrent: Tensor, bias: Tensor, *states: Tensor | None) -> Any:
        return self._recur(keras.layers.LSTM, x, (kernel, recurrent, bias), states)

    def gru(
        self, x: Tensor, kernel: Tensor, recurrent: Tensor, bias: Tensor, recurrent_bias: Tensor, hidden: Tensor | None
    ) -> Any:
        weights = []
        for each in kernel, recurrent, tf.stack([bias, recurrent_bias]):
            reset, update, new = tf.split(each, 3, axis=1)
            weights.append(tf.concat([update, reset, new], axis=1))  # Keras's order
        return self._recur(keras.layers.GRU, x, weights, [hidden])

    def _recur(self, kind: Any, x: Tensor, weights: Sequence[Tensor], states: Sequence[Tensor | None]) -> Any:
        """Keras's layer on the given weights: a tf.while_loop, or on a GPU cuDNN."""
        units, policy = weights[1].shape[0], "float32" if self.dtype == tf.float32 else f"mixed_{self.dtype.name}"
        layer = _recurrent_layer(kind, x.shape[2], units, policy)
        states = [tf.zeros((x.shape[0], units)) if each is None else each for each in states]
        with keras.StatelessScope(zip(layer.trainable_variables, weights, strict=True)):
            return layer(x, initial_state=states)

    def cross_entropy(self, logits: Tensor, targets: Tensor, ignoring: bool) -> Tensor:
        if not ignoring:
            return tf.reduce_mean(self._cross_entropies(logits, targets))
        losses = self._cross_entropies(logits, tf.maximum(targets, 0))
        counted = _float32(targets != IGNORED)
        self.counted.append(tf.reduce_sum(counted))
        return tf.reduce_sum(losses * counted) / next(self.counts, self.counted[-1])

    def _cross_entropies(self, logits: Tensor, targets: Tensor) -> Tensor:
        return tf.nn.sparse_softmax_cross_entropy_with_logits(targets, _float32(logits))

    def binary_cross_entropy(self, logits: Tensor, targets: Tensor) -> Tensor:
        targets, logits = (tf.reshape(_float32(each), [-1]) for each in (targets, logits))  # as columns, XLA copies one
        return tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(targets, logits))
