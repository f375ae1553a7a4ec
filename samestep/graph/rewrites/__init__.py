"""The rewrites that manifests and recipes can name. Each gives a graph with the same loss, outputs and gradients."""

from collections.abc import Callable, Iterable
from functools import partial

from samestep.graph.records import Graph
from samestep.graph.rewrites import joining, layout, lookups, operands, padding, pooling, predicting, strides
from samestep.graph.rewrites.batch_last import batch_last
from samestep.graph.rewrites.depthwise import shifted_depthwise
from samestep.graph.rewrites.storing import stored_as_read
from samestep.graph.rewriting import folded

REWRITES: dict[str, Callable[[Graph], Graph]] = {
    "batch_last": batch_last,
    "batch_last_wider": partial(batch_last, most_channels=32),
    "channels_first": layout.channels_first,
    "channels_last": layout.channels_last,
    "distinct_tokens": lookups.distinct_tokens,
    "folded_norms": predicting.folded_norms,
    "folded_pixels": strides.folded_pixels,
    "indices_with_axes": operands.indices_with_axes,
    "joined_products": joining.joined_products,
    "pool_before_activation": pooling.pool_before_activation,
    "pooled_conv": pooling.pooled_conv,
    "pooled_conv_last": layout.pooled_conv_last,
    "shifted_depthwise": shifted_depthwise,
    "sparse_lookups": lookups.sparse_lookups,
    "transposed_kernels": operands.transposed_kernels,
    "whole_blocks": padding.whole_blocks,
}


def rewritten(graph: Graph, names: Iterable[str]) -> Graph:
    """After those rewrites in turn, with the weights stored in the order in which they are then read."""
    for name in names:
        graph = REWRITES[name](graph)
    return stored_as_read(folded(graph))
