"""Normalisations, with the channels last."""

from collections.abc import Callable

import numpy as np

from .arrays import Array, Outcome, as_rows, column_sums, jointly, ones, row_products, row_sums


def batch_norm(
    x: Array,
    scale: Array,
    shift: Array,
    mean: Array,
    variance: Array,
    *,
    epsilon: float,
    momentum: float,
    variance_factor: float,
) -> Outcome:
    rows = as_rows(x)
    own_mean = column_sums(rows) / len(rows)
    centred = rows - own_mean
    y = centred * centred
    own_variance = column_sums(y) / len(rows)
    inverse = 1 / np.sqrt(own_variance + epsilon)
    np.multiply(centred, scale * inverse, out=y)
    y += shift

    def backward(dys: list[Array]) -> tuple[Array | None, ...]:
        if dys[0] is None:
            return (None,) * 5
        dy = as_rows(dys[0])
        dx = dy * centred
        dscale, dshift = column_sums(dx) * inverse, column_sums(dy)
        np.multiply(centred, dscale * inverse / -len(dy), out=dx)
        dx += dy
        dx -= dshift / len(dy)
        dx *= scale * inverse
        return dx.reshape(dys[0].shape), dscale, dshift, None, None

    next_mean = mean + (1 - momentum) * (own_mean - mean)
    next_variance = variance + (1 - momentum) * (own_variance * variance_factor - variance)
    return (y.reshape(x.shape), next_mean, next_variance), *jointly(backward, 5)


def layer_norm(x: Array, scale: Array, shift: Array, *, epsilon: float) -> Outcome:
    return _normalized(x, scale, shift, epsilon, _row_means)


def rms_norm(x: Array, scale: Array, *, epsilon: float) -> Outcome:
    return _normalized(x, scale, None, epsilon, _row_means)


def group_norm(x: Array, scale: Array, shift: Array, *, groups: int, epsilon: float) -> Outcome:
    batch, height, width, channels = x.shape

    def means(a: Array, b: Array | None = None) -> Array:
        sums = ones(height * width) @ (a if b is None else a * b).reshape(batch, -1, channels)
        by_group = sums.reshape(batch, 1, 1, groups, -1).mean(4) / (height * width)
        return by_group.repeat(channels // groups, 3)

    return _normalized(x, scale, shift, epsilon, means)


def _row_means(a: Array, b: Array | None = None) -> Array:
    return (row_sums(a) if b is None else row_products(a, b)) / a.shape[-1]


def _normalized(x: Array, scale: Array, shift: Array | None, epsilon: float, means: Callable[..., Array]) -> Outcome:
    """`means` averages an array, or the product of two. Without a shift, the mean is not taken off either."""
    centred = x if shift is None else x - means(x)
    inverse = 1 / np.sqrt(means(centred, centred) + epsilon)
    normal = centred * inverse
    y = normal * scale
    if shift is not None:
        y += shift

    def dx(dy: Array) -> Array:
        dnormal = dy * scale
        along = normal * means(dnormal, normal)
        if shift is not None:
            along += means(dnormal)
        dnormal -= along
        dnormal *= inverse
        return dnormal

    return y, dx, lambda dy: column_sums(as_rows(dy * normal)), lambda dy: column_sums(as_rows(dy))
