"""Walks the traced operations: constants are computed by TensorFlow, and the rest become nodes by rules.py."""

import inspect
import re
import traceback
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from samestep.graph import forms
from samestep.graph import operators as op
from samestep.graph.building import ShapeError, Value, constant
from samestep.worker import user_code

from .rules import RULES
from .tracing import Trace
from .users_model import graph_type

LIBRARIES = "keras", "tensorflow", "optree"
_UNKNOWN = object()  # what follows from a tensor whose shape depends on the data
_BY_SHAPE = ("Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike")  # these read no element
_REASONS = {
    ".*Random(?!GetKey).*|.*Normal|.*Multinomial": "the only random numbers are those of Keras's dropout",
    "(Stateless)?(If|While|Case)|TensorList.*": "which operators run depends on the data; use keras.ops.where",
}


class Translation:
    """A tensor stands for a Value, or for an array where it depends on no input and no weight."""

    def __init__(self, trace: Trace, inputs: Sequence[Value], leaves: Mapping[int, Value], refused: list[str]) -> None:
        """`leaves` has the weights, by the identities of their variables' handles."""
        self.trace, self.refused = trace, refused
        self.found: dict[str, Any] = {each.name: own for each, own in zip(trace.graph.inputs, inputs, strict=False)}
        self.weights: dict[str, Any] = {}  # as each was before the step
        for outside, inside in trace.graph.captures:
            if outside.dtype != tf.resource:
                self.found[inside.name] = outside.numpy()
            else:
                self.found[inside.name] = self.weights[inside.name] = leaves.get(id(outside), outside)

    def of(self, results: Mapping[str, tf.Tensor]) -> tuple[dict[str, Value], dict[Value, Value]]:
        """Their Values, and the next value of each weight that changes. Raises BadInput."""
        operations = self.trace.graph.get_operations()
        needed = {each.op for each in results.values()} | set(filter(self._assigns, operations))
        for operation in reversed(operations):
            if operation in needed:
                needed.update(each.op for each in self._inputs(operation) if each is not None)
        for number, operation in enumerate(operations):
            if operation in needed and operation.type != "Placeholder":
                try:
                    outputs = self._take(operation)
                except (NotImplementedError, ShapeError) as error:
                    outputs = self._refuse(operation, number, str(error))
                self.found.update(zip((each.name for each in operation.outputs), outputs, strict=True))
        changed = {old: self.found[name] for name, old in self.weights.items() if self.found[name] is not old}
        self.refused += [f"a change to {each.name} in `call`" for each in changed if each.kind == "parameter"]
        user_code.refuse(self.refused)
        updates = {old: new if new.made_by("batch_norm") else op.stop_gradient(new) for old, new in changed.items()}
        return {name: _lifted(self.found[each.name]) for name, each in results.items()}, updates

    def _inputs(self, operation: tf.Operation) -> Sequence[tf.Tensor | None]:
        return self.trace.wholes[operation].inputs if operation in self.trace.wholes else operation.inputs

    def _assigns(self, operation: tf.Operation) -> bool:
        """To a weight. Metrics and seeds are variables too."""
        return operation.type.startswith("Assign") and isinstance(self.weights.get(operation.inputs[0].name), Value)

    def _take(self, operation: tf.Operation) -> Sequence[Any]:
        kind, inputs = (
            operation.type,
            [None if each is None else self.found[each.name] for each in self._inputs(operation)],
        )
        for pattern, reason in _REASONS.items():
            if re.fullmatch(pattern, kind):
                raise NotImplementedError(reason)
        if any(each is _UNKNOWN for each in inputs):
            return [_UNKNOWN] * len(operation.outputs)
        if kind in _BY_SHAPE:
            inputs = [np.zeros(self.found[each.name].shape, bool) for each in operation.inputs]
        if whole := self.trace.wholes.get(operation):
            return _listed(whole.form(*map(_lifted, inputs)))
        if kind == "Const":
            return [np.asarray(tf.get_static_value(operation.outputs[0]))]
        if not any(isinstance(each, Value) for each in inputs):
            return _computed(operation, inputs)
        if kind not in RULES:
            raise NotImplementedError
        if any(each.dtype in (tf.float16, tf.bfloat16) for each in operation.outputs):
            raise NotImplementedError("the model chooses its own precision; build it in float32, and use --precision")
        if any(each.dtype.is_complex or each.dtype == tf.string for each in operation.outputs):
            raise NotImplementedError("a graph has neither text nor complex numbers")
        wanted = inspect.signature(RULES[kind]).parameters
        settings = {name: each for name, each in _attributes(operation).items() if name in wanted}
        outputs = _listed(RULES[kind](*map(_lifted, inputs), **settings))
        if self._assigns(operation):
            self.found[operation.inputs[0].name] = outputs.pop()
        return [forms.cast(each, graph_type(own.dtype)) for each, own in zip(outputs, operation.outputs, strict=True)]

    def _refuse(self, operation: tf.Operation, number: int, reason: str) -> list[Any]:
        """Go on with stand-ins, so that all such operations are named at once."""
        name = whole.name if (whole := self.trace.wholes.get(operation)) else operation.type
        owner = f" in {layer.name} ({type(layer).__name__})" if (layer := self.trace.layer_of(number)) else ""
        frames = [traceback.FrameSummary(each.filename, each.lineno, "") for each in operation.traceback]
        place = user_code.source_line(frames[::-1], LIBRARIES)  # TensorFlow lists the innermost first
        self.refused.append(f"{name}{owner}{place}{': ' * bool(reason)}{reason}")
        return [
            Value(tuple(each.shape), graph_type(each.dtype)) if each.shape.is_fully_defined() else _UNKNOWN
            for each in operation.outputs
        ]


def _attributes(operation: tf.Operation) -> dict[str, Any]:
    attributes = {each.name: operation.get_attr(each.name) for each in operation.op_def.attr}
    return {name: each.decode() if isinstance(each, bytes) else each for name, each in attributes.items()}


def _computed(operation: tf.Operation, arrays: Sequence[Any]) -> list[Any]:
    if not hasattr(tf.raw_ops, operation.type) or any(each.type == "func" for each in operation.op_def.attr):
        raise NotImplementedError
    function, attributes = getattr(tf.raw_ops, operation.type), _attributes(operation)
    tensors = (
        each if tf.is_tensor(each) else tf.constant(np.asarray(each, own.dtype.as_numpy_dtype), own.dtype)
        for each, own in zip(arrays, operation.inputs, strict=True)
    )
    names, arguments = list(inspect.signature(function).parameters), {}
    for name, own in zip(names, operation.op_def.input_arg, strict=False):
        count = attributes.get(own.number_attr) or len(attributes.get(own.type_list_attr, ()))
        arguments[name] = [next(tensors) for _ in range(count)] if count else next(tensors)
    results = function(**{name: attributes[name] for name in names if name in attributes} | arguments)
    return [np.asarray(each) for each in _listed(results)]


def _listed(results: Any) -> list[Any]:
    return list(results) if isinstance(results, list | tuple) else [results]


def _lifted(x: Any) -> Any:
    if x is None or isinstance(x, Value):
        return x
    if tf.is_tensor(x) or np.asarray(x).dtype.kind not in "biuf":
        raise NotImplementedError("it takes text, a table, or a variable that is no float32 weight of the model")
    return constant(x)
