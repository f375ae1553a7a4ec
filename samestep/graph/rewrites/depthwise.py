"""For frameworks whose grouped convolution is slow, and whose compiler fuses arithmetic."""

import functools
import itertools
import math

from samestep.graph import operators as op
from samestep.graph.building import Call, Value
from samestep.graph.records import Graph
from samestep.graph.rewriting import rewrite

MOST_TAPS = 49  # each is a term of its own, forward and backward


def shifted_depthwise(graph: Graph) -> Graph:
    """After `channels_last`: a convolution with one filter for each channel is a weighted sum of shifted images."""
    return rewrite(graph, _shifted_sum)


def _shifted_sum(call: Call) -> Value | None:
    if call.operator != "conv" or not call.settings["channels_last"]:
        return None
    (x, kernel, bias), (y,), settings = call.inputs, call.outputs, call.settings
    window, channels = kernel.shape[:2], x.shape[3]
    if not 1 < settings["groups"] == channels == y.shape[3] or math.prod(window) > MOST_TAPS:
        return None

    def shifted(images: Value, axis: int) -> list[Value]:
        size, stride, dilation = (each[axis - 1] for each in (window, settings["strides"], settings["dilations"]))
        starts, reach = range(0, size * dilation, dilation), (y.shape[axis] - 1) * stride + 1
        return [op.narrow(images, axis=axis, start=start, stop=start + reach, step=stride) for start in starts]

    padded = op.materialized(op.pad(x, pads=[(0, 0), *settings["pads"], (0, 0)]))
    views = itertools.chain.from_iterable(shifted(rows, 2) for rows in shifted(padded, 1))
    taps = op.unstack(op.reshape(kernel, shape=(math.prod(window), channels)), 0)
    total = functools.reduce(op.add, map(op.mul, views, taps))
    return op.materialized(total + bias if bias else total)
