"""Libraries run a matrix product nearer the processor's peak than a convolution, and XLA far nearer."""

from samestep.graph import operators as op
from samestep.graph.building import Call, Value
from samestep.graph.records import Graph
from samestep.graph.rewriting import rewrite


def patch_products(graph: Graph) -> Graph:
    """After `channels_last`: a convolution whose windows don't overlap is a linear layer, as is its transpose."""

    def convert(call: Call) -> Value | None:
        plain = [call.settings.get(name) for name in ("pads", "dilations", "groups", "channels_last")]
        if call.operator not in ("conv", "conv_transpose") or plain != [op.NO_PADS, (1, 1), 1, True]:
            return None
        (x, kernel, bias), (y,), strides = call.inputs, call.outputs, call.settings["strides"]
        (high, wide), (batch, rows, columns, filters) = kernel.shape[:2], y.shape
        if call.operator == "conv_transpose":
            if (high, wide) != strides or any(call.settings["output_padding"]):
                return None
            matrix = op.transpose(op.reshape(kernel, shape=(high * wide * filters, x.shape[3])), axes=(1, 0))
            squares = op.reshape(op.linear(x, matrix), shape=(*x.shape[:3], high, wide * filters))
            images = op.reshape(op.move_axis(squares, 3, 2), shape=y.shape)
            return images + bias if bias else images
        if (high, wide) not in (strides, (1, 1)):
            return None
        for axis, size, stride in zip((1, 2), (high, wide), strides, strict=True):
            x = op.narrow(x, axis=axis, start=0, stop=(y.shape[axis] - 1) * stride + size, step=stride // size)
        if high > 1:
            x = op.move_axis(op.reshape(x, shape=(batch, rows, high, columns, wide * x.shape[3])), 2, 3)
        patches = op.reshape(x, shape=(batch, rows, columns, kernel.size // filters))
        return op.linear(patches, op.reshape(kernel, shape=(kernel.size // filters, filters)), bias)

    return rewrite(graph, convert)
