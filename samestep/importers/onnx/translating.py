"""The walk through an ONNX graph. What depends on shapes and constants alone is computed on the way."""

import math
from collections import ChainMap, defaultdict
from collections.abc import Iterable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.defs import OpSchema
from onnx.reference import ReferenceEvaluator

from samestep.errors import BadInput
from samestep.graph.building import Value, expect
from samestep.graph.records import INT, Array
from samestep.importers.onnx import images, layers, operators
from samestep.importers.onnx.nodes import Known, Node, as_value

ENTRIES = operators.ENTRIES | images.ENTRIES | layers.ENTRIES
ON_CONSTANTS = {"Constant", "Range", "NonZero", "ReduceProd", "EyeLike", "Compress", "Asin", "Acos", "Atan", "Sinh"}
"""These have no entry, but may stand where nothing depends on the data."""
NEVER_COMPUTED = {"Dropout", "SequenceConstruct", "SplitToSequence"}
LARGEST_CONSTANT, LARGEST_TENSOR = 2**24, 2**33  # elements
CONTROL_FLOW = "control flow that depends on the data is not imported; export one path, with its loops unrolled"
QUANTIZED = "a quantized model can't be trained; give the file that it was made from"
FOREIGN = "this is no standard operator; if a runtime has optimized the file, give the one that it started from"
MALFORMED = "its inputs or attributes are not what ONNX defines"


class Untranslatable(BadInput):
    """One line for each operator and cause."""

    def __init__(self, causes: Mapping[tuple[str, str], Sequence[str]]) -> None:
        lines = [
            f"{operator} ({names[0]}{f' and {len(names) - 1:,} more' if names[1:] else ''}): {cause}"
            for (operator, cause), names in causes.items()
        ]
        super().__init__(
            "\n  ".join(["export the model without these nodes, or give its code as FILE.py:FUNCTION:", *lines])
        )
        self.causes = causes


def translated(
    graph: onnx.GraphProto, opset: int, given: Mapping[str, Known]
) -> tuple[list[Value], dict[Value, Value]]:
    """The outputs, and the next running statistics. `given` has the inputs and the stored tensors."""
    walk = _Walk(opset, dict(given))
    results = walk.through(graph.node, [each.name for each in graph.output])
    return [as_value(part) for each in results for part in (each if isinstance(each, list) else [each])], walk.updates


def opset_of(imports: Iterable[onnx.OperatorSetIdProto]) -> int:
    return next((each.version for each in imports if each.domain in ("", "ai.onnx")), 0)


def schema_of(node: onnx.NodeProto, opset: int) -> OpSchema | None:
    standard = node.domain in ("", "ai.onnx") and onnx.defs.has(node.op_type, opset)
    return onnx.defs.get_schema(node.op_type, opset) if standard else None


@dataclass
class _Walk:
    opset: int
    names: MutableMapping[str, Known | None]  # None behind a node that was refused
    updates: dict[Value, Value] = field(default_factory=dict)

    def through(self, nodes: Sequence[onnx.NodeProto], outputs: Sequence[str]) -> list[Any]:
        """It goes on past a node that it refuses, to name every other."""
        causes = defaultdict[tuple[str, str], list[str]](list)
        nodes, read = _needed(nodes, outputs)
        for node in nodes:
            if all(name in self.names for name in node.output if name) and node.op_type in ("Constant", "Identity"):
                continue  # a weight
            try:
                results = self._results(node, read)
            except BadInput as error:
                results, cause = (), next(iter(error.causes))[1] if isinstance(error, Untranslatable) else str(error)
                causes[".".join(filter(None, [node.domain, node.op_type])), cause].append(node.name or node.output[0])
            self.names.update(dict.fromkeys(node.output) | dict(zip(node.output, results, strict=False)))
        if causes:
            raise Untranslatable(causes)
        expect(all(name in self.names for name in outputs), "no node makes one of its outputs; export it again")
        return [self.names[name] for name in outputs]

    def _results(self, node: onnx.NodeProto, read: set[str]) -> tuple[Known, ...]:
        schema = _supported(node, self.opset)
        for name in filter(None, node.input):
            expect(name in self.names, f"no earlier node makes its input {name!r}")
        given = [self.names[name] if name else None for name in node.input]
        if any(name and each is None for name, each in zip(node.input, given, strict=True)):
            return ()
        try:
            with np.errstate(all="ignore"):
                results = self._computed(node, schema, given) or self._written(node, schema, given)
        except (
            ArithmeticError,
            AttributeError,
            LookupError,
            TypeError,
            ValueError,
            RuntimeError,
            MemoryError,
        ) as error:
            raise BadInput(f"{MALFORMED} ({str(error).partition(chr(10))[0][:200]})") from None
        for place, name in enumerate(node.output):
            expect(place < len(results) or name not in read, f"its output number {place + 1} is not imported")
        for each in results:
            expect(getattr(each, "size", 0) <= LARGEST_TENSOR, f"it makes more than {LARGEST_TENSOR:,} elements")
        if node.op_type == "BatchNormalization":
            pairs: Iterable[Any] = zip(given[3:], results[1:], strict=False)
            self.updates |= {old: new for old, new in pairs if isinstance(old, Value) and old.kind == "buffer"}
        return results

    def _computed(self, node: onnx.NodeProto, schema: OpSchema, given: Sequence[Any]) -> tuple[Array, ...]:
        """By ONNX's own evaluator, since shape arithmetic needs 64 bits and empty tensors. Or nothing."""
        arrays = {name: each for name, each in zip(node.input, given, strict=True) if name}
        if node.op_type in NEVER_COMPUTED or not all(isinstance(each, np.ndarray) for each in arrays.values()):
            return ()
        if node.op_type not in ENTRIES.keys() | ON_CONSTANTS:
            return ()
        small = {name: numpy_helper.from_array(each) for name, each in arrays.items() if each.size <= 64}
        types = {name: _type(each) for name, each in arrays.items()}
        try:
            made = onnx.shape_inference.infer_node_outputs(schema, node, types, small).values()
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
            return ()  # an entry takes mixed types, and explains what else is wrong
        if any(math.prod(size.dim_value for size in each.tensor_type.shape.dim) > LARGEST_CONSTANT for each in made):
            expect(node.op_type in ENTRIES, f"it makes a constant of more than {LARGEST_CONSTANT:,} elements")
            return ()
        graph = helper.make_graph([node], "", [], [helper.make_empty_tensor_value_info(each) for each in node.output])
        return tuple(map(np.asarray, ReferenceEvaluator(graph, {"": self.opset}).run(None, arrays)))

    def _written(self, node: onnx.NodeProto, schema: OpSchema, given: Sequence[Any]) -> tuple[Any, ...]:
        view = Node(node, schema, given)
        if node.op_type == "If":
            expect(not isinstance(given[0], Value), CONTROL_FLOW)
            branch = view("then_branch" if given[0].item() else "else_branch")
            own: dict[str, Any] = {each.name: numpy_helper.to_array(each) for each in branch.initializer}
            walk = _Walk(self.opset, ChainMap(own, self.names), self.updates)
            return tuple(walk.through(branch.node, [each.name for each in branch.output]))
        if (results := ENTRIES.get(node.op_type, lambda n: None)(view)) is None:
            return _composed(node, schema, given, self.opset)
        expect(not view.unread(), f"it is not imported with {' and '.join(view.unread())}")
        return results if isinstance(results, tuple) else (results,)


def _needed(nodes: Sequence[onnx.NodeProto], outputs: Sequence[str]) -> tuple[list[onnx.NodeProto], set[str]]:
    """The nodes on which the outputs depend, and every name that they read."""
    kept, read = [], set(outputs) - {""}
    for node in reversed(nodes):
        if not read.isdisjoint(node.output):
            kept.append(node)
            read.update(_read_by(node))
    return kept[::-1], read


def _read_by(node: onnx.NodeProto) -> set[str]:
    inner = [_read_by(each) for attribute in node.attribute for each in attribute.g.node]
    return set(node.input).union(*inner) - {""}


def _supported(node: onnx.NodeProto, opset: int) -> OpSchema:
    name = node.op_type
    expect(not any(part in name for part in ("Quantize", "quantize", "QLinear", "Integer", "NBits")), QUANTIZED)
    if not (schema := schema_of(node, opset)):
        raise BadInput(FOREIGN)
    expect(name not in ("Loop", "Scan", "SequenceMap"), CONTROL_FLOW)
    composed = schema.has_function or schema.has_context_dependent_function  # type: ignore[attr-defined]
    expect(name in ENTRIES or name in ON_CONSTANTS or name == "If" or composed, "this operator is not imported")
    return schema


def _type(known: Any) -> onnx.TypeProto:
    if known is None:
        return onnx.TypeProto()
    dtype = np.int64 if isinstance(known, Value) and known.dtype == INT else known.dtype
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), known.shape)


def _composed(node: onnx.NodeProto, schema: Any, given: Sequence[Any], opset: int) -> tuple[Any, ...]:
    """By the function with which ONNX defines the operator from others."""
    expect(node.op_type not in ON_CONSTANTS, "it is imported only where it doesn't depend on the data")
    versions = [*schema.function_opset_versions, *schema.context_dependent_function_opset_versions]
    version = max((each for each in versions if each <= opset), default=min(versions))
    if schema.has_function:
        text = schema.get_function_with_opset_version(version)
    else:
        types = [_type(each).SerializeToString() for each in given]
        text = schema.get_context_dependent_function_with_opset_version(version, node.SerializeToString(), types)
    body = onnx.FunctionProto.FromString(text)
    expect(body.node, "this form of it is not imported")
    settings = {name: each.default_value for name, each in schema.attributes.items() if each.default_value.type}
    settings |= {each.name: each for each in node.attribute}
    names = {name: each for name, each in zip(body.input, given, strict=False) if each is not None}
    for inner in body.node:
        inner.input[:] = [name if name in names or name not in body.input else "" for name in inner.input]
        for attribute in [each for each in inner.attribute if each.ref_attr_name]:
            inner.attribute.remove(attribute)
            if attribute.ref_attr_name in settings:
                inner.attribute.append(settings[attribute.ref_attr_name])
                inner.attribute[-1].name = attribute.name
    wanted = [own for own, name in zip(body.output, node.output, strict=False) if name]
    results = iter(_Walk(opset_of(body.opset_import), names).through(body.node, wanted))
    return tuple(next(results) if name else None for name in node.output)
