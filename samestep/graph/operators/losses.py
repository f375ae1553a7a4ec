"""Losses, each a mean over the batch. As compositions, they need nothing of an adapter."""

from samestep.graph.building import Value, composite, expect
from samestep.graph.operators.elementwise import absolute, cast, equal, logical_not, softplus, where
from samestep.graph.operators.reductions import log_softmax, reduce_mean, reduce_sum
from samestep.graph.operators.shapes import move_axis, reshape, take_along, with_size
from samestep.graph.records import FLOAT, INT

IGNORED = -100


@composite
def cross_entropy(logits: Value, targets: Value, *, ignoring: bool = False) -> Value:
    """logits (rows, classes), targets (rows,). With `ignoring`, rows whose target is IGNORED don't count."""
    expect(logits.ndim == 2 and (targets.shape, targets.dtype) == (logits.shape[:1], INT), f"{targets} are no classes")
    targets = reshape(targets, shape=(targets.size, 1))
    if not ignoring:
        return -_mean(take_along(log_softmax(logits, axis=1), targets, axis=1))
    counted = logical_not(equal(targets, IGNORED))
    chosen = take_along(log_softmax(logits, axis=1), where(counted, targets, 0), axis=1)
    return -reduce_sum(where(counted, chosen, 0), axes=(0, 1)) / reduce_sum(cast(counted, dtype=FLOAT), axes=(0, 1))


def cross_entropy_along(logits: Value, targets: Value, axis: int, ignoring: bool = False) -> Value:
    """For each token or pixel: the targets have every axis of the logits but that of the classes."""
    expect(targets.shape == with_size(logits.shape, axis), f"{targets} don't fit {logits} with classes on axis {axis}")
    rows = reshape(move_axis(logits, axis, logits.ndim - 1), shape=(targets.size, logits.shape[axis]))
    return cross_entropy(rows, reshape(targets, shape=(targets.size,)), ignoring=ignoring)


@composite
def binary_cross_entropy(logits: Value, targets: Value) -> Value:
    """The targets are floats from 0 to 1."""
    return _mean(softplus(logits) - logits * _like(logits, targets))


@composite
def squared_error(outputs: Value, targets: Value) -> Value:
    errors = outputs - _like(outputs, targets)
    return _mean(errors * errors)


@composite
def absolute_error(outputs: Value, targets: Value) -> Value:
    return _mean(absolute(outputs - _like(outputs, targets)))


def _like(outputs: Value, targets: Value) -> Value:
    expect(outputs.shape == targets.shape, f"the targets {targets} don't have the shape of the outputs {outputs}")
    return targets


def _mean(x: Value) -> Value:
    return reduce_mean(x, axes=range(x.ndim))
