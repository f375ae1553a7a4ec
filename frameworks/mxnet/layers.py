"""The table of layer kinds. Images are (batch, channels, height, width), texts (tokens, batch, size)."""

from collections.abc import Callable
from typing import Any

from mxnet.gluon import HybridBlock, nn, rnn

from samestep.worker.contract import Job, Layer

Tensor = Any  # an NDArray or a Symbol; `F` is the module that goes with it


class NeedsLengths(HybridBlock):
    """A block that is also given each text's number of real tokens, or None where nothing is padded."""


class Multiply(HybridBlock):
    """Dropout with a given mask."""

    def __init__(self, mask: Any) -> None:
        super().__init__()
        self.mask = self.params.get_constant("mask", mask)

    def hybrid_forward(self, F: Any, x: Tensor, mask: Tensor) -> Tensor:
        return x * mask


class Positions(HybridBlock):
    def __init__(self, layer: Layer) -> None:
        super().__init__()
        self.weight = self.params.get("weight", shape=(layer.input[0], 1, layer.input[1]))

    def hybrid_forward(self, F: Any, x: Tensor, weight: Tensor) -> Tensor:
        return F.broadcast_add(x, weight)


class Lstm(NeedsLengths):
    def __init__(self, layer: Layer) -> None:
        super().__init__()
        self.sequence = layer.sequence
        self.lstm = rnn.LSTM(layer.output[-1], input_size=layer.input[-1])
        self.lstm.l0_h2h_bias.grad_req = "null"  # a second bias that trained would double the first one's rate

    def hybrid_forward(self, F: Any, x: Tensor, lengths: Tensor) -> Tensor:
        y = self.lstm(x)
        if self.sequence:
            return y
        if lengths is None:  # without lengths, SequenceLast's backward pass corrupts memory
            return F.slice_axis(y, axis=0, begin=-1, end=None).squeeze(axis=0)
        return F.SequenceLast(y, lengths, use_sequence_length=True)


class Attention(NeedsLengths):
    def __init__(self, layer: Layer) -> None:
        super().__init__()
        (self.tokens, size), self.heads = layer.input, layer.heads
        self.project = nn.Dense(3 * size, in_units=size, flatten=False)
        self.output = nn.Dense(size, in_units=size, flatten=False)

    def hybrid_forward(self, F: Any, x: Tensor, lengths: Tensor) -> Tensor:
        projected = self.project(x)
        scores = F.contrib.interleaved_matmul_selfatt_qk(projected, heads=self.heads)
        if lengths is None:
            shares = F.softmax(scores)
        else:
            each_row = F.repeat(lengths.astype("int32"), self.heads * self.tokens).reshape((-1, self.tokens))
            shares = F.softmax(scores, each_row, use_length=True)
        return self.output(F.contrib.interleaved_matmul_selfatt_valatt(projected, shares, heads=self.heads))


class TokenPool(NeedsLengths):
    def hybrid_forward(self, F: Any, x: Tensor, lengths: Tensor) -> Tensor:
        if lengths is None:
            return F.mean(x, axis=0)
        total = F.sum(F.SequenceMask(x, lengths, use_sequence_length=True), axis=0)
        return F.broadcast_div(total, lengths.reshape((-1, 1)))


def _gelu(F: Any, x: Tensor) -> Tensor:
    """The tanh form, as x·sigmoid(2u). MXNet's own GELU is the erf form."""
    scale = 2 * 0.7978845608028654
    return x * F.Activation(x * (scale + scale * 0.044715 * F.square(x)), "sigmoid")


def _flatten(F: Any, x: Tensor) -> Tensor:
    return F.flatten(F.transpose(x, (0, 2, 3, 1)))


def _dense(layer: Layer, job: Job) -> HybridBlock:
    size, units = layer.weights["kernel"]
    return nn.Dense(units, in_units=size, flatten=len(layer.output) == 1)


def _conv2d(layer: Layer, job: Job) -> HybridBlock:
    *_, channels, filters = layer.weights["kernel"]
    return nn.Conv2D(
        filters,
        layer.window,
        layer.stride,
        layer.padding,
        use_bias="bias" in layer.weights,
        in_channels=channels,
    )


def _embedding(layer: Layer, job: Job) -> HybridBlock:
    return nn.Embedding(*layer.weights["table"], sparse_grad=job.style == "tuned" and job.optimizer.stateless)


KINDS: dict[str, Callable[[Layer, Job], HybridBlock]] = {  # residual blocks are in network.py
    "dense": _dense,
    "relu": lambda layer, job: nn.Activation("relu"),
    "tanh": lambda layer, job: nn.Activation("tanh"),
    "sigmoid": lambda layer, job: nn.Activation("sigmoid"),
    "gelu": lambda layer, job: nn.HybridLambda(_gelu),
    "dropout": lambda layer, job: nn.Dropout(layer.rate),
    "batch_norm": lambda layer, job: nn.BatchNorm(
        momentum=layer.momentum, epsilon=layer.epsilon, in_channels=layer.input[-1]
    ),
    "layer_norm": lambda layer, job: nn.LayerNorm(epsilon=layer.epsilon, in_channels=layer.input[-1]),
    "conv2d": _conv2d,
    "max_pool": lambda layer, job: nn.MaxPool2D(layer.window, layer.stride, layer.padding),
    "avg_pool": lambda layer, job: nn.AvgPool2D(layer.window, layer.stride, layer.padding),
    "global_avg_pool": lambda layer, job: nn.HybridLambda(
        lambda F, x: F.flatten(F.Pooling(x, pool_type="avg", global_pool=True))
    ),
    "flatten": lambda layer, job: nn.HybridLambda(_flatten) if len(layer.input) == 3 else nn.Flatten(),
    "embedding": _embedding,
    "positions": lambda layer, job: Positions(layer),
    "lstm": lambda layer, job: Lstm(layer),
    "attention": lambda layer, job: Attention(layer),
    "token_pool": lambda layer, job: TokenPool(),
    "classifier": _dense,
}
