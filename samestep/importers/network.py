"""What the rest of samestep knows of a model, wherever it came from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

from samestep.data.dataset import Dataset
from samestep.data.schema import Schema
from samestep.environments.manifest import Framework
from samestep.graph.records import Graph, Tensors
from samestep.importers.training import Training
from samestep.worker.contract import Origin


class Model(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def file(self) -> Path: ...

    @property
    def place(self) -> str:
        """Its file's name, and any function's."""

    @property
    def about(self) -> str: ...

    @property
    def training(self) -> Training: ...

    @property
    def own_data(self) -> str:
        """What it trains on without --data: a choice for `dataset`, or nothing."""

    def dataset(self, choice: str, label: str | None, batch_size: int) -> Dataset:
        """With an array for each of its graph's inputs. Raises Misfit."""

    def network(self, schema: Schema) -> "Network":
        """With the shapes that it takes on such data."""


@dataclass(frozen=True, eq=False)
class Network:
    """A model on its data."""

    graph_for: Callable[[int], Graph]  # with its outputs and its loss, at a batch size
    weights_for: Callable[[int], Tensors]  # from which a training starts, by the seed
    identity: object  # changes with what it computes, and with nothing else: saved baselines match on it
    loss: str  # nothing where the model computes its own
    pretrained: str = ""  # changes with the weights or the code that came with it
    frozen: "Frozen | None" = None
    class_axis: int = 1  # of its output
    aliases: Mapping[str, str] = field(default_factory=dict)  # further names of shared weights, and their first
    notes: tuple[str, ...] = ()  # what its user should know about the import
    original: "Original | None" = None
    onnx: Origin | None = None  # the user's own file, which the runtimes serve as its `original`
    fixed_batch: int = 0  # the one size at which it trains. At any other, its graph repeats examples to fill that


@dataclass(frozen=True)
class Frozen:
    """A network whose body doesn't train."""

    features: str  # the body's output, among the graph's tensors
    head: Network  # whose "inputs" are those features


@dataclass(frozen=True)
class Original:
    """The user's own object, which the styles `original` and `compiled` train."""

    origin: Origin
    framework: Framework  # with the packages, variables and folders that their code needs
    files: tuple[str, ...] = ()  # on which the import depends, packages and missing ones among them

    def within(self, framework: Framework) -> Framework:
        """The same additions to another version or copy of the framework."""
        own = self.framework
        return replace(framework, packages=own.packages, variables=own.variables, mounts=own.mounts)
