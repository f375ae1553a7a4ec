"""One node of an ONNX file, as an entry of the operator tables sees it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto

from samestep.errors import BadInput
from samestep.graph.building import Value, constant, expect
from samestep.graph.records import BOOL, FLOAT, INT, Array

Known = Value | Array | list[Any]
"""What a name stands for: a tensor of the graph, one that was computed on import, or a sequence of them."""

Entry = Callable[["Node"], Any]
"""Gives a node's output, or a tuple of its first ones. None asks for the composition by which ONNX defines it."""

FLOATS = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16, TensorProto.BFLOAT16)
TYPES: dict[int, str] = {TensorProto.INT32: INT, TensorProto.INT64: INT, TensorProto.BOOL: BOOL}
TYPES |= dict.fromkeys(FLOATS, FLOAT)
HINTS = ("stash_type", "softmax_precision", "saturate", "round_mode", "seed", "kernel_shape", "hidden_size")
"""Attributes that repeat a shape, or that matter only in other precisions or to one runtime's random numbers."""


def graph_type(element: int) -> str:
    if element not in TYPES:
        name = TensorProto.DataType.Name(element).lower() if element in TensorProto.DataType.values() else element
        raise BadInput(f"tensors of type {name} are not imported, only floats, int32, int64 and bool")
    return TYPES[element]


def as_value(known: Known) -> Value:
    if isinstance(known, Value):
        return known
    if isinstance(known, list):
        raise BadInput("it takes a tensor, not a sequence")
    dtype = graph_type(onnx.helper.np_dtype_to_tensor_dtype(known.dtype))
    expect(known.size, "empty tensors are not imported")
    expect(dtype != INT or (known == known.astype(INT)).all(), "whole numbers beyond 32 bits are not imported")
    return constant(known.astype(float if dtype == FLOAT else dtype))


def plain(attribute: onnx.AttributeProto) -> Any:
    value = onnx.helper.get_attribute_value(attribute)
    if attribute.type == attribute.STRINGS:
        return [each.decode() for each in value]
    return value.decode() if isinstance(value, bytes) else value


class Node:
    """It notes what the entry asks for, so that a form which the entry doesn't know is refused and not ignored."""

    def __init__(self, proto: onnx.NodeProto, schema: onnx.defs.OpSchema, given: Sequence[Known | None]) -> None:
        self.version, self.given, self.results = schema.since_version, given, len(proto.output)
        self._places = {each.name: place for place, each in enumerate(schema.inputs)}
        defaults = {name: each.default_value for name, each in schema.attributes.items()}
        self._defaults = {name: plain(each) for name, each in defaults.items() if each.type}
        self._attributes: Mapping[str, Any] = self._defaults | {each.name: plain(each) for each in proto.attribute}
        self._asked: set[int | str] = set(HINTS)

    def known(self, place: int) -> Any:
        self._asked.add(place)
        return self.given[place] if place < len(self.given) else None

    def __getitem__(self, place: int) -> Any:
        """An input as a Value, or None where it is absent."""
        return None if (known := self.known(place)) is None else as_value(known)

    @property
    def x(self) -> Value:
        return self[0]

    @property
    def inputs(self) -> list[Any]:
        return [self[place] for place in range(len(self.given))]

    def __call__(self, name: str, default: Any = None) -> Any:
        """A setting, as numbers or text. Many that were attributes became inputs in later opsets."""
        self._asked.add(name)
        if name not in self._places:
            return self._attributes.get(name, default)
        known = self.known(self._places[name])
        expect(not isinstance(known, Value), f"its `{name}` depends on the data, and the graph needs it fixed")
        return default if known is None else known.tolist()

    def number(self, name: str, default: Any = None) -> Any:
        return np.asarray(self(name, default)).item()

    def axis(self, rank: int = 0) -> int:
        axis, rank = self.number("axis", 0), rank or self.x.ndim
        expect(-rank <= axis < rank, f"there is no axis {axis} among {rank}")
        return axis % rank

    def unread(self) -> list[str]:
        names = {place: name for name, place in self._places.items()}
        inputs = [place for place, each in enumerate(self.given) if each is not None and place not in self._asked]
        return [f"the input `{names.get(place, place)}`" for place in inputs] + [
            f"{name}={value!r}"
            for name, value in self._attributes.items()
            if name not in self._asked and value != self._defaults.get(name)
        ]
