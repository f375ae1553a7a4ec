"""Equal formulations that avoid Paddle's slow CPU operators."""

import math
from functools import cache
from itertools import product
from typing import Any

import numpy as np
import paddle
import paddle.nn.functional as F
from numpy.lib.stride_tricks import sliding_window_view
from paddle import Tensor

from .operators import Ints, Operators, Pads, score_bias

WIDE = 32  # from this many outputs, a bias is cheaper as a product
LONG = 8  # from this many values in a row, a transpose is cheaper as a gather


class Sparse(Operators):
    """For a GPU. Only plain SGD can use an embedding's sparse gradient and take the same step."""

    def __init__(self, sparse: bool) -> None:
        self.sparse = sparse

    def lookup(self, table: Tensor, tokens: Tensor) -> Tensor:
        return F.embedding(tokens, table, sparse=self.sparse)


class Fused(Sparse):
    """For a CPU."""

    def linear(self, x: Tensor, kernel: Tensor, bias: Tensor | None) -> Tensor:
        """A broadcast bias gets its gradient column by column, which takes longer than the layer's products."""
        if x.ndim != 2:
            return self.linear(x.reshape([-1, x.shape[-1]]), kernel, bias).reshape([*x.shape[:-1], -1])
        y = self.matmul(x, kernel)
        if bias is None:
            return y
        return y + bias if kernel.shape[1] < WIDE else y.add_(paddle.ones([len(x), 1]) @ bias.unsqueeze(0))

    def conv(self, x: Tensor, kernel: Tensor, bias: Tensor | None, *args: Any, **settings: Any) -> Tensor:
        """`conv2d` adds its bias as (1, channels, 1, 1), a shape that misses the fast broadcast."""
        y = super().conv(x, kernel, None, *args, **settings)
        return y if bias is None else y + bias.reshape([-1, 1, 1])

    def transpose(self, x: Tensor, axes: Ints) -> Tensor:
        """Where the last axis stays, a gather copies whole rows instead of single values."""
        if axes[-1] != x.ndim - 1 or x.shape[-1] < LONG:
            return x.transpose(axes)
        order = row_order(tuple(x.shape[:-1]), tuple(axes[:-1]))
        return paddle.gather(x.flatten(0, -2), order).reshape([x.shape[axis] for axis in axes])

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
        """The CPU has no fused attention, and the stand-in spends most of its time on transposes."""
        batch, heads, tokens, size = queries.shape
        # The queries that share a head of keys stand below each other, so that no key is repeated.
        stacked = [batch, keys.shape[1], -1]
        scores = paddle.matmul((queries * scale).reshape([*stacked, size]), keys, transpose_y=True)
        if causal or mask is not None:
            bias = score_bias(queries, keys, mask, causal)
            scores = (scores.reshape([batch, heads, tokens, -1]) + bias).reshape(scores.shape)
        return (self.dropout(F.softmax(scores), dropout) @ values).reshape([batch, heads, tokens, -1])

    def pooled_conv(
        self, x: Tensor, kernel: Tensor, bias: Tensor | None, pads: Pads, window: Ints, channels_last: bool
    ) -> Tensor:
        """A convolution and its 2×2 max pool, as products of the patch that lies under each pool window.

        The kernel is placed at the four corners a, b, c, d of that patch. Then max(a, b) = a + relu(b - a),
        which has a far cheaper gradient than `maximum` or `max_pool2d`. These images alone are channels-last.
        """
        batch, filters = len(x), kernel.shape[3]
        taps, placings = patch_layout(tuple(x.shape[1:]), tuple(kernel.shape[:2]), pads)
        # With the batch last, the gather copies whole rows.
        pixels = paddle.concat([x.flatten(1).T, paddle.zeros([1, batch]), paddle.ones([1, batch])])
        patches = paddle.gather(pixels, taps.flatten()).T.reshape([-1, taps.shape[2]])
        bias = paddle.zeros([filters]) if bias is None else bias
        weights = paddle.concat([kernel.flatten(0, 2), bias.unsqueeze(0)])
        a, b_over_a, c, d_over_c = (patches @ (placing @ weights) for placing in placings)
        upper, lower = a.add_(F.relu_(b_over_a)), c.add_(F.relu_(d_over_c))
        return (F.relu_(lower - upper) + upper).reshape([batch, *taps.shape[:2], filters])


@cache
def row_order(shape: tuple[int, ...], axes: tuple[int, ...]) -> Tensor:
    return paddle.to_tensor(np.arange(math.prod(shape)).reshape(shape).transpose(axes).ravel())


@cache
def patch_layout(image: tuple[int, ...], window: tuple[int, ...], pads: Pads) -> tuple[Tensor, list[Tensor]]:
    """Which pixel each tap of each patch reads, and the matrices that place a kernel at a, b - a, c and d - c.

    After an image's own pixels come a zero for the padding and a one for the bias, which is each patch's last tap.
    """
    zero, patch = math.prod(image), (window[0] + 1, window[1] + 1, image[2])
    pixels = np.pad(np.arange(zero).reshape(image), np.array([*pads, (0, 0)]), constant_values=zero)
    windows = sliding_window_view(pixels, patch)[::2, ::2]
    taps = np.pad(windows.reshape(*windows.shape[:2], -1), ((0, 0), (0, 0), (0, 1)), constant_values=zero + 1)

    places, identity = np.arange(math.prod(patch)).reshape(patch), np.eye(taps.shape[2], dtype=np.float32)
    corners = [places[i : i + window[0], j : j + window[1]] for i, j in product((0, 1), repeat=2)]
    a, b, c, d = (identity[:, [*corner.flat, -1]] for corner in corners)
    return paddle.to_tensor(taps), [paddle.to_tensor(each) for each in (a, b - a, c, d - c)]
