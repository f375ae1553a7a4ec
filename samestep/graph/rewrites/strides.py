"""A strided convolution without its stride."""

from samestep.graph import operators as op
from samestep.graph.building import Call, Value
from samestep.graph.records import Graph
from samestep.graph.rewrites.pooling import THIN
from samestep.graph.rewriting import rewrite

TILE = 8  # channels that a GPU's tensor cores take at once


def folded_pixels(graph: Graph) -> Graph:
    """After `channels_last`: a thin convolution at stride 2 of images that need no gradient runs at stride 1, with
    each 2×2 square of pixels folded into channels."""

    def fold(call: Call) -> Value | None:
        if call.operator != "conv":
            return None
        (x, kernel, _), settings = call.inputs, call.settings
        plain = [settings[name] for name in ("strides", "dilations", "groups", "channels_last")]
        if plain != [(2, 2), (1, 1), 1, True] or x.shape[3] > THIN or x.name in graph.learning:
            return None
        if min(window := kernel.shape[:2]) == 1:
            return None
        for axis, size, (before, _) in zip((1, 2), window, settings["pads"], strict=True):
            reached = 2 * (call.outputs[0].shape[axis] - 1) + size + size % 2
            x = _padded(x, axis, before, max(0, reached - before - x.shape[axis]))
            x = op.narrow(x, axis=axis, start=0, stop=reached)
            kernel = _padded(kernel, axis - 1, 0, size % 2)
        return call.again(_folded(x, 1), _folded(kernel, 0), strides=(1, 1), pads=op.NO_PADS)

    return rewrite(graph, fold)


def _padded(x: Value, axis: int, before: int, after: int) -> Value:
    return op.pad(x, pads=[(before, after) if each == axis else (0, 0) for each in range(x.ndim)])


def _folded(x: Value, axis: int) -> Value:
    """Height, width and channels begin at `axis`."""
    before, (height, width, channels), after = x.shape[:axis], x.shape[axis : axis + 3], x.shape[axis + 3 :]
    squares = op.reshape(x, shape=(*before, height // 2, 2, width // 2, 2 * channels, *after))
    squares = op.move_axis(squares, axis + 1, axis + 2)
    x = op.reshape(squares, shape=(*before, height // 2, width // 2, 4 * channels, *after))
    return _padded(x, axis + 2, 0, -4 * channels % TILE)
