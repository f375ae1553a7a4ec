"""Losses, each with its gradient in closed form."""

import numpy as np

from .arrays import Array, Outcome

IGNORED = -100


def cross_entropy(logits: Array, targets: Array, *, ignoring: bool) -> Outcome:
    counted = targets != IGNORED
    true = np.arange(len(targets)), targets * counted if ignoring else targets
    shares = counted / np.float32(np.count_nonzero(counted))
    powers = logits - logits.max(1, keepdims=True)
    chosen = powers[true]
    totals = np.exp(powers, out=powers).sum(1)

    def backward(dy: Array) -> Array:
        factors = dy * shares
        dlogits = np.multiply(powers, (factors / totals)[:, None], out=powers)
        dlogits[true] -= factors
        return dlogits

    return ((np.log(totals) - chosen) * shares).sum(where=counted), backward


def binary_cross_entropy(logits: Array, targets: Array) -> Outcome:
    softplus, count = np.logaddexp(0, logits), logits.size
    return (
        (softplus - logits * targets).sum() / count,
        lambda dy: (np.expm1(-softplus) + targets) * (dy / -count),  # the sigmoid is 1 - exp(-softplus)
        lambda dy: logits * (dy / -count),
    )


def squared_error(outputs: Array, targets: Array) -> Outcome:
    errors, count = outputs - targets, outputs.size
    return (errors * errors).sum() / count, lambda dy: errors * (2 * dy / count), lambda dy: errors * (-2 * dy / count)
