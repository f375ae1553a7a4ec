"""An ONNX file as an imported model."""

import math
from collections.abc import Iterator, Mapping
from functools import cache as remembered
from pathlib import Path

import numpy as np
import onnx
import xxhash

from samestep.errors import BadInput
from samestep.graph import forms
from samestep.graph import operators as op
from samestep.graph.building import Value, batch_input, constant, forward
from samestep.graph.records import FLOAT, Graph
from samestep.importers.imported import USUAL_BATCH, Imported
from samestep.importers.onnx.inputs import Inputs
from samestep.importers.onnx.nodes import FLOATS
from samestep.importers.onnx.reading import DAMAGED, read_model
from samestep.importers.onnx.translating import opset_of, translated
from samestep.importers.onnx.weights import Stored, stored_in

LARGEST_BATCH = 2**28  # elements of one input


def import_onnx(file: Path, sizes: Mapping[str, int]) -> Imported:
    """Nothing of it is cached: it takes about as long as reading the file."""
    model = read_model(file)
    opset, inputs = opset_of(model.opset_import), Inputs(model.graph, sizes, file.name)
    try:
        stored = stored_in(model.graph, opset)
    except (LookupError, TypeError, ValueError):  # a tensor whose bytes don't fit its shape or type
        raise BadInput(DAMAGED) from None

    @remembered
    def graph_for(size: int) -> Graph:
        batch = {name: batch_input(name, each.shape, each.dtype) for name, each in inputs.at_batch(size).items()}
        if (largest := max(batch.values(), key=lambda each: each.size)).size > LARGEST_BATCH:
            raise BadInput(f"{largest} has more than {LARGEST_BATCH:,} elements; lower its sizes or the batch size")
        return _graph(model.graph, opset, stored, batch, inputs.fixed_batch or size)

    graph = graph_for(size := inputs.fixed_batch or USUAL_BATCH)
    if not graph.inputs:
        raise BadInput("its outputs depend on no input; export it again")
    arrays = stored.trained | stored.statistics
    weights = {name: arrays[name] for name in graph.weights}
    content = xxhash.xxh3_128()
    for array in weights.values():
        content.update(np.ascontiguousarray(array).data)
    first = graph.shape(graph.inputs[0])
    return Imported(
        graph_for,
        lambda: dict(weights),
        content.hexdigest(),
        batch_size=size,
        fixed_batch=bool(inputs.fixed_batch),
        loss=_loss(graph),
        probabilities=True,
        channels_last=len(first) == 4 and first[3] <= 4 < first[1],
        notes=tuple(_notes(model.graph, graph, inputs.fixed_batch)),
    )


def _graph(proto: onnx.GraphProto, opset: int, stored: Stored, batch: Mapping[str, Value], at_once: int) -> Graph:
    """A file of a fixed batch size takes the examples `at_once`, repeating some if there are too few.

    Training is at that size alone. Checking and predicting ask for others.
    """
    size, known, parts = next(iter(batch.values())).shape[0], stored.known(), []
    for start in range(0, size, at_once):
        rows = constant(np.arange(start, start + at_once) % size)
        part = {name: x if size == at_once else op.gather(x, rows, axis=0) for name, x in batch.items()}
        parts.append(translated(proto, opset, known | part))
    outputs = []
    for declared, pieces in zip(proto.output, zip(*(each for each, _ in parts), strict=True), strict=False):
        if pieces[0].dtype == FLOAT and pieces[0].shape[:1] == (at_once,) and pieces[0].kind == "result":
            outputs.append(forms.sliced(op.concat(*pieces, axis=0), 0, 0, size))
            outputs[-1].name = declared.name
    if not outputs:
        found = ", ".join(map(str, parts[0][0]))
        raise BadInput(f"an output should be floats whose first axis counts the examples, but it has {found}")
    return forward(outputs, parts[0][1])


def _loss(graph: Graph) -> str:
    """Where the output's last operator or its name tells more than its shape."""
    name, shape = graph.outputs[0], graph.shape(graph.outputs[0])
    last = next(node.operator for node in graph.nodes if name in node.outputs)
    if last == "sigmoid":
        return "binary_cross_entropy"
    if last in ("softmax", "log_softmax") or "logits" in name.lower():
        classes = shape[1] if len(shape) > 3 else shape[-1]
        return "cross_entropy" if len(shape) > 1 and classes > 1 else "binary_cross_entropy"
    return ""


def _notes(proto: onnx.GraphProto, graph: Graph, fixed_batch: int) -> Iterator[str]:
    count = sum(math.prod(graph.shape(name)) for name in graph.parameters)
    yield (
        f"An ONNX file doesn't say what is trained. Here it is {len(graph.parameters):,} stored tensors with {count:,} "
        "numbers: all its floats but single numbers, masks, operators' settings and running statistics."
    )
    if _has_folded_norms(graph):
        yield (
            "Its convolutions have biases and no batch norm. Exporters fold batch norms into them, and the result "
            "trains differently and faster: it is then not the model that it came from. Give that one as FILE.py:FUNCTION."
        )
    if "fixed_batch_norm" in graph.operators:
        yield "Its batch norms keep the stored statistics, as the file says, where a training would use each batch's."
    if any(node.op_type == "Dropout" for node in proto.node) and not graph.has_dropout:
        yield "Its dropout is switched off, as the file says."
    if any(each.data_type in FLOATS[1:] for each in proto.initializer):
        yield "Its floats are converted to float32."
    if fixed_batch:
        yield f"The file fixes the batch size at {fixed_batch:,}. To time others, export it with a dynamic batch axis."
    if left_out := [each.name for each in proto.output if each.name not in graph.outputs]:
        yield f"Outputs that are not floats for each example are left out: {', '.join(left_out)}."


def _has_folded_norms(graph: Graph) -> bool:
    biased = any(node.operator == "conv" and node.inputs[2] for node in graph.nodes)
    return biased and graph.operators.isdisjoint({"batch_norm", "fixed_batch_norm"})
