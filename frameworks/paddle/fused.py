"""Equal formulations that avoid Paddle's slow CPU operators."""

from itertools import product

import numpy as np
import paddle
import paddle.nn.functional as F
from numpy.lib.stride_tricks import sliding_window_view
from paddle import Tensor, nn

from samestep.worker.contract import Layer

from .layers import Attention, Kinds, Network, conv2d

WIDE = 32  # from this many outputs, a bias is cheaper as a product
THIN = 4  # up to this many input channels, larger patches are cheaper than pooling


class Dense(nn.Linear):
    """A broadcast bias gets its gradient column by column, which takes longer than the layer's products."""

    def forward(self, x: Tensor) -> Tensor:
        if x.ndim == 3:
            return self.forward(x.flatten(0, 1)).reshape([*x.shape[:2], -1])
        if self.weight.shape[1] < WIDE:
            return x @ self.weight + self.bias
        return (x @ self.weight).add_(paddle.ones([len(x), 1]) @ self.bias.unsqueeze(0))


class Conv2d(nn.Conv2D):
    """Conv2D adds its bias as (1, channels, 1, 1), a shape that misses the fast broadcast."""

    def forward(self, x: Tensor) -> Tensor:
        y = F.conv2d(x, self.weight, stride=self._stride, padding=self._padding)
        return y if self.bias is None else y + self.bias.reshape([-1, 1, 1])


class GatheredAttention(Attention):
    """The CPU has no fused attention, and the stand-in spends most of its time on transposes."""

    def __init__(self, layer: Layer) -> None:
        super().__init__(layer, Dense)

    def forward(self, x: Tensor, real: Tensor | None) -> Tensor:
        projected = self.project(x).reshape([*x.shape[:2], 3, self.heads, -1])
        query, key, value = move_rows(projected, [2, 0, 3, 1]).unbind()
        scores = paddle.matmul(query * query.shape[-1] ** -0.5, key, transpose_y=True)
        if real is not None:
            scores += real.astype(x.dtype).log()[:, None, None]
        return self.output(move_rows(F.softmax(scores) @ value, [0, 2, 1]).flatten(2))


def move_rows(x: Tensor, axes: list[int]) -> Tensor:
    """Transpose all axes but the last, by a gather: that copies whole rows instead of single values."""
    rows = x.flatten(0, -2)
    order = paddle.arange(len(rows)).reshape(x.shape[:-1]).transpose(axes)
    return paddle.gather(rows, order.flatten()).reshape([*order.shape, -1])


class PooledConv(nn.Layer):
    """A convolution and its 2×2 max pool, as products of the patch that lies under each pool window.

    The kernel is placed at the four corners a, b, c, d of that patch. Then max(a, b) = a + relu(b - a),
    which has a far cheaper gradient than `maximum` or `max_pool2d`.
    """

    def __init__(self, layer: Layer, conv: nn.Conv2D, relu: bool) -> None:
        super().__init__()
        self.conv, self.relu = conv, relu
        (height, width, channels), edge = layer.input, (layer.padding, layer.padding)
        patch, stride = (channels, layer.window + layer.stride, layer.window + layer.stride), layer.stride

        # `forward` numbers an image's pixels, then a zero for the padding, then a one for the bias.
        zero = height * width * channels
        pixels = np.pad(np.arange(zero).reshape(-1, height, width), ((0, 0), edge, edge), constant_values=zero)
        windows = sliding_window_view(pixels, patch)[0, :: 2 * stride, :: 2 * stride]
        self.grid, self.size = windows.shape[:2], windows[0, 0].size + 1
        taps = np.pad(windows.reshape(-1, self.size - 1), ((0, 0), (0, 1)), constant_values=zero + 1)
        self.taps = paddle.to_tensor(taps.ravel())

        places, identity = np.arange(self.size - 1).reshape(patch), np.eye(self.size, dtype=np.float32)
        corners = [places[:, i : i + layer.window, j : j + layer.window] for i, j in product((0, stride), repeat=2)]
        a, b, c, d = (identity[:, [*corner.flat, -1]] for corner in corners)
        self.placings = [paddle.to_tensor(placing) for placing in (a, b - a, c, d - c)]

    def forward(self, x: Tensor) -> Tensor:
        # With the batch last, the gather copies whole rows.
        pixels = paddle.concat([x.flatten(1).T, paddle.zeros([1, len(x)]), paddle.ones([1, len(x)])])
        patches = paddle.gather(pixels, self.taps).T.reshape([-1, self.size])
        weight = self.conv.weight.flatten(1)
        bias = paddle.zeros([len(weight)]) if self.conv.bias is None else self.conv.bias
        kernel = paddle.concat([weight.T, bias.unsqueeze(0)])
        a, b_over_a, c, d_over_c = (patches @ (placing @ kernel) for placing in self.placings)
        upper, lower = a.add_(F.relu_(b_over_a)), c.add_(F.relu_(d_over_c))
        y = F.relu_(lower - upper) + upper
        y = F.relu_(y) if self.relu else y
        return y.reshape([len(x), *self.grid, -1]).transpose([0, 3, 1, 2])


CPU_KINDS: Kinds = {
    "dense": lambda layer: Dense(*layer.weights["kernel"]),
    "classifier": lambda layer: Dense(*layer.weights["kernel"]),
    "conv2d": lambda layer: conv2d(layer, Conv2d),
    "attention": GatheredAttention,
}


def fuse(network: Network) -> None:
    """Pool before ReLU, which leaves it fewer values, and join a thin first convolution with its pool."""
    layers = list(network.job.layers)
    for place in range(len(layers) - 1):
        if (layers[place].kind, layers[place + 1].kind) == ("relu", "max_pool"):
            layers[place], layers[place + 1] = layers[place + 1], layers[place]
    steps = [network.parts[layer.name] for layer in layers]
    if [layer.kind for layer in layers[:2]] == ["conv2d", "max_pool"]:
        conv, pool = layers[:2]
        if conv.input[-1] <= THIN and (pool.window, pool.stride, pool.padding) == (2, 2, 0):
            relu = [layer.kind for layer in layers[2:3]] == ["relu"]
            steps[: 2 + relu] = [PooledConv(conv, steps[0], relu)]
    network.chain.steps = nn.LayerList(steps)
