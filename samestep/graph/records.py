"""The frozen form of a model: named tensors of static shapes, and nodes in the order in which they run."""

import base64
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]
Shape = tuple[int, ...]
Tensors = dict[str, Array]

FLOAT, INT, BOOL = "float32", "int32", "bool"


@dataclass(frozen=True)
class Tensor:
    shape: Shape
    dtype: str = FLOAT


@dataclass(frozen=True)
class Node:
    operator: str
    inputs: tuple[str, ...]  # "" for an optional one that is absent
    outputs: tuple[str, ...]
    settings: Mapping[str, Any]  # the keyword arguments of the operator's definition, every one of them


@dataclass(frozen=True)
class Arrangement:
    """How a rewrite has reordered a stored tensor: each step reshapes, then transposes."""

    original: Shape
    steps: tuple[tuple[Shape, Shape], ...]

    def apply(self, array: Array) -> Array:
        for shape, axes in self.steps:
            array = array.reshape(-1, *shape[1:]).transpose(axes)  # an input comes as many batches at once
        return array

    def undo(self, array: Array) -> Array:
        for shape, axes in reversed(self.steps):
            array = array.reshape([shape[axis] for axis in axes]).transpose(np.argsort(axes))
        return array.reshape(self.original)


@dataclass(frozen=True, eq=False)
class Graph:
    """For training it has a `loss`, and for predicting `outputs`. As an importer makes it, it has both."""

    tensors: Mapping[str, Tensor]  # the shape and type behind every name below
    inputs: tuple[str, ...]  # a batch, the targets included; their first axis counts the examples
    parameters: tuple[str, ...]  # the weights that follow their gradients
    buffers: tuple[str, ...]  # the other weights: running statistics, and frozen ones
    constants: Mapping[str, Array]
    nodes: tuple[Node, ...]
    outputs: tuple[str, ...] = ()
    loss: str = ""
    updates: Mapping[str, str] = field(default_factory=dict)  # for a running statistic, its value after a step
    arrangements: Mapping[str, Arrangement] = field(default_factory=dict)

    @property
    def weights(self) -> tuple[str, ...]:
        return self.parameters + self.buffers

    @property
    def batch_size(self) -> int:
        return self.shape(self.inputs[0])[0]

    @property
    def results(self) -> tuple[str, ...]:
        """Everything that is read after the last node."""
        return (*self.outputs, *filter(None, [self.loss]), *self.updates.values())

    @cached_property
    def operators(self) -> frozenset[str]:
        return frozenset(node.operator for node in self.nodes)

    @cached_property
    def readers(self) -> Counter[str]:
        return Counter([*(name for node in self.nodes for name in node.inputs), *self.results])

    @cached_property
    def learning(self) -> frozenset[str]:
        """The parameters, and the tensors through which a gradient can reach one."""
        names = set(self.parameters)
        for node in self.nodes:
            if passes_gradient(node.operator) and not names.isdisjoint(node.inputs):
                names.update(name for name in node.outputs if self.tensors[name].dtype == FLOAT)
        return frozenset(names)

    @property
    def has_dropout(self) -> bool:
        return any(node.operator == "dropout" or node.settings.get("dropout") for node in self.nodes)

    def shape(self, name: str) -> Shape:
        return self.tensors[name].shape

    def stored(self, tensors: Tensors) -> Tensors:
        """Those of the model's tensors that are this graph's weights, in its own order of their elements."""
        return {
            name: np.asarray((each.apply(array) if each else array).reshape(self.shape(name)), np.float32, order="C")
            for name in self.weights
            if (array := tensors.get(name)) is not None
            for each in [self.arrangements.get(name)]
        }

    def as_in_model(self, tensors: Tensors) -> Tensors:
        """The reverse of `stored`."""
        return {
            name: own.undo(each) if (own := self.arrangements.get(name)) else each for name, each in tensors.items()
        }

    def part(self, *nodes: Node) -> "Graph":
        """Those nodes alone. Whatever they read from outside is an input, and the last one's outputs are its own."""
        made = {"", *(name for node in nodes for name in node.outputs)}
        inputs = dict.fromkeys(name for node in nodes for name in node.inputs if name not in made)
        return Graph(self.tensors, tuple(inputs), (), (), {}, nodes, nodes[-1].outputs)

    def to_json(self) -> dict[str, Any]:
        return {
            **{name: getattr(self, name) for name in ("inputs", "parameters", "buffers", "outputs", "loss", "updates")},
            "tensors": {name: (each.shape, each.dtype) for name, each in self.tensors.items()},
            "nodes": [(node.operator, node.inputs, node.outputs, node.settings) for node in self.nodes],
            "arrangements": {name: asdict(each) for name, each in self.arrangements.items()},
            "constants": {
                name: (array.dtype.str, base64.b64encode(array.tobytes()).decode())
                for name, array in self.constants.items()
            },
        }

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> "Graph":
        fields = frozen(content)
        tensors = {name: Tensor(*each) for name, each in fields["tensors"].items()}
        records = {
            "tensors": tensors,
            "nodes": tuple(Node(*each) for each in fields["nodes"]),
            "arrangements": {name: Arrangement(**each) for name, each in fields["arrangements"].items()},
            "constants": {
                name: np.frombuffer(base64.b64decode(text), dtype).reshape(tensors[name].shape).copy()
                for name, (dtype, text) in fields["constants"].items()
            },
        }
        return cls(**fields | records)


def passes_gradient(operator: str) -> bool:
    return operator not in ("stop_gradient", "floor")


def frozen(value: Any) -> Any:
    """With tuples for lists and Python's numbers for NumPy's, at any depth: the same before and after JSON."""
    if isinstance(value, Mapping):
        return {key: frozen(each) for key, each in value.items()}
    if isinstance(value, list | tuple | range | np.ndarray):
        return tuple(map(frozen, value))
    return value.item() if isinstance(value, np.generic) else value
