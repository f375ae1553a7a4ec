"""Layers in forms that are algebraically equal and faster. They keep the weights of the plain ones."""

import itertools
import math
from collections import OrderedDict
from functools import cache
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from samestep.worker.contract import Job, Layer

from .layers import KINDS, Attention, Chain, Residual, conv2d
from .training import compiles

LARGE_PRODUCT = 4_000_000  # multiplications, from which oneDNN's cost per call no longer matters
NARROW = {"cpu": 1, "gpu": 16}  # outputs: too few for a matrix product to fill its tiles
THIN = 4  # input channels: too few for a convolution's kernels to fill their vectors


def onednn_linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """F.linear. With a oneDNN tensor it goes to oneDNN instead of MKL, which is half as fast on AMD."""
    if x.numel() * len(weight) < LARGE_PRODUCT:
        return F.linear(x, weight, bias)
    rows = F.linear(x.flatten(0, -2).to_mkldnn(), weight, bias).to_dense()
    return rows.unflatten(0, x.shape[:-1])


def _onednn_pays(job: Job) -> bool:
    """The compiler takes no oneDNN tensors, bf16 products go to oneDNN unasked, and on Intel MKL is faster."""
    plain = job.device == "cpu" and job.precision == "fp32" and not compiles(job)
    wide = torch.backends.cpu.get_cpu_capability() == "AVX512"
    return plain and wide and "AuthenticAMD" in _processors()


@cache
def _processors() -> str:
    return Path("/proc/cpuinfo").read_text()


class OneDnnDense(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return onednn_linear(x, self.weight, self.bias)


class NarrowDense(nn.Linear):
    """As a sum of products, which the compiler can join to the loss and the update. A BLAS call it can't."""

    def __init__(self, layer: Layer, shards: int) -> None:
        super().__init__(layer.input[-1], layer.output[-1])
        self.shards = shards

    def forward(self, x: Tensor) -> Tensor:
        if self.shards == 1:
            return (x[..., None, :] * self.weight).sum(-1) + self.bias
        # With a view of the weight for each core, a core sums the gradient of the rows that its own cache holds.
        rows, weight = x.reshape(self.shards, -1, 1, x.shape[-1]), self.weight.expand(self.shards, 1, -1, -1)
        return (rows * weight).sum(-1).reshape(*x.shape[:-1], -1) + self.bias


class SelfAttention(Attention):
    """Without the copies that nn.MultiheadAttention makes to put tokens before the batch."""

    def __init__(self, layer: Layer, onednn: bool) -> None:
        super().__init__(layer)
        self.linear = onednn_linear if onednn else F.linear

    def forward(self, x: Tensor, real: Tensor | None) -> Tensor:
        own = self.attention
        projected = self.linear(x, own.in_proj_weight, own.in_proj_bias).unflatten(2, (3, own.num_heads, -1))
        queries, keys, values = (part.transpose(1, 2) for part in projected.unbind(2))
        mixed = F.scaled_dot_product_attention(queries, keys, values, None if real is None else real[:, None, None])
        return self.linear(mixed.transpose(1, 2).flatten(2), own.out_proj.weight, own.out_proj.bias)


class PooledConv(nn.Conv2d):
    """A convolution and the 2×2 max pool after it.

    One patch, a pixel wider than the kernel, holds all four windows of a pool. Its product with the kernel
    at those four places is one matrix product, four times as wide as the convolution's own.
    """

    def forward(self, x: Tensor) -> Tensor:
        placed = [F.pad(self.weight, (j, 1 - j, i, 1 - i)) for i, j in itertools.product((0, 1), repeat=2)]
        if x.is_cuda:  # where cuBLAS beats cuDNN, even counting the copy into patches
            side = self.kernel_size[0] + 1
            patches = F.pad(x, self.padding * 2).unfold(2, side, 2).unfold(3, side, 2).movedim(1, 3).flatten(3)
            windows = F.linear(patches, torch.cat(placed).flatten(1))
        else:
            windows = F.conv2d(x, torch.cat(placed), None, 2, self.padding).movedim(1, 3)
        a, b, c, d = windows.chunk(4, dim=3)
        y = _first_max(_first_max(a, b), _first_max(c, d))
        return (y if self.bias is None else y + self.bias.to(y.dtype)).movedim(3, 1)


def _first_max(a: Tensor, b: Tensor) -> Tensor:
    """torch.maximum would share a tie's gradient, and torch.where's booleans compile to scalar loops."""
    later = (b - a).detach().sign().relu()
    return a * (1 - later) + b * later


class FoldedConv(nn.Conv2d):
    """A convolution at stride 2 as one at stride 1, with each 2×2 square of pixels folded into channels."""

    def forward(self, x: Tensor) -> Tensor:
        edge, odd = self.padding[0], self.kernel_size[0] % 2
        bottom, right = (edge + odd - (side + odd) % 2 for side in x.shape[2:])
        pixels, kernel = F.pad(x, (edge, right, edge, bottom)), F.pad(self.weight, (0, odd, 0, odd))
        return F.conv2d(_folded(pixels), _folded(kernel), self.bias)


def _folded(images: Tensor) -> Tensor:
    channels = F.pixel_unshuffle(images, 2).movedim(1, 3)
    return F.pad(channels, (0, -channels.shape[3] % 8)).contiguous().movedim(3, 1)  # tensor cores take eights


class SparseEmbedding(nn.Embedding):
    """Under plain SGD. The backward pass moves the batch's rows, so the table never has a gradient."""

    def __init__(self, layer: Layer, rate: float, time_major: bool) -> None:
        super().__init__(*layer.weights["table"], _weight=torch.empty(layer.weights["table"]))
        self.requires_grad_(False)
        self.rate = rate
        self.batch_axis = int(time_major)  # in memory: an LSTM would copy the rows into that order

    def forward(self, x: Tensor) -> Tensor:
        tokens = x.movedim(0, self.batch_axis).contiguous()

        def descend(gradient: Tensor) -> None:
            self.weight.index_add_(0, tokens.flatten(), gradient.flatten(0, 1), alpha=-self.rate)

        rows = super().forward(tokens).requires_grad_()
        rows.register_hook(descend)
        return rows.movedim(self.batch_axis, 0)


def reformulated(job: Job, layers: tuple[Layer, ...]) -> Chain:
    modules: OrderedDict[str, nn.Module] = OrderedDict()
    waiting = _pools_first(layers)
    while waiting:
        layer = waiting.pop(0)
        if _thin_first(job, layer) and layer.stride == 1 and waiting and _halves(waiting[0]):
            modules[layer.name] = conv2d(layer, PooledConv)
            del waiting[0]
        else:
            modules[layer.name] = _module(job, layer)
    return Chain(modules)


def _module(job: Job, layer: Layer) -> nn.Module:
    match layer.kind:
        case "dense" | "classifier" if compiles(job) and layer.output[-1] <= NARROW[job.device]:
            return NarrowDense(layer, math.gcd(job.batch_size, job.threads) if job.device == "cpu" else 1)
        case "dense" | "classifier" if _onednn_pays(job):
            return OneDnnDense(layer.input[-1], layer.output[-1])
        case "conv2d" if _thin_first(job, layer) and layer.stride == 2 and job.device == "gpu":
            return conv2d(layer, FoldedConv)
        case "avg_pool" if layer.padding:
            # On CUDA, with channels last, the pool's own padding gives a wrong gradient (a fault in PyTorch 2.11).
            return nn.Sequential(nn.ZeroPad2d(layer.padding), nn.AvgPool2d(layer.window, layer.stride))
        case "attention":
            return SelfAttention(layer, _onednn_pays(job))
        case "embedding" if job.optimizer.stateless:
            return SparseEmbedding(layer, job.optimizer.learning_rate, job.layers[1].kind == "lstm")
        case "residual":
            return Residual(reformulated(job, layer.layers), reformulated(job, layer.shortcut))
    return KINDS[layer.kind](layer)


def _pools_first(layers: tuple[Layer, ...]) -> list[Layer]:
    """A ReLU after a max pool gives the same as one before it, from fewer pixels."""
    order = list(layers)
    for place, (layer, following) in enumerate(itertools.pairwise(layers)):
        if (layer.kind, following.kind) == ("relu", "max_pool"):
            order[place : place + 2] = following, layer
    return order


def _thin_first(job: Job, layer: Layer) -> bool:
    """Whether to rearrange this convolution's input, which pays if it is compiled and needs no gradient."""
    return compiles(job) and layer is job.layers[0] and layer.kind == "conv2d" and layer.input[-1] <= THIN


def _halves(layer: Layer) -> bool:
    return (layer.kind, layer.window, layer.stride, layer.padding) == ("max_pool", 2, 2, 0)
