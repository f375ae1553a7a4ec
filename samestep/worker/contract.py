"""What the harness gives an adapter, and what it expects back. docs/adding-a-framework.md explains it.

This module runs inside every framework's environment: the standard library and NumPy 1.23 only.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from samestep.graph.optimizer import Optimizer, State
from samestep.graph.records import Array, Graph, Tensors

__all__ = ["Array", "Cluster", "Job", "MakeTrainer", "Optimizer", "Predictor", "Setup", "State", "Tensors", "Trainer"]

OWN_STYLES = ("original", "compiled")
"""These train the user's own object."""

PENALTY, COUNTED = "penalty", "counted"
"""Further outputs that an importer may give: a term of the loss, and 1 for the targets that count in it, else 0."""


@dataclass(frozen=True, kw_only=True)
class Setup:
    """How a worker computes, for as long as it lives."""

    style: str = "tuned"
    recipe: str = ""  # for tuned: one of the manifest's recipes
    device: str = "cpu"
    precision: str = "fp32"
    threads: int = 1
    nodes: int = 1


@dataclass(frozen=True)
class Origin:
    """Where the user's own model is."""

    file: str
    function: str  # nothing for a model that is a file
    folder: str  # in which their code runs
    loss: str = ""  # as a model file names it; nothing where the model computes its own
    class_axis: int = 1
    outputs: Sequence[str] = ()  # of an ONNX file: those that the graph has


@dataclass(frozen=True, kw_only=True)
class Job(Setup):
    """What to compute. The graph has had the rewrites that the manifest and the recipe name."""

    graph: Graph
    optimizer: Optimizer
    batch_size: int  # on this node
    origin: Origin | None = None  # in the OWN_STYLES, whose graph has had no rewrite and only gives names and shapes
    onnx_file: str = ""  # of the graph and its weights, for a framework whose manifest asks for one

    @property
    def shards(self) -> int:
        """Above 1 only in a `sharded` recipe, whose graph is for one of so many equal runs of a batch's examples."""
        return self.batch_size // self.graph.batch_size

    def rows(self, start: int, steps: int = 1) -> slice:
        """The examples of `steps` batches from batch `start`."""
        return slice(start * self.batch_size, (start + steps) * self.batch_size)


class Trainer(Protocol):
    """One model in training. Only `train` is clocked.

    The trainer that is verified is the one that is timed, so nothing here may build or compile it anew.
    """

    def train(self, start: int, steps: int) -> float:
        """Take one step on each of `steps` batches from batch `start`, and return their mean loss.

        A block never runs past the last batch. The call returns when the device has finished the last update.
        """

    def state(self) -> State:
        """The weights and the optimizer's moments, by the graph's names and shapes. The harness counts the steps."""

    def load(self, state: State) -> None:
        """Go on from this state, and seed dropout with `state.steps`. The adapter may keep and change the arrays."""

    def feed(self, examples: Tensors) -> None:
        """Replace the examples by others of the same shapes."""

    def use_dropout(self, on: bool) -> None:
        """While it is off, every dropout keeps all its elements as they are. It starts on."""

    def device(self) -> str:
        """Where the framework says that the weights are: "cpu" or "gpu"."""


Predictor = Callable[[Tensors], Sequence[Array]]
"""From a batch in host memory to the graph's outputs there, in arrays that no later call changes."""


class Adapter(Protocol):
    """The functions of a framework's adapter.py."""

    def prepare(self, setup: Setup) -> dict[str, str]:
        """Set threads, device and precision, once. Return "version", and on a GPU "cuda" and "cudnn"."""

    def trainer(self, job: Job, weights: Tensors, examples: Tensors) -> Trainer:
        """`examples` has whole batches for each of the graph's inputs. The adapter may keep and change all arrays."""

    def predictor(self, job: Job, weights: Tensors) -> Predictor:
        """The graph has outputs, and neither a loss nor dropout."""


class Importer(Protocol):
    """The class of that name in a framework's `importing` package, made from an Origin. It raises BadInput."""

    batch_size: int
    inputs: Tensors  # the batch that came with the model, if any, by the graph's names and types
    targets: Array | None
    loss: str  # where the model names one
    channels_last: bool
    aliases: dict[str, str]  # further names of shared weights, and their first
    notes: list[str]

    def graph(self, batch_size: int) -> Graph:
        """By `building.forward`, or with the model's own loss."""

    def weights(self) -> Tensors:
        """The graph's, and whatever else the user's object needs to load them."""


@dataclass(frozen=True)
class Cluster:
    """The nodes that train together, as one of them sees it."""

    rank: int  # from 0
    addresses: tuple[str, ...]  # IPv4, by rank
    ports: tuple[tuple[int, ...], ...]  # three free ones on each node
    interface: str  # the one that has this node's address

    @property
    def size(self) -> int:
        return len(self.addresses)

    def endpoint(self, rank: int) -> str:
        return f"{self.addresses[rank]}:{self.ports[rank][0]}"


MakeTrainer = Callable[[Job, Tensors, Tensors], Trainer]


class Engine(Protocol):
    """The function of a framework's distributed.py."""

    def join(self, setup: Setup, cluster: Cluster) -> MakeTrainer:
        """Connect to the other nodes, once, after `prepare`. Return what takes the place of `Adapter.trainer`.

        A node's job and examples are its own share of each batch, and so are its loss, its running statistics and its
        dropout masks. Each step applies the mean of the nodes' gradients. All nodes get the same calls together.
        """
