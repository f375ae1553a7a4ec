"""Less work around max pools."""

from samestep.graph import operators as op
from samestep.graph.building import Call, Value
from samestep.graph.records import Graph
from samestep.graph.rewriting import rewrite

RISING = ("relu", "tanh", "sigmoid", "softplus", "clip")  # these commute with a maximum
THIN = 4  # input channels: too few for a convolution's own kernels to fill their vectors


def pool_before_activation(graph: Graph) -> Graph:
    """The activation then sees fewer pixels."""

    def swap(call: Call) -> Value | None:
        if call.operator == "max_pool" and (activation := call.inputs[0].made_by(*RISING)):
            return activation.again(call.again(activation.inputs[0]))
        return None

    return rewrite(graph, swap)


def pooled_conv(graph: Graph) -> Graph:
    """A thin convolution of images that need no gradient, and its 2×2 max pool, as one operator."""

    def join(call: Call) -> Value | None:
        if call.operator != "max_pool" or not (conv := call.inputs[0].made_by("conv")):
            return None
        (x, kernel, bias), pool, last = conv.inputs, call.settings, call.settings["channels_last"]
        halves = (pool["window"], pool["strides"], pool["pads"]) == ((2, 2), (2, 2), op.NO_PADS)
        plain = [conv.settings[name] for name in ("strides", "dilations", "groups")] == [(1, 1), (1, 1), 1]
        thin = conv.settings["channels_last"] == last and x.shape[3 if last else 1] <= THIN
        if halves and plain and thin and x.name not in graph.learning:
            return op.pooled_conv(x, kernel, bias, pads=conv.settings["pads"], window=(2, 2), channels_last=last)
        return None

    return rewrite(graph, join)
