"""Writing a graph: operators are called on Values, and `build` freezes all that the results depend on."""

import functools
import inspect
import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ParamSpec, TypeVar

import numpy as np
import numpy.typing as npt

from samestep.errors import BadInput
from samestep.graph.records import (
    BOOL,
    FLOAT,
    INT,
    Arrangement,
    Array,
    Graph,
    Node,
    Shape,
    Tensor,
    frozen,
    passes_gradient,
)

P = ParamSpec("P")
R = TypeVar("R")

_serials = itertools.count()


class ShapeError(BadInput):
    """An operator can't take what it was given."""


@dataclass(eq=False, repr=False)
class Value:
    """A tensor of a graph that is being written."""

    shape: Shape
    dtype: str
    kind: str = "result"  # or a leaf: "input", "parameter", "buffer" or "constant"
    name: str = ""
    call: "Call | None" = None  # that made a result
    array: Array | None = None  # of a constant
    arrangement: Arrangement | None = None
    readers: int = 1  # in the graph that is being rewritten
    serial: int = field(default_factory=lambda: next(_serials))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def made_by(self, *operators: str, shared: bool = False) -> "Call | None":
        """The call that made this, if it is of one of these operators and, unless `shared`, has no other reader."""
        fits = self.call and self.call.operator in operators and (shared or self.readers == 1)
        return self.call if fits else None

    def __add__(self, other: "Operand") -> "Value":
        return apply("add", self, other)

    def __sub__(self, other: "Operand") -> "Value":
        return apply("sub", self, other)

    def __mul__(self, other: "Operand") -> "Value":
        return apply("mul", self, other)

    def __truediv__(self, other: "Operand") -> "Value":
        return apply("div", self, other)

    def __rsub__(self, other: float) -> "Value":
        return apply("sub", other, self)

    def __rtruediv__(self, other: float) -> "Value":
        return apply("div", other, self)

    def __neg__(self) -> "Value":
        return self * -1

    def __matmul__(self, other: "Value") -> "Value":
        return apply("matmul", self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __repr__(self) -> str:
        return f"<{self.name or self.kind} {self.dtype}{list(self.shape)}>"


Operand = Value | float
"""A number stands for a constant of the type of the call's last Value."""


class Call:
    """A node of a graph that is being written."""

    def __init__(self, operator: str, inputs: Iterable[Any], settings: Mapping[str, Any], like: Iterable[Any]) -> None:
        """`like` has the outputs' shapes and types."""
        self.operator, self.settings = operator, dict(settings)
        self.inputs: tuple[Any, ...] = tuple(inputs)  # Values, and None for an optional one that is absent
        self.outputs = tuple(Value(each.shape, each.dtype, call=self) for each in like)

    def again(self, *inputs: "Value | None", **changes: Any) -> Any:
        """The same operator on other inputs, with some settings changed. Inputs that are left off stay."""
        return apply(self.operator, *inputs, *self.inputs[len(inputs) :], **self.settings | changes)


@dataclass(frozen=True)
class Definition:
    function: Callable[..., Any]
    signature: inspect.Signature
    composite: bool


OPERATORS: dict[str, Definition] = {}


def primitive(shape_rule: Callable[P, Tensor | Value]) -> Callable[P, Value]:
    """Defines an operator by its output's shape. It needs a plain rule, and an entry in every adapter.

    Positional parameters are its inputs, and keyword-only ones its settings. Where the call would change nothing,
    or has a simpler form, the function returns that Value instead.
    """
    return _defined(shape_rule, composite=False)


def composite(body: Callable[P, R]) -> Callable[P, R]:
    """Defines an operator by others. It stays one node, for the adapters that have a kernel for all of it."""
    return _defined(body, composite=True)


def _defined(function: Callable[..., Any], composite: bool) -> Callable[..., Any]:
    OPERATORS[function.__name__] = Definition(function, inspect.signature(function), composite)
    return functools.update_wrapper(functools.partial(apply, function.__name__), function)


def apply(operator: str, *inputs: Any, **settings: Any) -> Any:
    """The Value that an operator gives, or a tuple of them."""
    definition = OPERATORS[operator]
    bound = definition.signature.bind(*inputs, **settings)
    bound.apply_defaults()
    dtype = next((each.dtype for each in reversed(bound.args) if isinstance(each, Value)), BOOL)
    values = [_operand(each, dtype) for each in bound.args]
    settings = frozen(bound.kwargs)
    result = definition.function(*values, **settings)
    if isinstance(result, Value) and not definition.composite:
        return result
    outputs = Call(operator, values, settings, result if isinstance(result, tuple) else [result]).outputs
    return outputs if isinstance(result, tuple) else outputs[0]


def _operand(given: Any, dtype: str) -> Value | None:
    if given is None or isinstance(given, Value):
        return given
    if dtype == BOOL:  # the choices of a `where`
        return constant(given)
    expect(dtype == FLOAT or given == int(given), f"{given} can't stand beside whole numbers; cast those first")
    return constant(float(given) if dtype == FLOAT else int(given))


def expect(condition: object, complaint: str) -> None:
    if not condition:
        raise ShapeError(complaint)


def batch_input(name: str, shape: Sequence[int], dtype: str = FLOAT) -> Value:
    return Value(frozen(shape), dtype, "input", name)


def parameter(name: str, shape: Sequence[int]) -> Value:
    """Call it once for each weight. To share the weight, use the Value twice."""
    return Value(frozen(shape), FLOAT, "parameter", name)


def buffer(name: str, shape: Sequence[int]) -> Value:
    return Value(frozen(shape), FLOAT, "buffer", name)


def constant(content: npt.ArrayLike) -> Value:
    array = np.asarray(content)
    dtype = {"f": FLOAT, "b": BOOL}.get(array.dtype.kind, INT)
    exact = dtype == FLOAT and array.ndim == 0  # a number such as an epsilon keeps its digits for the reference
    return Value(array.shape, dtype, "constant", array=array.astype(np.float64 if exact else dtype, order="C"))


def build(
    outputs: Sequence[Value] = (), loss: Value | None = None, updates: Mapping[Value, Value] | None = None
) -> Graph:
    """`updates` has the next value of each running statistic. A parameter that no gradient reaches becomes a buffer."""
    updates, losses = updates or {}, [loss] if loss else []
    values = _ancestors([*outputs, *losses, *updates, *updates.values()])
    names = _names(values)
    reached = set(_ancestors(losses, differentiable=True))
    kinds = {each: "buffer" if each.kind == "parameter" and each not in reached else each.kind for each in values}
    leaves = {kind: tuple(names[each] for each in values if kinds[each] == kind) for kind in set(kinds.values())}
    return Graph(
        tensors={name: Tensor(value.shape, value.dtype) for value, name in names.items()},
        inputs=leaves.get("input", ()),
        parameters=leaves.get("parameter", ()),
        buffers=leaves.get("buffer", ()),
        constants={names[each]: each.array for each in values if each.array is not None},
        nodes=tuple(
            Node(
                call.operator,
                tuple(names[each] if each else "" for each in call.inputs),
                tuple(names[each] for each in call.outputs),
                call.settings,
            )
            for call in dict.fromkeys(each.call for each in values if each.call)
        ),
        outputs=tuple(names[each] for each in outputs),
        loss=names[loss] if loss else "",
        updates={names[old]: names[new] for old, new in updates.items()},
        arrangements={names[each]: each.arrangement for each in values if each.arrangement},
    )


def forward(outputs: Sequence[Value], updates: Mapping[Value, Value] | None = None) -> Graph:
    """An imported model whose loss is still to come, so that its parameters stay parameters."""
    graph = build(outputs, updates=updates)
    learning = {each.name for each in _ancestors(outputs) if each.kind == "parameter"}
    parameters, buffers = ([name for name in graph.weights if (name in learning) == each] for each in (True, False))
    return replace(graph, parameters=tuple(parameters), buffers=tuple(buffers))


def _ancestors(results: Sequence[Value], differentiable: bool = False) -> list[Value]:
    """With the results themselves and their calls' other outputs, in the order in which they were made."""
    found, calls, waiting = set(results), set(), list(results)
    while waiting:
        call = waiting.pop().call
        if call and call not in calls and (not differentiable or passes_gradient(call.operator)):
            calls.add(call)
            inputs = [each for each in call.inputs if each and (each.dtype == FLOAT or not differentiable)]
            found.update(inputs, call.outputs)
            waiting += inputs
    return sorted(found, key=lambda value: value.serial)


def _names(values: Sequence[Value]) -> dict[Value, str]:
    """Leaves keep theirs. A result keeps its own where that is free, and is otherwise numbered by its operator."""
    names = {each: each.name for each in values if each.kind in ("input", "parameter", "buffer")}
    taken, counts = set(names.values()), Counter[str]()
    expect(len(taken) == len(names), "two inputs or weights have the same name")
    for value in sorted((each for each in values if each not in names), key=lambda each: not each.name):
        name, stem = value.name, value.call.operator if value.call else value.kind
        while not name or name in taken:
            counts[stem] += 1
            name = f"{stem}_{counts[stem]}"
        names[value] = name
        taken.add(name)
    return names
