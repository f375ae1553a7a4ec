"""A weight that is always read through the same reshapes and transposes is stored that way."""

from dataclasses import replace

from samestep.graph.building import Call, Value
from samestep.graph.records import Arrangement, Graph
from samestep.graph.rewriting import rewrite


def stored_as_read(graph: Graph) -> Graph:
    """So is a training's input, since putting examples into a framework's layout is set-up. A prediction's is not."""

    def store(call: Call) -> Value | None:
        if call.operator not in ("reshape", "transpose"):
            return None
        (x,), (y,) = call.inputs, call.outputs
        axes = call.settings.get("axes", tuple(range(y.ndim)))
        keeps_batch = bool(graph.loss) and x.shape[:1] == y.shape[:1] and axes[0] == 0
        movable = x.kind in ("parameter", "buffer") or (x.kind == "input" and keeps_batch)
        if not movable or x.readers > 1 or x.name in graph.updates or not (x.ndim and y.ndim):
            return None
        earlier = x.arrangement or Arrangement(x.shape, ())
        step = (x.shape if call.operator == "transpose" else y.shape), axes
        arrangement = replace(earlier, steps=(*earlier.steps, step))
        return replace(x, shape=y.shape, arrangement=arrangement, readers=0)

    return rewrite(graph, store)
