"""Which of a file's stored floats are trained. ONNX doesn't say, so it follows from what reads them."""

import itertools
from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import numpy_helper

from samestep.graph.building import buffer, parameter
from samestep.graph.records import FLOAT, Array, Shape, Tensors
from samestep.importers.onnx.nodes import FLOATS, Known
from samestep.importers.onnx.translating import schema_of

LAYERS = ("Conv", "ConvTranspose", "Gemm", "MatMul", "PRelu", "LSTM", "GRU", "RNN")
SETTINGS = {"scales", "roi", "sizes", "depth", "ratio", "constant_value", "min", "max", "cos_cache", "sin_cache"}
"""ONNX's names for inputs that configure an operator."""
MOST_TABLES = 16  # of one shape that are compared in pairs
MASKING = 1e4  # no weight is as large as this, and what hides a score is


@dataclass(frozen=True)
class Stored:
    trained: Tensors
    statistics: Tensors  # of batch norms
    fixed: Tensors

    def known(self) -> dict[str, Known]:
        """With new leaves, for one graph."""
        return {
            **self.fixed,
            **{name: parameter(name, each.shape) for name, each in self.trained.items()},
            **{name: buffer(name, each.shape) for name, each in self.statistics.items()},
        }


def stored_in(graph: onnx.GraphProto, opset: int) -> Stored:
    """Running statistics that share a tensor with something else get names of their own in `graph`."""
    arrays = _arrays(graph)
    statistics, readings = {}, Counter(name for node in graph.node for name in node.input)
    for node, place in ((node, at) for node in graph.node if node.op_type == "BatchNormalization" for at in (3, 4)):
        if place < len(node.input) and (name := node.input[place]) in arrays:
            node.input[place] = name if readings[name] == 1 else f"{node.output[0]}.{('mean', 'variance')[place - 3]}"
            statistics[node.input[place]] = arrays[name].astype(FLOAT)
    in_layers, unlearnt = _in_layers(graph), _settings(graph, opset) | statistics.keys()
    unlearnt |= _rotations(arrays) | _neutral_norms(graph, arrays)
    trained = {
        name: array.astype(FLOAT, copy=False)
        for name, array in arrays.items()
        if name not in unlearnt and array.ndim and array.size and _are_floats(array)
        if (array.size > 1 or name in in_layers) and np.abs(array).max() < MASKING
    }
    fixed = {name: array for name, array in arrays.items() if name not in trained and name not in statistics}
    return Stored(trained, statistics, fixed)


def _are_floats(array: Array) -> bool:
    return onnx.helper.np_dtype_to_tensor_dtype(array.dtype) in FLOATS


def _arrays(graph: onnx.GraphProto) -> Tensors:
    """Every stored tensor that may be a weight."""
    arrays = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
    in_nodes = not any(map(_are_floats, arrays.values()))  # as Paddle's exporter has its weights
    for node in graph.node:
        if node.op_type == "Identity" and node.input[0] in arrays:
            # PyTorch's exporter stores equal weights once, such as the ones of all new norms.
            arrays[node.output[0]] = arrays[node.input[0]]
        elif node.op_type == "Constant" and in_nodes and node.attribute[0].name == "value":
            arrays[node.output[0]] = numpy_helper.to_array(node.attribute[0].t)
    return arrays


def _in_layers(graph: onnx.GraphProto) -> set[str]:
    """What a layer reads, or is added to a product. Such a tensor is a weight even if it has one element."""
    products, names = {node.output[0] for node in graph.node if node.op_type == "MatMul"}, set[str]()
    for node in graph.node:
        biased = node.op_type == "Add" and not products.isdisjoint(node.input)
        if node.op_type in LAYERS or node.op_type.endswith("Normalization") or biased:
            names.update(node.input)
    return names


def _rotations(arrays: Tensors) -> set[str]:
    """The tables of a rotary embedding: cosines and sines of the same angles."""
    alike = defaultdict[Shape, list[str]](list)
    for name, array in arrays.items():
        if array.ndim > 1 and array.size > 1 and _are_floats(array) and array.flat[0] in (0, 1):  # the angle 0
            alike[array.shape].append(name)
    pairs = (pair for names in alike.values() for pair in itertools.combinations(names[:MOST_TABLES], 2))
    return {
        name
        for a, b in pairs
        if np.ptp(arrays[a]) and np.allclose(np.hypot(arrays[a], arrays[b], dtype=FLOAT), 1, atol=1e-2)
        for name in (a, b)
    }


def _neutral_norms(graph: onnx.GraphProto, arrays: Tensors) -> set[str]:
    """The ones and zeros of an instance norm on reshaped channels, which is how a group norm is exported."""
    reshaped = {node.output[0] for node in graph.node if node.op_type == "Reshape"}
    norms = [node for node in graph.node if node.op_type == "InstanceNormalization" and node.input[0] in reshaped]
    pairs = (pair for node in norms for pair in zip(node.input[1:], (1, 0), strict=False))
    return {name for name, neutral in pairs if name in arrays and (arrays[name] == neutral).all()}


def _settings(graph: onnx.GraphProto, opset: int) -> set[str]:
    """What ends up as a setting, a first state, a whole number or a condition, without meeting the data."""
    varying = {each.name for each in graph.input} - {each.name for each in graph.initializer}
    sources, found = defaultdict[str, set[str]](set), set[str]()
    for node in graph.node:
        if node.op_type in ("Shape", "Size"):
            continue
        behind = {name: {name} | sources[name] for name in node.input if name not in varying}
        if not varying.isdisjoint(node.input):
            varying.update(node.output)
        else:
            sources.update(dict.fromkeys(node.output, set().union(*behind.values())))
        schema = schema_of(node, opset)
        ends = node.op_type in ("Equal", "Less", "Greater", "Range")
        ends |= node.op_type == "Cast" and any(each.name == "to" and each.i not in FLOATS for each in node.attribute)
        for name, formal in zip(node.input, schema.inputs if schema else (), strict=False):
            if ends or formal.name in SETTINGS or formal.name.startswith("initial_"):
                found |= behind.get(name, set())
    return found
