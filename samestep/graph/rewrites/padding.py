"""Channels of zeros, for kernels that work on whole blocks of channels only."""

from samestep.graph import operators as op
from samestep.graph.building import Call, Value
from samestep.graph.records import Graph
from samestep.graph.rewriting import rewrite

BLOCK = 16  # the channels that oneDNN keeps side by side under AVX-512, and two of its blocks under AVX2
CHANNEL_BY_CHANNEL = ("max_pool", "avg_pool", "relu", "tanh", "sigmoid", "softplus", "clip", "leaky_relu", "gelu")


def whole_blocks(graph: Graph) -> Graph:
    """With channels first: a convolution gains filters of zeros up to a whole block, whose outputs are cut off again.

    The cut moves behind pools and activations, and goes where another convolution can give those channels no weight.
    """
    cuts: dict[Value, Value] = {}  # what each was cut from

    def cut(wide: Value, channels: int) -> Value:
        cuts[y := op.narrow(wide, axis=1, start=0, stop=channels)] = wide
        return y

    def round_up(call: Call) -> Value | None:
        x = call.inputs[0]
        if call.operator in CHANNEL_BY_CHANNEL and x in cuts and not call.settings.get("channels_last"):
            return cut(call.again(cuts[x]), x.shape[1])
        if call.operator != "conv" or call.settings["channels_last"] or call.settings["groups"] > 1:
            return None
        x, (_, kernel, bias) = cuts.get(x, x), call.inputs
        filters, channels = kernel.shape[:2]
        more = -filters % BLOCK if filters > BLOCK // 2 else 0  # or the zeros would cost more than they save
        kernel = op.pad(kernel, pads=((0, more), (0, x.shape[1] - channels), (0, 0), (0, 0)))
        return cut(call.again(x, kernel, bias and op.pad(bias, pads=[(0, more)])), filters)

    return rewrite(graph, round_up)
