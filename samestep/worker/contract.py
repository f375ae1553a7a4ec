"""What the harness gives an adapter, and what it expects back. docs/adding-a-framework.md explains it.

This module runs inside every framework's environment: the standard library and NumPy 1.23 only.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy.typing as npt

Array = npt.NDArray[Any]
Shape = tuple[int, ...]
"""One example's shape, without the batch: (features,), (height, width, channels), (tokens,), (tokens, size)."""

Weights = dict[str, dict[str, Array]]
"""float32 tensors by layer name and role, in the harness's layout:

dense, classifier  kernel (in, out), bias (out,)
conv2d             kernel (height, width, in, out), and bias (out,) unless the layer has none
batch_norm         scale, shift, and the running mean and biased variance, all (channels,)
layer_norm         scale, shift (size,)
embedding          table (vocabulary, size)
positions          table (tokens, size)
lstm               kernel (in, 4 units), recurrent (units, 4 units), bias (4 units,); gates i, f, g, o
attention          kernel (size, 3 size), bias (3 size,): queries, keys, values, each split into heads;
                   output_kernel (size, size), output_bias (size,)
"""

STATISTICS = ("mean", "variance")
"""The roles that follow the batches instead of a gradient."""

ADAM_BETA1, ADAM_BETA2, ADAM_EPSILON = 0.9, 0.999, 1e-8
"""The paper's Adam: epsilon is added after the bias correction."""

PADDING = 0
"""The token that fills a text on the right. Every text has at least one other token."""


@dataclass(frozen=True)
class Layer:
    """A layer with its shapes worked out. Only the fields of its own kind are set."""

    kind: str
    name: str
    input: Shape
    output: Shape
    weights: dict[str, Shape] = field(default_factory=dict)
    window: int = 0  # conv2d, max_pool, avg_pool: the side of the square
    stride: int = 0
    padding: int = 0  # pixels on every side: zeros, which avg_pool counts, or -inf for max_pool
    epsilon: float = 0.0  # batch_norm, layer_norm
    momentum: float = 0.0  # batch_norm: the share of the old value
    sequence: bool = False  # lstm: every token's output, not just the last real token's
    heads: int = 0  # attention
    rate: float = 0.0  # dropout: the share that is dropped
    layers: tuple[Layer, ...] = ()  # residual: layers(x) + shortcut(x)
    shortcut: tuple[Layer, ...] = ()


@dataclass(frozen=True)
class Optimizer:
    kind: str  # "sgd" or "adam"
    learning_rate: float
    momentum: float = 0.0  # sgd: v = momentum * v + gradient; w -= learning_rate * v

    @property
    def stateless(self) -> bool:
        """Whether a row without a gradient stays still, so that a sparse update equals the dense one."""
        return self.kind == "sgd" and self.momentum == 0


@dataclass(frozen=True)
class Job:
    """What to compute and where.

    The classifier's loss is the batch's mean cross-entropy, of a sigmoid where it has one logit and of a
    softmax otherwise.
    """

    layers: tuple[Layer, ...]
    optimizer: Optimizer
    batch_size: int
    padded: bool = False  # whether any text holds PADDING
    style: str = "tuned"
    recipe: str = ""  # for tuned: one of the manifest's recipes
    device: str = "cpu"
    precision: str = "fp32"
    threads: int = 1
    nodes: int = 1  # above 1 for the reference alone, whose batch norm then takes each node's share by itself

    def rows(self, start: int, steps: int = 1) -> slice:
        """The examples of `steps` batches from batch `start`."""
        return slice(start * self.batch_size, (start + steps) * self.batch_size)

    @property
    def binary(self) -> bool:
        return self.layers[-1].output == (1,)


class Trainer(Protocol):
    """One model in training. Building it is set-up; only `train` is clocked."""

    def train(self, start: int, steps: int) -> float:
        """Take one step on each of `steps` batches from batch `start`, and return their mean loss.

        A block never runs past the last batch. The call returns when the device has finished the last update.
        """

    def weights(self) -> Weights:
        """The current weights, in the harness's layout."""

    def device(self) -> str:
        """Where the framework says that the weights are: "cpu" or "gpu"."""


Predictor = Callable[[Array], Array]
"""A batch of inputs to the last layer's output, with dropout off and batch norm on its running statistics."""


class Adapter(Protocol):
    """The functions of a framework's adapter.py."""

    def prepare(self, job: Job) -> dict[str, str]:
        """Set threads, device and precision, once. Return "version", and on a GPU "cuda" and "cudnn"."""

    def trainer(self, job: Job, weights: Weights, inputs: Array, labels: Array) -> Trainer:
        """Build the model for `job.style`.

        `inputs` are whole batches of float32 values or int32 tokens, `labels` int32 classes. The adapter may
        keep and change all three. Where `weights` has a "mask" (batch, *shape) for a dropout layer, that layer
        multiplies by it instead of drawing its own.
        """

    def predictor(self, job: Job, weights: Weights) -> Predictor:
        """Build the model for inference. `job.layers` need not end in a classifier."""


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


MakeTrainer = Callable[[Job, Weights, Array, Array], Trainer]


class Engine(Protocol):
    """The function of a framework's distributed.py."""

    def join(self, job: Job, cluster: Cluster) -> MakeTrainer:
        """Connect to the other nodes, once, after `prepare`. Return what takes the place of `Adapter.trainer`.

        A node's job, examples and masks are its own share of each batch, and so is the loss that it returns.
        Each step applies the mean of the nodes' gradients.
        """


def walk(layers: Iterable[Layer]) -> Iterator[Layer]:
    """Every layer, those inside residual blocks too."""
    for layer in layers:
        yield layer
        yield from walk(layer.layers + layer.shortcut)
