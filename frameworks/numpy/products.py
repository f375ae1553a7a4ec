"""Matrix products, and attention."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .arrays import Array, Outcome, as_rows, column_sums, jointly, row_products, row_sums

HIDDEN_SCORE = -1e30  # finite, so that a query that may see nothing makes no NaN


def linear(x: Array, kernel: Array, bias: Array | None = None) -> Outcome:
    if x.ndim != 2:
        y, drows, dkernel, dbias = linear(as_rows(x), kernel, bias)
        return (
            y.reshape(*x.shape[:-1], -1),
            lambda dy: drows(as_rows(dy)).reshape(x.shape),
            lambda dy: dkernel(as_rows(dy)),
            lambda dy: dbias(as_rows(dy)),
        )
    y = x @ kernel
    if bias is not None:
        y += bias
    # The input's gradient is in the input's memory order, which the operators before work in.
    return y, lambda dy: np.matmul(dy, kernel.T, out=np.empty_like(x)), lambda dy: x.T @ dy, column_sums


def matmul(a: Array, b: Array) -> Outcome:
    if b.ndim == 2:  # one product, and not a gradient of `b` for each matrix of `a`
        return linear(a, b)
    return a @ b, lambda dy: dy @ b.swapaxes(-1, -2), lambda dy: a.swapaxes(-1, -2) @ dy


def attention(
    queries: Array,
    keys: Array,
    values: Array,
    mask: Array | None,
    scale: float,
    causal: bool,
    dropout: Callable[[Array], Outcome],
) -> Outcome:
    """Query heads that share their keys count as one head with more queries."""

    def joined(x: Array) -> Array:
        return x.reshape(*keys.shape[:2], -1, x.shape[3])

    def by_head(x: Array) -> Array:
        return x.reshape(*queries.shape[:3], -1)

    scaled = joined(queries * scale)
    shares = by_head(scaled @ keys.swapaxes(2, 3))
    seen: Any = np.tri(*shares.shape[2:], dtype=bool) if causal else None
    if mask is not None and mask.dtype == bool:
        seen = mask & seen if causal else mask
    elif mask is not None:
        shares += mask
    if seen is not None:
        np.copyto(shares, HIDDEN_SCORE, where=~seen)
    shares -= shares.max(3, keepdims=True)
    np.exp(shares, out=shares)
    shares *= 1 / row_sums(shares)
    kept, undrop = dropout(shares)

    def backward(dy: Array) -> tuple[Array, ...]:
        dy = joined(dy)
        dscores = undrop(by_head(dy @ values.swapaxes(2, 3)))
        dscores -= row_products(dscores, shares)
        dscores *= shares
        if seen is not None:  # a query that sees nothing has shares all the same
            dscores *= seen
        dqueries = by_head(joined(dscores) @ keys)
        dqueries *= scale
        return dqueries, joined(dscores).swapaxes(2, 3) @ scaled, joined(kept).swapaxes(2, 3) @ dy, dscores

    return by_head(joined(kept) @ values), *jointly(backward, 4)
