"""Operators that only rewrites make, for the adapters that have a faster way through the whole pattern."""

from samestep.graph.building import Value, composite
from samestep.graph.operators.images import Pair, conv, max_pool
from samestep.graph.operators.reductions import linear
from samestep.graph.operators.sequences import lstm
from samestep.graph.operators.shapes import Pads, gather, transpose

SWAP_BATCH = (3, 1, 2, 0)  # from channels last to the batch last, and back


@composite
def pooled_conv(x: Value, kernel: Value, bias: Value | None, *, pads: Pads, window: Pair, channels_last: bool) -> Value:
    """A convolution at stride 1, and a max pool whose windows lie side by side."""
    y = conv(x, kernel, bias, pads=pads, channels_last=channels_last)
    return max_pool(y, window=window, strides=window, channels_last=channels_last)


@composite
def batch_last_conv(x: Value, kernel: Value, bias: Value | None, *, strides: Pair, pads: Pads, pooled: bool) -> Value:
    """On images of shape (channels, height, width, batch), with a kernel as for `channels_last`.

    If `pooled`, it is a `pooled_conv` with a 2×2 window, of images that need no gradient.
    """
    y = conv(transpose(x, axes=SWAP_BATCH), kernel, bias, strides=strides, pads=pads, channels_last=True)
    y = max_pool(y, window=(2, 2), strides=(2, 2), channels_last=True) if pooled else y
    return transpose(y, axes=SWAP_BATCH)


@composite
def lookup(table: Value, tokens: Value) -> Value:
    """Rows of a parameter that nothing else reads, so that its whole gradient lies in those rows."""
    return gather(table, tokens, axis=0)


@composite
def lookup_lstm(table: Value, tokens: Value, kernel: Value, recurrent: Value, bias: Value) -> tuple[Value, ...]:
    """An LSTM on a `lookup`, which need project each of a batch's distinct tokens only once."""
    return lstm(lookup(table, tokens), kernel, recurrent, bias)


@composite
def transposed_linear(x: Value, kernel: Value, bias: Value | None) -> Value:
    """A linear layer whose kernel is (out, in)."""
    return linear(x, transpose(kernel, axes=(1, 0)), bias)


@composite
def materialized(x: Value) -> Value:
    """Its input, which a compiler should store, and its gradient too, instead of fusing it into its readers."""
    return x
