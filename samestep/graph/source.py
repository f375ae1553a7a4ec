"""A graph as one straight Python function that calls an adapter's table of operators.

Frameworks can trace and compile that as they would their users' code, and nothing is interpreted between two
operators. Users' names appear in it only as quoted strings.
"""

import itertools
import linecache
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from samestep.errors import Unsupported
from samestep.graph.building import Call
from samestep.graph.records import Graph, Tensors
from samestep.graph.rewriting import folded, lowered

TAKE_NUMBERS = ("add", "sub", "mul", "div")
"""These get a constant without axes as a Python number, on either side."""

_files = itertools.count(1)
NEWEST: dict[bool, tuple[Graph, "Program"]] = {}
"""What was last given and written, by whether it has a loss. An export takes its code from here."""


@dataclass(frozen=True)
class Program:
    """`forward(op, w, *inputs)` takes the table, the weights and `constants` by name, and a batch in the order of
    `graph.inputs`. In training it returns the loss and the next running statistics by name, else the outputs."""

    graph: Graph  # as it was written out, with only the table's operators
    source: str
    forward: Callable[..., Any]
    constants: Tensors


def program(graph: Graph, table: object, whole: Callable[[Call], bool] = lambda call: True) -> Program:
    """`table` has an attribute for each operator, which takes the definition's arguments.

    A composite operator is written out where the table lacks it, has None for it, or can't take this call `whole`.
    """
    given, graph = graph, folded(lowered(graph, lambda call: bool(getattr(table, call.operator, None)) and whole(call)))
    if lacking := sorted(name for name in graph.operators if not getattr(table, name, None)):
        raise Unsupported(f"this framework's adapter has no {', '.join(lacking)}")
    source, constants = _write(graph)
    file = f"<graph {next(_files)}>"
    module: dict[str, Any] = {"__name__": "samestep_graph", "inf": math.inf, "nan": math.nan}
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file  # for tracebacks
    exec(compile(source, file, "exec"), module)
    NEWEST[bool(graph.loss)] = given, (written := Program(graph, source, module["forward"], constants))
    return written


def _write(graph: Graph) -> tuple[str, Tensors]:
    """A variable is used again once its tensor has been read for the last time, which frees that tensor."""
    fresh, free, unread = (f"x{number or ''}" for number in itertools.count()), list[str](), Counter(graph.readers)
    variables = {name: next(fresh) for name in graph.inputs}
    lines, constants = [f"def forward({', '.join(['op', 'w', *variables.values()])}):"], {}

    def read(name: str, as_number: bool = False) -> str:
        if name in graph.constants and as_number and not graph.shape(name):
            return repr(graph.constants[name].item())
        if name in graph.constants:
            constants[name] = graph.constants[name].astype(graph.tensors[name].dtype)
        return variables.get(name) or (f"w[{name!r}]" if name else "None")

    for node in graph.nodes:
        arguments = [read(name, node.operator in TAKE_NUMBERS) for name in node.inputs]
        arguments += [f"{key}={value!r}" for key, value in node.settings.items()]
        unread.subtract(node.inputs)
        free += [variables.pop(name) for name in reversed(node.inputs) if name in variables and not unread[name]]
        variables |= {name: free.pop() if free else next(fresh) for name in node.outputs if unread[name]}
        targets = [variables.get(name, "_") for name in node.outputs]
        unpacking = "," if node.operator == "split" and len(targets) == 1 else ""
        lines.append(f"    {', '.join(targets)}{unpacking} = op.{node.operator}({', '.join(arguments)})")
    if graph.loss:
        updates = ", ".join(f"{name!r}: {read(new)}" for name, new in graph.updates.items())
        lines.append(f"    return {read(graph.loss)}, {{{updates}}}")
    else:
        lines.append(f"    return ({', '.join(map(read, graph.outputs))},)")
    return "\n".join(lines) + "\n", constants
