"""The table of layer kinds, and the network that is built from it. Images are channels-first."""

from collections.abc import Callable, Mapping

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from samestep.worker.contract import PADDING, Array, Job, Layer, Weights, walk

from .weights import export, load


def channels_first(x: Array) -> Array:
    return x.transpose(0, 3, 1, 2) if x.ndim == 4 else x


def channels_last(x: Tensor) -> Tensor:
    return x.transpose([0, 2, 3, 1]) if x.ndim == 4 else x


class PaddingAware(nn.Layer):
    """A layer that also takes `real`: (batch, tokens), true where a token is not padding, or None."""


class Chain(PaddingAware):
    def __init__(self, steps: list[nn.Layer]) -> None:
        super().__init__()
        self.steps = nn.LayerList(steps)

    def forward(self, x: Tensor, real: Tensor | None) -> Tensor:
        for step in self.steps:
            x = step(x, real) if isinstance(step, PaddingAware) else step(x)
        return x


class Residual(PaddingAware):
    """`Network` fills in the chains `main` and `shortcut`."""

    def forward(self, x: Tensor, real: Tensor | None) -> Tensor:
        return self.main(x, real) + self.shortcut(x, real)


class Flatten(nn.Layer):
    def forward(self, x: Tensor) -> Tensor:
        return channels_last(x).flatten(1)


class GivenDropout(nn.Layer):
    def __init__(self, mask: Array) -> None:
        super().__init__()
        self.mask = paddle.to_tensor(channels_first(mask))

    def forward(self, x: Tensor) -> Tensor:
        return x * self.mask if self.training else x


class LayerNorm(nn.LayerNorm):
    """Paddle refuses an epsilon above 1e-3. Scaling the input by s and epsilon by s² changes nothing."""

    def __init__(self, layer: Layer) -> None:
        epsilon = min(layer.epsilon, 1e-3)
        super().__init__(layer.input[-1], epsilon)
        self.shrink = (epsilon / layer.epsilon) ** 0.5

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x if self.shrink == 1 else x * self.shrink)


class Positions(nn.Layer):
    def __init__(self, layer: Layer) -> None:
        super().__init__()
        self.weight = self.create_parameter(layer.input)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.weight


class Lstm(PaddingAware):
    def __init__(self, layer: Layer) -> None:
        super().__init__()
        self.sequence = layer.sequence
        self.lstm = nn.LSTM(layer.input[-1], layer.output[-1])
        # Paddle's kernel needs both biases and both gradients, so the second one is zero at a rate of zero.
        self.lstm.bias_hh_l0.set_value(paddle.zeros_like(self.lstm.bias_hh_l0))
        self.lstm.bias_hh_l0.optimize_attr["learning_rate"] = 0.0

    def forward(self, x: Tensor, real: Tensor | None) -> Tensor:
        outputs, (last, _) = self.lstm(x)
        if self.sequence:
            return outputs
        if real is None:
            return last[0]
        return paddle.gather_nd(outputs, paddle.stack([paddle.arange(len(x)), real.sum(1) - 1], axis=1))


class Attention(PaddingAware):
    def __init__(self, layer: Layer, linear: type[nn.Linear] = nn.Linear) -> None:
        super().__init__()
        size, self.heads = layer.input[-1], layer.heads
        self.project, self.output = linear(size, 3 * size), linear(size, size)

    def forward(self, x: Tensor, real: Tensor | None) -> Tensor:
        query, key, value = self.project(x).reshape([*x.shape[:2], 3, self.heads, -1]).unbind(2)
        # The GPU's fused kernels want a row of the mask for each query.
        mask = None if real is None else real[:, None, None].tile([1, 1, x.shape[1], 1])
        return self.output(F.scaled_dot_product_attention(query, key, value, mask).flatten(2))


class TokenPool(PaddingAware):
    def forward(self, x: Tensor, real: Tensor | None) -> Tensor:
        if real is None:
            return x.mean(1)
        counted = real.astype(x.dtype).unsqueeze(2)
        return (x * counted).sum(1) / counted.sum(1)


def batch_norm(layer: Layer) -> nn.Layer:
    kind = nn.BatchNorm2D if len(layer.input) == 3 else nn.BatchNorm1D
    return kind(layer.input[-1], layer.momentum, layer.epsilon)


def conv2d(layer: Layer, kind: type[nn.Conv2D] = nn.Conv2D) -> nn.Layer:
    bias = None if "bias" in layer.weights else False
    return kind(layer.input[-1], layer.output[-1], layer.window, layer.stride, layer.padding, bias_attr=bias)


Kinds = Mapping[str, Callable[[Layer], nn.Layer]]

KINDS: Kinds = {
    "dense": lambda layer: nn.Linear(*layer.weights["kernel"]),
    "relu": lambda layer: nn.ReLU(),
    "tanh": lambda layer: nn.Tanh(),
    "sigmoid": lambda layer: nn.Sigmoid(),
    "gelu": lambda layer: nn.GELU(approximate=True),
    "dropout": lambda layer: nn.Dropout(layer.rate),
    "batch_norm": batch_norm,
    "layer_norm": LayerNorm,
    "conv2d": conv2d,
    "max_pool": lambda layer: nn.MaxPool2D(layer.window, layer.stride, layer.padding),
    "avg_pool": lambda layer: nn.AvgPool2D(layer.window, layer.stride, layer.padding, exclusive=False),
    "global_avg_pool": lambda layer: nn.Sequential(nn.AdaptiveAvgPool2D(1), nn.Flatten()),
    "flatten": lambda layer: Flatten(),
    "embedding": lambda layer: nn.Embedding(*layer.weights["table"]),
    "positions": Positions,
    "lstm": Lstm,
    "attention": Attention,
    "token_pool": lambda layer: TokenPool(),
    "residual": lambda layer: Residual(),
    "classifier": lambda layer: nn.Linear(*layer.weights["kernel"]),
}


class Network(nn.Layer):
    def __init__(self, job: Job, weights: Weights, kinds: Kinds = KINDS) -> None:
        super().__init__()
        self.job = job
        self.parts: dict[str, nn.Layer] = {}
        self.chain = self._chain(job.layers, weights, kinds)

    def _chain(self, layers: tuple[Layer, ...], weights: Weights, kinds: Kinds) -> Chain:
        for layer in layers:
            given = weights.get(layer.name, {})
            part = GivenDropout(given["mask"]) if "mask" in given else kinds[layer.kind](layer)
            load(layer, part, given)
            if layer.kind == "residual":
                part.main = self._chain(layer.layers, weights, kinds)
                part.shortcut = self._chain(layer.shortcut, weights, kinds)
            self.parts[layer.name] = part
        return Chain([self.parts[layer.name] for layer in layers])

    def forward(self, x: Tensor) -> Tensor:
        real = x != PADDING if self.job.padded else None
        if self.job.precision != "bf16":
            return self.chain(x, real)
        with paddle.amp.auto_cast(dtype="bfloat16"):
            return self.chain(x, real).astype("float32")

    def weights(self) -> Weights:
        learners = (layer for layer in walk(self.job.layers) if layer.weights)
        return {layer.name: export(layer, self.parts[layer.name]) for layer in learners}
