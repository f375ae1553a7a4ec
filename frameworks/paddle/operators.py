"""The graph's operators in Paddle's usual calls. Images are channels-first, and whole numbers are int64."""

import math
import operator
from collections.abc import Sequence

import paddle
import paddle.nn.functional as F
from paddle import Tensor

Ints = Sequence[int]
Pads = Sequence[Ints]

DTYPES = {"float32": "float32", "int32": "int64", "bool": "bool"}
HIDDEN_SCORE = -1e30  # Paddle's own -inf makes NaN of a query that may see nothing
IGNORED = -100
LARGEST_EPSILON = 1e-3  # that `layer_norm` takes
CUDNN_ROWS = 10_240  # from this many vectors, batch norm on a GPU is Paddle's own kernel and not cuDNN's


class Operators:
    dropping = True

    add = staticmethod(operator.add)
    sub = staticmethod(operator.sub)
    mul = staticmethod(operator.mul)
    div = staticmethod(operator.truediv)
    equal = staticmethod(paddle.equal)
    less = staticmethod(paddle.less_than)
    logical_and = staticmethod(paddle.logical_and)
    logical_not = staticmethod(paddle.logical_not)
    where = staticmethod(paddle.where)
    exp = staticmethod(paddle.exp)
    log = staticmethod(paddle.log)
    sin = staticmethod(paddle.sin)
    cos = staticmethod(paddle.cos)
    erf = staticmethod(paddle.erf)
    sqrt = staticmethod(paddle.sqrt)
    floor = staticmethod(paddle.floor)
    absolute = staticmethod(paddle.abs)
    tanh = staticmethod(paddle.tanh)
    sigmoid = staticmethod(F.sigmoid)
    softplus = staticmethod(F.softplus)
    relu = staticmethod(F.relu)
    silu = staticmethod(F.silu)
    gelu = staticmethod(F.gelu)
    softmax = staticmethod(F.softmax)
    log_softmax = staticmethod(F.log_softmax)
    argmax = staticmethod(paddle.argmax)
    cumsum = staticmethod(paddle.cumsum)
    flip = staticmethod(paddle.flip)
    reshape = staticmethod(paddle.reshape)
    broadcast = staticmethod(paddle.broadcast_to)
    binary_cross_entropy = staticmethod(F.binary_cross_entropy_with_logits)
    squared_error = staticmethod(F.mse_loss)
    absolute_error = staticmethod(F.l1_loss)

    def cast(self, x: Tensor, dtype: str) -> Tensor:
        return x.astype(DTYPES[dtype])

    def power(self, x: Tensor, exponent: float) -> Tensor:
        return x.pow(exponent)

    def clip(self, x: Tensor, low: float, high: float) -> Tensor:
        return F.hardtanh(x, low, high)

    def leaky_relu(self, x: Tensor, slope: float) -> Tensor:
        return F.leaky_relu(x, slope)

    def stop_gradient(self, x: Tensor) -> Tensor:
        return x.detach()

    def dropout(self, x: Tensor, rate: float) -> Tensor:
        return F.dropout(x, rate, training=self.dropping)

    # Shapes

    def transpose(self, x: Tensor, axes: Ints) -> Tensor:
        return x.transpose(axes)

    def concat(self, *parts: Tensor, axis: int) -> Tensor:
        return paddle.concat(parts, axis)

    def split(self, x: Tensor, axis: int, sizes: Ints) -> list[Tensor]:
        return x.split(sizes, axis)

    def narrow(self, x: Tensor, axis: int, start: int, stop: int, step: int) -> Tensor:
        return x[(*[slice(None)] * axis, slice(start, stop, step))]

    def pad(self, x: Tensor, pads: Pads, value: float) -> Tensor:
        if x.dtype == paddle.bool:
            return self.pad(x.astype("int32"), pads, value).astype("bool")
        return F.pad(x, flat(pads), value=value)

    def gather(self, x: Tensor, indices: Tensor, axis: int) -> Tensor:
        if (x.ndim, axis, x.dtype) == (2, 0, paddle.float32):
            return F.embedding(indices, x)
        shape = list(x.shape)
        return paddle.gather(x, indices.flatten(), axis).reshape([*shape[:axis], *indices.shape, *shape[axis + 1 :]])

    def take_along(self, x: Tensor, indices: Tensor, axis: int) -> Tensor:
        if x.dtype == paddle.bool:
            return self.take_along(x.astype("int32"), indices, axis).astype("bool")
        return paddle.take_along_axis(x, indices, axis, broadcast=False)

    # Reductions and products

    def reduce_sum(self, x: Tensor, axes: Ints, keepdims: bool) -> Tensor:
        return x.sum(axes, keepdim=keepdims)

    def reduce_mean(self, x: Tensor, axes: Ints, keepdims: bool) -> Tensor:
        return x.mean(axes, keepdim=keepdims)

    def reduce_max(self, x: Tensor, axes: Ints, keepdims: bool) -> Tensor:
        """`amax` shares a tie's gradient, but gets it wrong over several axes of a high rank. So they become one."""
        kept = [axis for axis in range(x.ndim) if axis not in axes]
        y = x.transpose([*kept, *axes]).flatten(len(kept)).amax(-1)
        return y.unsqueeze(sorted(axes)) if keepdims else y

    def matmul(self, a: Tensor, b: Tensor) -> Tensor:
        """A transpose, such as that of a tied embedding, is a view, which the product would copy."""
        return paddle.matmul(a, b) if b.is_contiguous() else paddle.matmul(a, b.mT, transpose_y=True)

    def linear(self, x: Tensor, kernel: Tensor, bias: Tensor | None) -> Tensor:
        if kernel.is_contiguous():
            return F.linear(x, kernel, bias)
        return self.matmul(x, kernel) if bias is None else self.matmul(x, kernel) + bias

    def cross_entropy(self, logits: Tensor, targets: Tensor, ignoring: bool) -> Tensor:
        if not ignoring:
            return F.cross_entropy(logits, targets)
        # With a negative `ignore_index`, Paddle's own mean counts the ignored rows too.
        total = F.cross_entropy(logits, targets, ignore_index=IGNORED, reduction="sum")
        return total / (targets != IGNORED).astype("float32").sum()

    # Images

    def conv(
        self,
        x: Tensor,
        kernel: Tensor,
        bias: Tensor | None,
        strides: Ints,
        pads: Pads,
        dilations: Ints,
        groups: int,
        channels_last: bool,
    ) -> Tensor:
        return F.conv2d(x, kernel, bias, strides, flat(pads), dilations, groups)

    def conv_transpose(
        self,
        x: Tensor,
        kernel: Tensor,
        bias: Tensor | None,
        strides: Ints,
        pads: Pads,
        output_padding: Ints,
        dilations: Ints,
        groups: int,
        channels_last: bool,
    ) -> Tensor:
        return F.conv2d_transpose(x, kernel, bias, strides, flat(pads), output_padding, dilations, groups)

    def max_pool(self, x: Tensor, window: Ints, strides: Ints, pads: Pads, channels_last: bool) -> Tensor:
        x, padding = self._evenly_padded(x, pads, -math.inf)
        return F.max_pool2d(x, window, strides, padding)

    def avg_pool(self, x: Tensor, window: Ints, strides: Ints, pads: Pads, channels_last: bool) -> Tensor:
        x, padding = self._evenly_padded(x, pads, 0.0)
        return F.avg_pool2d(x, window, strides, padding, exclusive=False)

    def _evenly_padded(self, x: Tensor, pads: Pads, value: float) -> tuple[Tensor, list[int]]:
        """The pools' kernels know one padding for both ends of an axis."""
        if all(before == after for before, after in pads):
            return x, [before for before, _ in pads]
        return self.pad(x, [(0, 0), (0, 0), *pads], value), [0, 0]

    def resize(self, x: Tensor, size: Ints, mode: str, align_corners: bool, channels_last: bool) -> Tensor:
        if mode == "nearest":
            return F.interpolate(x, size)
        return F.interpolate(x, size, mode="bilinear", align_corners=align_corners)

    # Norms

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
        channels_last: bool,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The kernel moves the statistics in place. The variance goes through it in the kernel's own convention."""
        ratio = variance_factor / kernel_variance_factor(x.shape, x.place.is_gpu_place())
        mean, variance = mean.clone(), variance / ratio
        y = F.batch_norm(x, mean, variance, scale, shift, training=True, momentum=momentum, epsilon=epsilon)
        return y, mean.detach(), variance.detach() if ratio == 1 else variance.detach() * ratio

    def fixed_batch_norm(
        self,
        x: Tensor,
        scale: Tensor,
        shift: Tensor,
        mean: Tensor,
        variance: Tensor,
        epsilon: float,
        channels_last: bool,
    ) -> Tensor:
        return F.batch_norm(x, mean, variance, scale, shift, training=False, epsilon=epsilon)

    def group_norm(
        self, x: Tensor, scale: Tensor, shift: Tensor, groups: int, epsilon: float, channels_last: bool
    ) -> Tensor:
        return F.group_norm(x, groups, epsilon=epsilon, weight=scale, bias=shift)

    def layer_norm(self, x: Tensor, scale: Tensor, shift: Tensor, epsilon: float) -> Tensor:
        if epsilon > LARGEST_EPSILON:  # scaling the input by s and epsilon by s² changes nothing
            x, epsilon = x * math.sqrt(LARGEST_EPSILON / epsilon), LARGEST_EPSILON
        return F.layer_norm(x, x.shape[-1], scale, shift, epsilon)

    # Sequences

    def attention(
        self,
        queries: Tensor,
        keys: Tensor,
        values: Tensor,
        mask: Tensor | None,
        scale: float,
        causal: bool,
        dropout: float,
    ) -> Tensor:
        if mask is not None:  # the call would ignore it beside `is_causal`, and a GPU wants a row for each query
            bias = score_bias(queries, keys, mask, causal)
            mask, causal = bias.expand([*bias.shape[:2], queries.shape[2], keys.shape[2]]), False
        usual = math.isclose(scale, queries.shape[3] ** -0.5, rel_tol=1e-7)  # flash attention takes no other
        tokens_first = [each.transpose([0, 2, 1, 3]) for each in (queries, keys, values)]
        rate = dropout if self.dropping else 0.0
        y = F.scaled_dot_product_attention(*tokens_first, mask, rate, causal, scale=None if usual else scale)
        return y.transpose([0, 2, 1, 3])

    def lstm(
        self, x: Tensor, kernel: Tensor, recurrent: Tensor, bias: Tensor, hidden: Tensor | None, cell: Tensor | None
    ) -> tuple[Tensor, ...]:
        return self._rnn("LSTM", x, [kernel.T, recurrent.T, bias, paddle.zeros_like(bias)], [hidden, cell])

    def gru(
        self, x: Tensor, kernel: Tensor, recurrent: Tensor, bias: Tensor, recurrent_bias: Tensor, hidden: Tensor | None
    ) -> tuple[Tensor, ...]:
        return self._rnn("GRU", x, [kernel.T, recurrent.T, bias, recurrent_bias], [hidden])

    def _rnn(self, mode: str, x: Tensor, weights: list[Tensor], states: list[Tensor | None]) -> tuple[Tensor, ...]:
        """The one call that `nn.LSTM` and `nn.GRU` make. Those layers can't take shared or computed weights."""
        (batch, _, size), units, training = x.shape, weights[1].shape[1], paddle.is_grad_enabled()
        starts = [paddle.zeros([1, batch, units]) if each is None else each.unsqueeze(0) for each in states]
        if training:
            weights = list(map(with_gradient, weights))
            starts = starts if all(each.stop_gradient for each in starts) else list(map(with_gradient, starts))
        x, noise = self.transpose(x, [1, 0, 2]), paddle.empty([0], "uint8")
        y, _, ends = paddle._C_ops.rnn(
            x, starts, weights, None, noise, 0.0, False, size, units, 1, mode, 0, not training
        )
        return y.transpose([1, 0, 2]), *(each.squeeze(0) for each in ends)


def flat(pads: Pads) -> list[int]:
    return [edge for edges in pads for edge in edges]


def kernel_variance_factor(shape: Ints, on_gpu: bool) -> float:
    """cuDNN's running variance follows the unbiased variance, and that of Paddle's own kernels the biased one."""
    count = math.prod(shape) // shape[1]
    return count / (count - 1) if on_gpu and (len(shape) == 4 or count < CUDNN_ROWS) else 1.0


def score_bias(queries: Tensor, keys: Tensor, mask: Tensor | None, causal: bool) -> Tensor:
    """What a mask, causality or both add to attention's scores."""
    bias = paddle.zeros([]) if mask is None else mask
    if bias.dtype == paddle.bool:
        bias = bias.logical_not().astype("float32") * HIDDEN_SCORE
    if causal:
        bias = paddle.where(paddle.ones([queries.shape[2], keys.shape[2]], "bool").tril(), bias, HIDDEN_SCORE)
    return bias.astype(queries.dtype)


def with_gradient(x: Tensor) -> Tensor:
    """The recurrent kernel's gradient writes to every tensor of a list, also to one that wants none."""
    if x.stop_gradient:
        x = x.detach()
        x.stop_gradient = False
    return x
