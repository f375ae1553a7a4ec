"""Each node's share of the work: of every batch, node k takes the k-th of equal runs of examples."""

from collections.abc import Collection, Sequence

import numpy as np

from samestep.errors import Failed, Unsupported
from samestep.graph.optimizer import State
from samestep.graph.records import Array, Tensors


def check_split(batch_size: int, nodes: int) -> None:
    """The engines average the nodes' gradients, which is the batch's gradient only if the shares are equal."""
    if batch_size % nodes:
        lower = batch_size - batch_size % nodes
        sizes = " or ".join(str(size) for size in (lower, lower + nodes) if size)
        raise Unsupported(f"a batch of {batch_size} doesn't split evenly over {nodes} nodes; use --batch-size {sizes}")


def node_order(order: Array, share: int, nodes: int, rank: int) -> Array:
    return order.reshape(-1, nodes, share)[:, rank].ravel()


def merged(states: Sequence[State], statistics: Collection[str]) -> State:
    """The one model that the nodes hold: equal to the last bit, but for the running statistics, which are averaged."""

    def agreed(copies: Sequence[Tensors]) -> Tensors:
        for name in copies[0].keys() - statistics:
            for number, other in enumerate(copies[1:], start=2):
                if not np.array_equal(copies[0][name], other[name], equal_nan=True):
                    raise Failed(f"{name} on node {number} differs from node 1's, so they train two models")
        return copies[0]

    means = {name: np.array([each.weights[name] for each in states]).mean(0, np.float64) for name in statistics}
    weights = agreed([each.weights for each in states]) | {
        name: each.astype(np.float32) for name, each in means.items()
    }
    return State(weights, tuple(map(agreed, zip(*(each.moments for each in states), strict=True))), states[0].steps)
