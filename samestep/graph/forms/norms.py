"""Norms on any number of axes, whose scale and shift may be None."""

import math

import numpy as np

from samestep.graph import operators as op
from samestep.graph.building import Value, constant
from samestep.graph.forms.shapes import reshape


def _affine(size: int, scale: Value | None, shift: Value | None) -> list[Value]:
    return [
        reshape(each, [size]) if each else constant(np.full(size, fill)) for each, fill in ((scale, 1.0), (shift, 0.0))
    ]


def _as_images(x: Value, channels_last: bool) -> Value:
    if x.ndim == 4:
        return x
    return reshape(x, (x.shape[0], 1, -1, x.shape[-1]) if channels_last else (*x.shape[:2], 1, -1))


def batch_norm(
    x: Value,
    scale: Value | None,
    shift: Value | None,
    mean: Value | None,
    variance: Value | None,
    *,
    epsilon: float,
    momentum: float,
    unbiased: bool = False,
    channels_last: bool = False,
) -> tuple[Value, Value, Value]:
    """As the operator. `unbiased` is for the running variance. Without running statistics, only the first counts."""
    channels = x.shape[-1 if channels_last else 1]
    if not (mean and variance):  # by the batch's own statistics in predicting too
        rows = op.move_axis(x, x.ndim - 1 if channels_last else 1, 0)
        y = group_norm(reshape(rows, (1, channels, -1)), scale, shift, groups=channels, epsilon=epsilon)
        return op.move_axis(reshape(y, rows.shape), 0, x.ndim - 1 if channels_last else 1), x, x
    count, (scale, shift) = x.size // channels, _affine(channels, scale, shift)
    y, next_mean, next_variance = op.batch_norm(
        x if x.ndim == 2 else _as_images(x, channels_last),
        scale,
        shift,
        mean,
        variance,
        epsilon=epsilon,
        momentum=momentum,
        variance_factor=count / max(1, count - 1) if unbiased else 1.0,
        channels_last=channels_last,
    )
    return reshape(y, x.shape), next_mean, next_variance


def fixed_batch_norm(
    x: Value,
    scale: Value | None,
    shift: Value | None,
    mean: Value,
    variance: Value,
    *,
    epsilon: float,
    channels_last: bool = False,
) -> Value:
    images, (scale, shift) = x if x.ndim == 2 else _as_images(x, channels_last), _affine(mean.size, scale, shift)
    y = op.fixed_batch_norm(images, scale, shift, mean, variance, epsilon=epsilon, channels_last=channels_last)
    return reshape(y, x.shape)


def group_norm(
    x: Value, scale: Value | None, shift: Value | None, *, groups: int, epsilon: float, channels_last: bool = False
) -> Value:
    """With a group for each channel it is an instance norm."""
    images, (scale, shift) = _as_images(x, channels_last), _affine(x.shape[-1 if channels_last else 1], scale, shift)
    y = op.group_norm(images, scale, shift, groups=groups, epsilon=epsilon, channels_last=channels_last)
    return reshape(y, x.shape)


def layer_norm(x: Value, scale: Value | None, shift: Value | None, *, epsilon: float, axes: int = 1) -> Value:
    """Over so many of the last axes."""
    size = math.prod(x.shape[-axes:])
    y = op.layer_norm(reshape(x, (*x.shape[:-axes], size)), *_affine(size, scale, shift), epsilon=epsilon)
    return reshape(y, x.shape)


def rms_norm(x: Value, scale: Value | None, *, epsilon: float, axes: int = 1) -> Value:
    """Over so many of the last axes."""
    size = math.prod(x.shape[-axes:])
    y = op.rms_norm(reshape(x, (*x.shape[:-axes], size)), _affine(size, scale, None)[0], epsilon=epsilon)
    return reshape(y, x.shape)
