"""Normalisations. Channels are axis 1, or with `channels_last` the last; `scale` and `shift` have one for each."""

from collections.abc import Sequence

from samestep.graph.building import Value, composite, expect
from samestep.graph.operators.elementwise import power, stop_gradient
from samestep.graph.operators.reductions import reduce_mean
from samestep.graph.operators.shapes import reshape, with_size


def _channel_axis(x: Value, channels_last: bool) -> int:
    return x.ndim - 1 if channels_last else 1


def _along(axis: int, x: Value, vector: Value) -> Value:
    expect(vector.shape == x.shape[axis : axis + 1], f"{vector} doesn't fit axis {axis} of {x}")
    return reshape(vector, shape=(vector.size, *[1] * (x.ndim - 1 - axis)))


def _standardized(x: Value, axes: Sequence[int], epsilon: float) -> tuple[Value, Value, Value]:
    """With the mean and the biased variance."""
    mean = reduce_mean(x, axes=axes, keepdims=True)
    centred = x - mean
    variance = reduce_mean(centred * centred, axes=axes, keepdims=True)
    return centred * power(variance + epsilon, exponent=-0.5), mean, variance


@composite
def batch_norm(
    x: Value,
    scale: Value,
    shift: Value,
    mean: Value,
    variance: Value,
    *,
    epsilon: float,
    momentum: float,
    variance_factor: float = 1.0,
    channels_last: bool = False,
) -> tuple[Value, Value, Value]:
    """By the batch's own statistics, on two or four axes. It also gives the next running mean and variance.

    `momentum` is the old value's share. The running variance follows the biased one times `variance_factor`, which
    for PyTorch's models is n / (n - 1).
    """
    expect(x.ndim in (2, 4), f"batch norm takes vectors or images, not {x}")
    axis = _channel_axis(x, channels_last)
    y, own_mean, own_variance = _standardized(x, [each for each in range(x.ndim) if each != axis], epsilon)
    next_mean, next_variance = (
        old * momentum + reshape(stop_gradient(new), shape=old.shape) * (1 - momentum)
        for old, new in ((mean, own_mean), (variance, own_variance * variance_factor))
    )
    return y * _along(axis, x, scale) + _along(axis, x, shift), next_mean, next_variance


@composite
def fixed_batch_norm(
    x: Value, scale: Value, shift: Value, mean: Value, variance: Value, *, epsilon: float, channels_last: bool = False
) -> Value:
    """By the running statistics, on two or four axes."""
    expect(x.ndim in (2, 4), f"batch norm takes vectors or images, not {x}")
    axis, factor = _channel_axis(x, channels_last), scale * power(variance + epsilon, exponent=-0.5)
    return x * _along(axis, x, factor) + _along(axis, x, shift - mean * factor)


@composite
def group_norm(
    x: Value, scale: Value, shift: Value, *, groups: int, epsilon: float, channels_last: bool = False
) -> Value:
    """On images."""
    axis = _channel_axis(x, channels_last)
    expect(x.ndim == 4 and x.shape[axis] % groups == 0, f"{x} is no image whose channels make {groups} groups")
    grouped = reshape(x, shape=with_size(x.shape, axis, groups, x.shape[axis] // groups))
    y, _, _ = _standardized(grouped, [each for each in range(1, 5) if each != axis], epsilon)
    return reshape(y, shape=x.shape) * _along(axis, x, scale) + _along(axis, x, shift)


@composite
def layer_norm(x: Value, scale: Value, shift: Value, *, epsilon: float) -> Value:
    """Over the last axis."""
    last = x.ndim - 1
    return _standardized(x, [last], epsilon)[0] * _along(last, x, scale) + _along(last, x, shift)


@composite
def rms_norm(x: Value, scale: Value, *, epsilon: float) -> Value:
    """Over the last axis."""
    last = x.ndim - 1
    return x * power(reduce_mean(x * x, axes=[last], keepdims=True) + epsilon, exponent=-0.5) * _along(last, x, scale)
