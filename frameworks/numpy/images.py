"""Convolutions and pools, on images (batch, height, width, channels) and kernels (height, width, in, out)."""

import math
from collections.abc import Sequence

import numpy as np

from .arrays import Array, Outcome, as_rows, column_sums, jointly
from .products import linear
from .windows import Pads, Pair, Window, batch_first, batch_last

NARROW = 32  # filters


def conv(
    x: Array, kernel: Array, bias: Array | None, *, strides: Pair, pads: Pads, dilations: Pair, groups: int
) -> Outcome:
    window = Window(kernel.shape[:2], strides, pads, dilations)
    if groups == 1 and window == ((1, 1), (1, 1), ((0, 0), (0, 0)), dilations):
        y, dx, dmatrix, dbias = linear(x, kernel[0, 0], bias)
        return y, dx, lambda dy: dmatrix(dy)[None, None], dbias
    if groups == 1 and is_narrow(x.shape, kernel.shape):
        return _narrow(x, kernel, bias, window)
    depthwise = 1 < groups == x.shape[3] == kernel.shape[3]
    return _with_bias(bias, *(_depthwise(x, kernel, window) if depthwise else _wide(x, kernel, window, groups)))


def conv_transpose(
    x: Array,
    kernel: Array,
    bias: Array | None,
    *,
    strides: Pair,
    pads: Pads,
    output_padding: Pair,
    dilations: Pair,
    groups: int,
) -> Outcome:
    """A convolution's way back, for an output padding that is less than the stride."""
    window = Window(kernel.shape[:2], strides, pads, dilations)
    sides = zip(x.shape[1:3], strides, window.reach, output_padding, pads, strict=True)
    height, width = ((side - 1) * stride + reach + more - sum(cut) for side, stride, reach, more, cut in sides)

    def backward(dy: Array) -> tuple[Array, Array]:
        dx, _, dkernel = _wide(dy, kernel, window, groups)
        return dx, dkernel(x)

    y = _spread(x, kernel, window, groups, (len(x), height, width, kernel.shape[2] * groups))
    return _with_bias(bias, np.ascontiguousarray(y), *jointly(backward, 2))


def _with_bias(bias: Array | None, y: Array, *backwards: object) -> Outcome:
    if bias is not None:
        y += bias
    return y, *backwards, lambda dy: column_sums(as_rows(dy))


def _by_group(x: Array, groups: int) -> Array:
    """(groups, rows, a group's share of the last axis)."""
    return x.reshape(-1, groups, x.shape[-1] // groups).swapaxes(0, 1)


def _wide(x: Array, kernel: Array, window: Window, groups: int) -> Outcome:
    """For each group one matrix product, with a row for each pixel of each image."""
    shape, views = x.shape, window.views(np.ascontiguousarray(x))
    patches = np.moveaxis(views.reshape(*views.shape[:5], groups, -1), 5, 0).reshape(groups, -1, kernel[..., 0].size)
    y = np.empty((*views.shape[:3], kernel.shape[3]), np.float32)
    np.matmul(patches, _by_group(kernel, groups), out=_by_group(y, groups))
    return (
        y,
        lambda dy: _spread(dy, kernel, window, groups, shape),
        lambda dy: (patches.swapaxes(1, 2) @ _by_group(dy, groups)).swapaxes(0, 1).reshape(kernel.shape),
    )


def _spread(dy: Array, kernel: Array, window: Window, groups: int, shape: Sequence[int]) -> Array:
    """The gradient of a convolution's input, which has this shape: a product for each place in the window."""
    rows, dtap = _by_group(dy, groups), np.empty((*dy.shape[:3], shape[3]), np.float32)
    padded, dx = window.frame(dtap, shape)
    for tap, matrix in zip(window.taps(padded), kernel.reshape(-1, *kernel.shape[2:]), strict=True):
        np.matmul(rows, _by_group(matrix, groups).swapaxes(1, 2), out=_by_group(dtap, groups))
        tap += dtap
    return dx


def _depthwise(x: Array, kernel: Array, window: Window) -> Outcome:
    """No matrix product fits, and `einsum` reads the windows where they lie."""
    shape, views = x.shape, window.views(np.ascontiguousarray(x))

    def dx(dy: Array) -> Array:
        dy = np.ascontiguousarray(dy)
        rest = [(reach - 1 - a, reach - 1 - b) for reach, (a, b) in zip(window.reach, window.pads, strict=True)]
        if window.strides == (1, 1) and np.min(rest) >= 0:  # a convolution too, by the kernel turned round
            return _depthwise(dy, kernel[::-1, ::-1].copy(), window._replace(pads=rest))[0]
        padded, inside = window.frame(dy, shape)
        for tap, factors in zip(window.taps(padded), as_rows(kernel), strict=True):
            tap += dy * factors
        return inside

    return (
        np.einsum("bhwijc,ijc->bhwc", views, kernel[:, :, 0]),
        dx,
        lambda dy: np.einsum("bhwijc,bhwc->bijc", views, np.ascontiguousarray(dy)).sum(0).reshape(kernel.shape),
    )


def is_narrow(images: Sequence[int], kernel: Sequence[int]) -> bool:
    return kernel[3] <= min(images[0], NARROW)


def _narrow(x: Array, kernel: Array, bias: Array | None, window: Window) -> Outcome:
    """A matrix product for each pixel, with a column for each image.

    NumPy pays for each run of adjacent numbers that it loops over. A few channels make short runs; with the
    batch last in memory they are long, here and in the operators that follow.
    """
    shape, matrix, views = x.shape, as_rows(kernel), window.batch_last_views(x)
    patches = views.reshape(*views.shape[:2], -1, len(x))
    y = matrix.T @ patches
    if bias is not None:
        y += bias[:, None].repeat(len(x), 1)

    def dx(dy: Array) -> Array:
        pixels = batch_last(dy)
        padded, inside = window.frame(batch_first(pixels), shape)
        dpatches = (matrix @ pixels).reshape(*pixels.shape[:2], -1, shape[3], len(dy))
        for tap, dtap in zip(window.taps(padded), dpatches.transpose(2, 4, 0, 1, 3), strict=True):
            tap += dtap
        return inside

    return (
        batch_first(y),
        dx,
        lambda dy: (patches @ batch_last(dy).swapaxes(2, 3)).sum((0, 1)).reshape(kernel.shape),
        narrow_dbias,
    )


def narrow_dbias(dy: Array) -> Array:
    return batch_last(dy).sum((0, 1)).sum(1)


def max_pool(x: Array, *, window: Pair, strides: Pair, pads: Pads) -> Outcome:
    sliding = Window(window, strides, pads)
    taps = list(sliding.taps(sliding.padded(x, -np.inf)))
    y = taps[0].copy(order="K")
    for tap in taps[1:]:
        np.maximum(y, tap, out=y)

    def backward(dy: Array) -> Array:
        padded, dx = sliding.frame(y, x.shape)
        unclaimed = np.ones_like(y, bool)  # a tie goes to the first
        for tap, dtap in zip(taps, sliding.taps(padded), strict=True):
            claimed = (tap == y) & unclaimed
            unclaimed ^= claimed
            if strides[0] < window[0] or strides[1] < window[1]:  # the windows overlap
                dtap += dy * claimed
            else:
                np.multiply(dy, claimed, out=dtap)
        return dx

    return y, backward


def avg_pool(x: Array, *, window: Pair, strides: Pair, pads: Pads) -> Outcome:
    sliding, shape, count = Window(window, strides, pads), x.shape, math.prod(window)
    first, *others = sliding.taps(sliding.padded(x))

    def backward(dy: Array) -> Array:
        share = dy / count
        padded, dx = sliding.frame(share, shape)
        for tap in sliding.taps(padded):
            tap += share
        return dx

    return sum(others, first) / count, backward
