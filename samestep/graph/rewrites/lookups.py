"""Less work around embeddings."""

from samestep.graph import operators as op
from samestep.graph.building import Call, Value
from samestep.graph.records import Graph
from samestep.graph.rewriting import rewrite


def sparse_lookups(graph: Graph) -> Graph:
    """Mark the embeddings whose gradient need only be computed, sent or applied for a batch's own rows."""

    def mark(call: Call) -> Value | None:
        if call.operator != "gather" or call.settings["axis"]:
            return None
        table, tokens = call.inputs
        return op.lookup(table, tokens) if (table.kind, table.ndim, table.readers) == ("parameter", 2, 1) else None

    return rewrite(graph, mark)


def distinct_tokens(graph: Graph) -> Graph:
    """After `sparse_lookups`: an LSTM on an embedding projects each distinct token of a batch once."""

    def join(call: Call) -> tuple[Value, ...] | None:
        if call.operator == "lstm" and not any(call.inputs[4:]) and (lookup := call.inputs[0].made_by("lookup")):
            return op.lookup_lstm(*lookup.inputs, *call.inputs[1:4])
        return None

    return rewrite(graph, join)
