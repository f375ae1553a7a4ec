"""The table of layer kinds. Images are (batch, channels, height, width), as PyTorch has them."""

from collections import OrderedDict
from collections.abc import Callable

import torch
from torch import Tensor, nn

from samestep.worker.contract import PADDING, Job, Layer, Weights


class Masked(nn.Module):
    """A module that also takes `real`: (batch, tokens), false at padding, or None where there is none."""


class Chain(nn.Sequential, Masked):
    def forward(self, x: Tensor, real: Tensor | None = None) -> Tensor:
        for module in self:
            x = module(x, real) if isinstance(module, Masked) else module(x)
        return x


class Residual(Masked):
    def __init__(self, main: Chain, shortcut: Chain) -> None:
        super().__init__()
        self.main, self.shortcut = main, shortcut

    def forward(self, x: Tensor, real: Tensor | None) -> Tensor:
        return self.main(x, real) + self.shortcut(x, real)


class Flatten(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.movedim(1, -1).flatten(1)  # in height, width, channel order


class GlobalAvgPool(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.adaptive_avg_pool2d(x, 1).flatten(1)


class GivenDropout(nn.Module):
    """Dropout with the harness's mask, so that it can be verified."""

    def __init__(self, mask: Tensor) -> None:
        super().__init__()
        self.mask = nn.Buffer(mask)

    def forward(self, x: Tensor) -> Tensor:
        return x * self.mask if self.training else x


class Positions(nn.Module):
    def __init__(self, layer: Layer) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(layer.input))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.weight


class Lstm(Masked):
    def __init__(self, layer: Layer) -> None:
        super().__init__()
        self.sequence = layer.sequence
        self.lstm = nn.LSTM(layer.input[-1], layer.output[-1], batch_first=True)
        # PyTorch has two biases where the model has one. If both trained, their sum would move twice as fast.
        nn.init.zeros_(self.lstm.bias_hh_l0).requires_grad_(False)

    def forward(self, x: Tensor, real: Tensor | None) -> Tensor:
        outputs, (last, _) = self.lstm(x)
        if self.sequence:
            return outputs
        return last[0] if real is None else last_real(outputs, real)


def last_real(outputs: Tensor, real: Tensor) -> Tensor:
    return outputs.take_along_dim(real.sum(1)[:, None, None] - 1, dim=1).squeeze(1)


class Attention(Masked):
    def __init__(self, layer: Layer) -> None:
        super().__init__()
        self.attention = nn.MultiheadAttention(layer.input[-1], layer.heads, batch_first=True)

    def forward(self, x: Tensor, real: Tensor | None) -> Tensor:
        return self.attention(x, x, x, key_padding_mask=None if real is None else ~real, need_weights=False)[0]


class TokenPool(Masked):
    def forward(self, x: Tensor, real: Tensor | None) -> Tensor:
        return x.mean(1) if real is None else (x * real[:, :, None]).sum(1) / real.sum(1, keepdim=True)


def _linear(layer: Layer) -> nn.Module:
    return nn.Linear(layer.input[-1], layer.output[-1])


def conv2d(layer: Layer, form: type[nn.Conv2d] = nn.Conv2d) -> nn.Module:
    channels, filters, bias = layer.input[-1], layer.output[-1], "bias" in layer.weights
    return form(channels, filters, layer.window, layer.stride, layer.padding, bias=bias)


def _batch_norm(layer: Layer) -> nn.Module:
    norm = nn.BatchNorm2d if len(layer.input) == 3 else nn.BatchNorm1d
    return norm(layer.input[-1], layer.epsilon, 1 - layer.momentum)  # PyTorch's is the new value's share


KINDS: dict[str, Callable[[Layer], nn.Module]] = {
    "dense": _linear,
    "relu": lambda layer: nn.ReLU(),
    "tanh": lambda layer: nn.Tanh(),
    "sigmoid": lambda layer: nn.Sigmoid(),
    "gelu": lambda layer: nn.GELU(approximate="tanh"),
    "dropout": lambda layer: nn.Dropout(layer.rate),
    "batch_norm": _batch_norm,
    "layer_norm": lambda layer: nn.LayerNorm(layer.input[-1], layer.epsilon),
    "conv2d": conv2d,
    "max_pool": lambda layer: nn.MaxPool2d(layer.window, layer.stride, layer.padding),
    "avg_pool": lambda layer: nn.AvgPool2d(layer.window, layer.stride, layer.padding),
    "global_avg_pool": lambda layer: GlobalAvgPool(),
    "flatten": lambda layer: Flatten(),
    "embedding": lambda layer: nn.Embedding(*layer.weights["table"]),
    "positions": Positions,
    "lstm": Lstm,
    "attention": Attention,
    "token_pool": lambda layer: TokenPool(),
    "residual": lambda layer: Residual(chain(layer.layers), chain(layer.shortcut)),
    "classifier": _linear,
}


def chain(layers: tuple[Layer, ...]) -> Chain:
    return Chain(OrderedDict((layer.name, KINDS[layer.kind](layer)) for layer in layers))


def channels_first(batch: Tensor) -> Tensor:
    """A view of a batch from the harness with its axes in PyTorch's order."""
    return batch.movedim(3, 1) if batch.ndim == 4 else batch


class Network(nn.Module):
    def __init__(self, job: Job, layers: Chain, weights: Weights) -> None:
        super().__init__()
        self.padded, self.layers = job.padded, layers
        for path, _ in list(self.named_modules()):
            if (mask := weights.get(path.rpartition(".")[2], {}).get("mask")) is not None:
                self.set_submodule(path, GivenDropout(channels_first(torch.from_numpy(mask))))

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(x, x != PADDING if self.padded else None)

    def by_name(self) -> dict[str, nn.Module]:
        """The modules, under their layers' names."""
        return {path.rpartition(".")[2]: module for path, module in self.named_modules()}
