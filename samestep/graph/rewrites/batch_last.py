"""Images of few channels as (channels, height, width, batch), since only the batch then fills a vector register."""

from typing import Any

from samestep.graph import operators as op
from samestep.graph.building import Call, Value
from samestep.graph.operators.fused import SWAP_BATCH
from samestep.graph.records import Graph
from samestep.graph.rewrites.layout import before_transpose, is_turned
from samestep.graph.rewrites.pooling import THIN
from samestep.graph.rewriting import rewrite


def batch_last(graph: Graph, most_channels: int = THIN) -> Graph:
    """After `channels_last`: a thin convolution puts the batch last, and what follows leaves it there if it can.

    That is so for pools, activations, a linear layer, and convolutions of up to `most_channels`.
    """

    def turn(call: Call) -> Any:
        if call.operator in ("conv", "pooled_conv"):
            return _conv(call, most_channels if is_turned(call.inputs[0], SWAP_BATCH) else THIN)
        if call.operator in ("max_pool", "avg_pool") and call.settings["channels_last"]:
            return _swapped(call.again(_swapped(call.inputs[0]))) if is_turned(call.inputs[0], SWAP_BATCH) else None
        return _linear(*call.inputs) if call.operator == "linear" else before_transpose(call, SWAP_BATCH, SWAP_BATCH)

    return rewrite(graph, turn)


def _swapped(x: Value) -> Value:
    return op.transpose(x, axes=SWAP_BATCH)


def _conv(call: Call, most_channels: int) -> Value | None:
    (x, kernel, bias), settings = call.inputs, call.settings
    pooled = call.operator == "pooled_conv"
    plain = settings["window"] == (2, 2) if pooled else (settings["dilations"], settings["groups"]) == ((1, 1), 1)
    if not (plain and settings["channels_last"] and x.shape[3] <= most_channels):
        return None
    strides = settings.get("strides", (1, 1))
    return _swapped(
        op.batch_last_conv(_swapped(x), kernel, bias, strides=strides, pads=settings["pads"], pooled=pooled)
    )


def _linear(x: Value, kernel: Value, bias: Value | None) -> Value | None:
    """On flattened images it has a column for each example, and reorders its kernel instead of the images."""
    if not (flatten := x.made_by("reshape")) or not is_turned(images := flatten.inputs[0], SWAP_BATCH):
        return None
    (size, units), (batch, *sides) = kernel.shape, images.shape
    if x.shape != (batch, size):
        return None
    rows = op.transpose(op.reshape(kernel, shape=(*sides, units)), axes=(3, 2, 0, 1))
    y = op.reshape(rows, shape=(units, size)) @ op.reshape(_swapped(images), shape=(size, batch))
    y = op.materialized(y + op.reshape(bias, shape=(units, 1)) if bias else y)  # or the transpose slows the product
    return op.transpose(y, axes=(1, 0))
