"""What every importer gives."""

from collections.abc import Callable
from dataclasses import dataclass

from samestep.graph.records import Graph, Tensors


@dataclass(frozen=True, eq=False)
class Network:
    """A model on its data."""

    graph_for: Callable[[int], Graph]  # with its outputs and its loss, at a batch size
    weights_for: Callable[[int], Tensors]  # from which a training starts, by the seed
    identity: object  # changes with what it computes, and with nothing else: saved baselines match on it
    pretrained: str = ""  # the digest of weights that came with it
    frozen: "Frozen | None" = None


@dataclass(frozen=True)
class Frozen:
    """A network whose body doesn't train."""

    features: str  # the body's output, among the graph's tensors
    head: Network  # whose "inputs" are those features
