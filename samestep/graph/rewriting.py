"""From graph to graph: the one walk behind every rewrite, and the changes that every case needs."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from samestep.graph import operators as op
from samestep.graph.building import OPERATORS, Call, Value, build, constant
from samestep.graph.records import Graph
from samestep.graph.rules import RULES

Rule = Callable[[Call], Any]
"""Gives what takes the place of a call's outputs, a Value or a tuple of them, or None to keep the call."""


def leaves(graph: Graph) -> dict[str, Value]:
    kinds = {"input": graph.inputs, "parameter": graph.parameters, "buffer": graph.buffers, "constant": graph.constants}
    return {
        name: Value(
            graph.shape(name),
            graph.tensors[name].dtype,
            kind,
            name,
            array=graph.constants.get(name),
            arrangement=graph.arrangements.get(name),
            readers=graph.readers[name],
        )
        for kind, names in kinds.items()
        for name in names
    }


def values_of(graph: Graph) -> dict[str, Value]:
    """Every tensor as a Value, to go on writing from."""
    values = leaves(graph)
    for node in graph.nodes:
        like = [graph.tensors[name] for name in node.outputs]
        made = Call(node.operator, map(values.get, node.inputs), node.settings, like).outputs
        values.update(zip(node.outputs, made, strict=True))
    return values


def rewrite(graph: Graph, rule: Rule = lambda call: None, given: dict[str, Value] | None = None) -> Graph:
    """Offer every node to `rule`, in order, with its inputs already rewritten. What is left unread goes.

    `given` takes the place of some leaves.
    """
    values = leaves(graph) | (given or {})
    for node in graph.nodes:
        inputs, like = [values.get(name) for name in node.inputs], [graph.tensors[name] for name in node.outputs]
        call = Call(node.operator, inputs, node.settings, like)
        for name, value in zip(node.outputs, call.outputs, strict=True):
            value.name, value.readers = name, graph.readers[name]
        result = rule(call) or (call.outputs if OPERATORS[node.operator].composite else call.again())
        for name, value in zip(node.outputs, result if isinstance(result, tuple) else [result], strict=True):
            if value.serial >= call.outputs[0].serial:
                value.name, value.readers = name, graph.readers[name]
            else:  # an earlier value has gained this one's readers
                value.readers += graph.readers[name] - (value in inputs)
            values[name] = value
    updates = {values[old]: values[new] for old, new in graph.updates.items()}
    return build([values[name] for name in graph.outputs], values.get(graph.loss), updates)


def lowered(graph: Graph, keeps: Callable[[Call], bool] = lambda call: False) -> Graph:
    """With the definition of every composite operator written out, but for the calls that it `keeps` whole."""
    written_out = True

    def write_out(call: Call) -> Any:
        nonlocal written_out
        if (definition := OPERATORS[call.operator]).composite and not keeps(call):
            written_out = True
            return definition.function(*call.inputs, **call.settings)
        return None

    while written_out:
        written_out = False
        graph = rewrite(graph, write_out)
    return graph


def folded(graph: Graph) -> Graph:
    """With the primitive operators on constants computed. A broadcast stays, because it takes no memory."""

    def compute(call: Call) -> Value | None:
        arrays = [each.array for each in call.inputs if each]
        if call.operator in RULES.keys() - {"broadcast", "dropout"} and all(each is not None for each in arrays):
            return constant(RULES[call.operator](*(each and each.array for each in call.inputs), **call.settings)[0])
        return None

    return rewrite(graph, compute)


def without_dropout(graph: Graph) -> Graph:
    def drop(call: Call) -> Any:
        if call.operator == "dropout":
            return call.inputs[0]
        return call.again(dropout=0.0) if call.settings.get("dropout") else None

    return rewrite(graph, drop)


def for_training(graph: Graph) -> Graph:
    return rewrite(replace(graph, outputs=()))


def for_predicting(graph: Graph, outputs: Iterable[str] = ()) -> Graph:
    """Without dropout, and with batch norm on its running statistics. It has buffers for weights, and no loss."""

    def fix(call: Call) -> tuple[Value, ...] | None:
        if call.operator != "batch_norm":
            return None
        kept = {name: call.settings[name] for name in ("epsilon", "channels_last")}
        return op.fixed_batch_norm(*call.inputs, **kept), *call.inputs[3:]

    return rewrite(without_dropout(replace(graph, outputs=tuple(outputs) or graph.outputs, loss="", updates={})), fix)
