"""An ONNX file as an imported model."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cache as remembered
from pathlib import Path

import numpy as np
import onnx
import xxhash

from samestep.errors import BadInput
from samestep.graph import forms
from samestep.graph import operators as op
from samestep.graph.building import Value, batch_input, constant, forward
from samestep.graph.records import FLOAT, Graph, Shape
from samestep.importers.imported import USUAL_BATCH, Imported, index_limits
from samestep.importers.onnx.inputs import Inputs
from samestep.importers.onnx.nodes import FLOATS
from samestep.importers.onnx.reading import DAMAGED, read_model
from samestep.importers.onnx.translating import opset_of, translated
from samestep.importers.onnx.weights import Stored, stored_in
from samestep.worker.contract import Origin

LARGEST_BATCH = 2**28  # elements of one input
SQUASHINGS = {"softmax": "cross_entropy", "log_softmax": "cross_entropy", "sigmoid": "binary_cross_entropy"}
BEFORE = {f"logits before the {operator}": loss for operator, loss in SQUASHINGS.items()}


def import_onnx(file: Path, sizes: Mapping[str, int], loss: str = "") -> Imported:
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
        return _graph(model.graph, opset, stored, batch, inputs.fixed_batch or size, loss)

    graph = graph_for(size := inputs.fixed_batch or USUAL_BATCH)
    if not graph.inputs:
        raise BadInput("its outputs depend on no input; export it again")
    arrays = stored.trained | stored.statistics
    weights = {name: arrays[name] for name in graph.weights}
    content = xxhash.xxh3_128()
    for array in weights.values():
        content.update(np.ascontiguousarray(array).data)
    return Imported(
        graph_for,
        lambda: dict(weights),
        content.hexdigest(),
        batch_size=size,
        fixed_batch=bool(inputs.fixed_batch),
        loss=loss or _loss(graph),
        channels_last=_channels_last(graph.shape(graph.inputs[0])),
        onnx=Origin(
            str(file), "", str(file.parent), outputs=tuple(each for each in graph.outputs if each not in BEFORE)
        ),
        notes=tuple(_notes(model.graph, graph, inputs.fixed_batch)),
    )


def _graph(
    proto: onnx.GraphProto, opset: int, stored: Stored, batch: Mapping[str, Value], at_once: int, loss: str
) -> Graph:
    """A file of a fixed batch size takes the examples `at_once`, repeating some if there are too few.

    Training is at that size alone. Checking and predicting ask for others.
    """
    size, known, parts = next(iter(batch.values())).shape[0], stored.known(), []
    for start in range(0, size, at_once):
        rows = constant(np.arange(start, start + at_once) % size)
        part = {name: x if size == at_once else op.gather(x, rows, axis=0) for name, x in batch.items()}
        results, updates = translated(proto, opset, known | part)
        parts.append((_outputs(proto, results, next(iter(part.values())).shape, loss), updates))
    outputs = []
    for name in parts[0][0]:
        outputs.append(forms.sliced(op.concat(*(each[name] for each, _ in parts), axis=0), 0, 0, size))
        outputs[-1].name = name
    return forward(outputs, parts[0][1])


def _outputs(proto: onnx.GraphProto, results: Sequence[Value], batch: Shape, loss: str) -> dict[str, Value]:
    """The floats for each example. Before probabilities come their logits, which a cross-entropy takes."""
    outputs = {
        declared.name: each
        for declared, each in zip(proto.output, results, strict=False)
        if (each.kind, each.dtype, each.shape[:1]) == ("result", FLOAT, batch[:1])
    }
    if not outputs:
        found = ", ".join(map(str, results))
        raise BadInput(f"an output should be floats whose first axis counts the examples, but it has {found}")
    first = next(iter(outputs.values()))
    made, axis = first.made_by(*SQUASHINGS, shared=True), _class_axis(first.shape, batch)
    if made and made.settings.get("axis", axis) == axis and loss in ("", SQUASHINGS[made.operator]):
        return {f"logits before the {made.operator}": made.inputs[0]} | outputs
    return outputs


def _channels_last(batch: Shape) -> bool:
    return len(batch) == 4 and batch[3] <= 4 < batch[1]


def _class_axis(output: Shape, batch: Shape) -> int:
    return 1 if len(output) > 3 and not _channels_last(batch) else len(output) - 1


def _loss(graph: Graph) -> str:
    """Where the output's last operator, its name or a score for each token tells that it is of classes."""
    name, shape = graph.outputs[0], graph.shape(graph.outputs[0])
    next_tokens = len(shape) == 3 and shape[2] > 2 and shape[2] in index_limits(graph).values()
    if name in BEFORE or not (next_tokens or "logits" in name.lower()):
        return BEFORE.get(name, "")
    axis = _class_axis(shape, graph.shape(graph.inputs[0]))
    return "cross_entropy" if axis and shape[axis] > 1 else "binary_cross_entropy"


def _notes(proto: onnx.GraphProto, graph: Graph, fixed_batch: int) -> Iterator[str]:
    count = sum(math.prod(graph.shape(name)) for name in graph.parameters)
    yield (
        f"An ONNX file doesn't say what is trained. Here it is {len(graph.parameters):,} stored tensors with {count:,} "
        "numbers: its floats but for single numbers, masks, rotary tables, settings and running statistics."
    )
    if graph.outputs[0] in BEFORE:
        yield f"The loss takes the {graph.outputs[0]}, which are added as a first output."
    if _has_folded_norms(graph):
        yield (
            "Its convolutions have biases and no batch norm. Exporters fold batch norms into them, and the result "
            "trains differently: it is then not the model that it came from, which FILE.py:FUNCTION can give."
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
