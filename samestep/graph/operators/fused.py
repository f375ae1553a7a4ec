"""Operators that only rewrites make, for the adapters that have a faster way through the whole pattern."""

from samestep.graph.building import Value, composite
from samestep.graph.operators.images import Pair, conv, max_pool
from samestep.graph.operators.sequences import lstm
from samestep.graph.operators.shapes import Pads, gather


@composite
def pooled_conv(x: Value, kernel: Value, bias: Value | None, *, pads: Pads, window: Pair, channels_last: bool) -> Value:
    """A convolution at stride 1, and a max pool whose windows lie side by side."""
    y = conv(x, kernel, bias, pads=pads, channels_last=channels_last)
    return max_pool(y, window=window, strides=window, channels_last=channels_last)


@composite
def lookup(table: Value, tokens: Value) -> Value:
    """Rows of a parameter that nothing else reads, so that its whole gradient lies in those rows."""
    return gather(table, tokens, axis=0)


@composite
def lookup_lstm(table: Value, tokens: Value, kernel: Value, recurrent: Value, bias: Value) -> tuple[Value, ...]:
    """An LSTM on a `lookup`, which need project each of a batch's distinct tokens only once."""
    return lstm(lookup(table, tokens), kernel, recurrent, bias)
