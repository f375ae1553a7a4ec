"""The entries that `tuned` replaces by algebraically equal, faster ones, and those of the fused operators."""

import functools
import itertools
import math
import time
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from .operators import Operators, Pads, Sizes, evenly_padded, on_images, pad

LARGE_PRODUCT = 1_000_000  # multiplications, below which oneDNN's cost per call outweighs any gain
NARROW = {"cpu": 1, "cuda": 16}  # outputs: too few for a matrix product to fill its tiles


class Fused(Operators):
    """For every recipe."""

    def __init__(self) -> None:
        self.sparse: dict[Tensor, Callable[[Tensor, Tensor], object]] = {}
        """For a table that takes no gradient, what moves its rows, given the tokens and their gradients."""

    def linear(self, x: Tensor, kernel: Tensor, bias: Tensor | None) -> Tensor:
        rows = x.numel() // len(kernel)
        # Products in bf16 go to oneDNN unasked.
        large = rows * kernel.numel() >= LARGE_PRODUCT and x.is_cpu and not torch.is_autocast_enabled("cpu")
        return (_best_linear(rows, *kernel.shape, torch.is_grad_enabled()) if large else F.linear)(x, kernel.T, bias)

    def dropout(self, x: Tensor, *, rate: float) -> Tensor:
        """On a CPU each random number takes as long as a hundred multiplications, so one serves four elements."""
        if not (x.is_cpu and self.dropping):
            return super().dropout(x, rate=rate)
        words = torch.empty(-(-x.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
        dropped = min(round(rate * 2**16), 2**16 - 1)
        kept = words.view(torch.int16)[: x.numel()].view(x.shape).float().ge_(dropped - 2**15)
        return x * kept.mul_(2**16 / (2**16 - dropped)).to(x.dtype)

    @on_images
    def avg_pool(self, x: Tensor, *, window: Sizes, strides: Sizes, pads: Pads) -> Tensor:
        # On CUDA, with channels last, the pool's own padding gives a wrong gradient (a fault in PyTorch 2.11).
        return F.avg_pool2d(pad(x, pads), window, strides)

    def lookup(self, table: Tensor, tokens: Tensor) -> Tensor:
        rows = F.embedding(tokens, table)
        if descend := self.sparse.get(table):

            def hook(gradient: Tensor) -> None:
                descend(tokens.flatten(), gradient.reshape(-1, table.shape[1]))

            rows.requires_grad_().register_hook(hook)
        return rows

    def lookup_lstm(self, table: Tensor, tokens: Tensor, *weights: Tensor) -> tuple[Tensor, ...]:
        """The LSTM would copy the rows into the order of time, so they are looked up in that order."""
        kernel, recurrent, bias = weights
        return self.lstm(self.lookup(table, tokens.T.contiguous()).transpose(0, 1), kernel, recurrent, bias, None, None)


def _onednn_linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """With a oneDNN tensor, F.linear goes to oneDNN instead of MKL."""
    rows = F.linear(x.reshape(-1, x.shape[-1]).to_mkldnn(), weight, bias).to_dense()
    return rows.reshape(*x.shape[:-1], -1)


def _convolved_linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """A 1×1 convolution with its channels last goes to oneDNN too, and without a copy of its input or its output."""
    pixels = x.reshape(math.gcd(16, x.numel() // x.shape[-1]), -1, 1, x.shape[-1])  # or one thread would go to MKL
    y = F.conv2d(pixels.movedim(3, 1), weight[:, None, None].movedim(3, 1), bias)
    return y.movedim(1, 3).reshape(*x.shape[:-1], -1)


@functools.cache
def _best_linear(rows: int, inputs: int, outputs: int, training: bool) -> Callable[..., Tensor]:
    """By trial, in the first step. MKL is the fastest on Intel's processors, and half as fast on some of AMD's."""
    x, weight = (torch.ones(size, inputs, requires_grad=training) for size in (rows, outputs))
    gradient, forms = torch.ones(rows, outputs), (F.linear, _convolved_linear, _onednn_linear)

    def seconds(linear: Callable[..., Tensor]) -> float:
        began, y = time.perf_counter(), linear(x, weight, None)
        if training:
            torch.autograd.grad(y, (x, weight), gradient)
        return time.perf_counter() - began

    return min((form for _ in range(4) for form in forms), key=seconds)


class Compilable(Fused):
    """Forms that pay only when the compiler joins their parts. It takes no oneDNN tensors."""

    def __init__(self, device: str) -> None:
        super().__init__()
        self.rate_factor = torch.ones((), device=device)  # 0 switches dropout off in a program that is compiled

    def dropout(self, x: Tensor, *, rate: float) -> Tensor:
        chance = rate * self.rate_factor
        return x * ((torch.rand(x.shape, device=x.device) >= chance) / (1 - chance)).to(x.dtype)

    def linear(self, x: Tensor, kernel: Tensor, bias: Tensor | None) -> Tensor:
        """A narrow one is a sum of products, which the compiler can join to the loss and the update."""
        if kernel.shape[1] > NARROW[x.device.type]:
            return F.linear(x, kernel.T, bias)
        shards = math.gcd(len(x), torch.get_num_threads()) if x.is_cpu and x.ndim > 1 else 1
        if shards == 1:
            y = (x[..., None, :] * kernel.T).sum(-1)
        else:  # with a view of the kernel for each core, a core sums the gradient of the rows that its own cache holds
            rows, views = x.reshape(shards, -1, 1, x.shape[-1]), kernel.T.expand(shards, 1, -1, -1)
            y = (rows * views).sum(-1).reshape(*x.shape[:-1], -1)
        return y if bias is None else y + bias

    @on_images
    def pooled_conv(self, x: Tensor, kernel: Tensor, bias: Tensor | None, *, pads: Pads, window: Sizes) -> Tensor:
        """One patch, wider than the kernel, holds all the windows of a pool. Its product with the kernel at each of
        those places is one matrix product, several times as wide as the convolution's own."""
        (height, width), places = window, itertools.product(*map(range, window))
        placed = torch.cat([F.pad(kernel, (j, width - 1 - j, i, height - 1 - i)) for i, j in places])
        if x.is_cuda:  # where cuBLAS beats cuDNN, even counting the copy into patches
            patches = pad(x, pads).unfold(2, placed.shape[2], height).unfold(3, placed.shape[3], width)
            windows = F.linear(patches.movedim(1, 3).flatten(3), placed.flatten(1))
        else:
            x, padding = evenly_padded(x, pads)
            windows = F.conv2d(x, placed, None, window, padding).movedim(1, 3)
        y = _first_max(*windows.chunk(height * width, dim=3))
        return (y if bias is None else y + bias.to(y.dtype)).movedim(3, 1)


def _first_max(*parts: Tensor) -> Tensor:
    """torch.maximum would share a tie's gradient, and torch.where's booleans compile to scalar loops."""
    if not (half := len(parts) // 2):
        return parts[0]
    a, b = _first_max(*parts[:half]), _first_max(*parts[half:])
    later = (b - a).detach().sign().relu()
    return a * (1 - later) + b * later
