"""The rewrites that manifests and recipes can name. Each gives a graph with the same loss, outputs and gradients."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from samestep.graph.records import Graph
from samestep.graph.rewrites import joining, layout, lookups, operands, padding, pooling, predicting, slicing, strides
from samestep.graph.rewrites.batch_last import batch_last
from samestep.graph.rewrites.depthwise import shifted_depthwise
from samestep.graph.rewrites.products import patch_products
from samestep.graph.rewrites.storing import stored_as_read
from samestep.graph.rewriting import folded


class Rewrite(NamedTuple):
    apply: Callable[[Graph], Graph]
    about: str  # for those who would make the same change in their own code


REWRITES = {
    "batch_last": Rewrite(batch_last, "Thin convolutions are matrix products on images whose last axis is the batch"),
    "batch_last_wider": Rewrite(
        partial(batch_last, most_channels=32),
        "Convolutions of up to 32 channels are matrix products on images whose last axis is the batch",
    ),
    "channels_first": Rewrite(layout.channels_first, "Images have their channels first"),
    "channels_last": Rewrite(layout.channels_last, "Images have their channels last"),
    "distinct_tokens": Rewrite(lookups.distinct_tokens, "An LSTM projects each distinct token of a batch only once"),
    "early_slices": Rewrite(slicing.early_slices, "The last layers compute only the tokens that are read"),
    "folded_norms": Rewrite(predicting.folded_norms, "Each batch norm is folded into the layer before it"),
    "folded_pixels": Rewrite(strides.folded_pixels, "A thin convolution at stride 2 runs at stride 1 on 2×2 squares"),
    "indices_with_axes": Rewrite(operands.indices_with_axes, "A single index is a vector of one"),
    "joined_products": Rewrite(joining.joined_products, "Linear layers on the same input are one matrix product"),
    "joined_slices": Rewrite(slicing.joined_slices, "Slices that tile an axis are one split"),
    "patch_products": Rewrite(patch_products, "A convolution whose windows don't overlap is a matrix product"),
    "pool_before_activation": Rewrite(pooling.pool_before_activation, "Max pooling comes before the activation"),
    "pooled_conv": Rewrite(pooling.pooled_conv, "A thin first convolution and its max pool are one operator"),
    "pooled_conv_last": Rewrite(layout.pooled_conv_last, "The images after that operator keep their channels last"),
    "shifted_depthwise": Rewrite(shifted_depthwise, "A depthwise convolution is a weighted sum of shifted images"),
    "sparse_lookups": Rewrite(
        lookups.sparse_lookups, "An embedding's gradient covers only the rows that a batch reads"
    ),
    "transposed_kernels": Rewrite(operands.transposed_kernels, "Linear layers keep their kernels as (out, in)"),
    "whole_blocks": Rewrite(padding.whole_blocks, "Convolutions gain filters of zeros, up to a multiple of 16"),
}


def rewritten(graph: Graph, names: Iterable[str]) -> Graph:
    """After those rewrites in turn, with the weights stored in the order in which they are then read."""
    for name in names:
        graph = REWRITES[name].apply(graph)
    return stored_as_read(folded(graph))


def effective(graph: Graph, names: Iterable[str]) -> Iterator[str]:
    """Those of the rewrites that find their pattern, when they are applied in turn."""
    for name in names:
        before, graph = graph, REWRITES[name].apply(graph)
        if [(each.operator, each.settings) for each in graph.nodes] != [(e.operator, e.settings) for e in before.nodes]:
            yield name
