"""A graph for predicting and its weights as an ONNX file, in the operators that the runtimes have long had."""

import itertools
from collections.abc import Sequence
from functools import partial, partialmethod
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx
from onnx import helper, numpy_helper

from samestep.errors import Unsupported
from samestep.graph.building import Call
from samestep.graph.operators import Pads
from samestep.graph.records import FLOAT, INT, Graph, Node, Shape, Tensors
from samestep.graph.rewrites.layout import channels_first
from samestep.graph.rewriting import folded, lowered

OPSET = 20
MOST_BYTES = 2**31 - 2**26  # of weights: protobuf's limit, less room for the nodes

SAME = {
    **{name: name.title() for name in ("add", "sub", "mul", "div", "equal", "less", "where", "exp", "log", "sin")},
    **{name: name.title() for name in ("cos", "erf", "tanh", "sigmoid", "softplus", "relu", "floor", "sqrt")},
    **{name: name.title() for name in ("softmax", "concat", "gather")},
    "logical_and": "And",
    "logical_not": "Not",
    "absolute": "Abs",
    "maximum": "Max",
    "matmul": "MatMul",
    "log_softmax": "LogSoftmax",
    "take_along": "GatherElements",
    "stop_gradient": "Identity",
}
"""These take the same inputs and settings there."""


def write_onnx(graph: Graph, weights: Tensors, file: Path) -> None:
    """Its inputs have the graph's names and types, and its outputs the graph's order. Raises Unsupported."""
    weights = graph.stored(weights)
    if (size := sum(each.nbytes for each in weights.values())) > MOST_BYTES:
        raise Unsupported(f"its weights take {size / 1e9:.1f} GB, and one ONNX file holds 2 GB")
    # A composite that is written out may have its channels last, whatever the nodes around it have.
    graph = folded(channels_first(lowered(channels_first(graph), _stays_whole)))
    writer = _Writer(graph)
    for node in graph.nodes:
        writer.write(node)
    inputs, outputs = (
        [helper.make_tensor_value_info(name, _type(graph.tensors[name].dtype), graph.shape(name)) for name in names]
        for names in (graph.inputs, graph.outputs)
    )
    opsets = [helper.make_opsetid("", OPSET)]
    model = helper.make_model_gen_version(
        helper.make_graph(writer.nodes, "model", inputs, outputs), opset_imports=opsets
    )
    constants = {name: array.astype(graph.tensors[name].dtype) for name, array in graph.constants.items()}
    for name, array in (weights | constants | writer.operands).items():
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    onnx.save(model, file, format="protobuf")


def _type(dtype: str) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _stays_whole(call: Call) -> bool:
    x, settings = call.inputs[0], call.settings
    match call.operator:
        case "conv_transpose":
            return all(np.less(settings["output_padding"], settings["strides"]))
        case "resize" if settings["mode"] == "nearest":  # the runtimes find the pixel in float32
            return not any(np.mod(settings["size"], x.shape[2:]))
        case "resize":
            return min(settings["size"]) > 1
    return call.operator in SAME or hasattr(_Writer, call.operator)


class _Writer:
    """A method for each operator that is not the SAME. It takes the inputs' names, and gives those of the outputs."""

    shape: Shape  # of the first output of the node that is being written

    def __init__(self, graph: Graph) -> None:
        self.graph, self.nodes, self.operands = graph, list[onnx.NodeProto](), Tensors()
        self._fresh = (name for count in itertools.count() if (name := f"onnx_{count}") not in graph.tensors)

    def write(self, node: Node) -> None:
        self.shape, first = self.graph.shape(node.outputs[0]), len(self.nodes)
        entry = partial(self._one, SAME[node.operator]) if node.operator in SAME else getattr(self, node.operator)
        made = entry(*node.inputs, **{key: value for key, value in node.settings.items() if key != "channels_last"})
        public = dict(zip([made] if isinstance(made, str) else made, node.outputs, strict=True))
        for each in self.nodes[first:]:
            for names in (each.input, each.output):
                names[:] = [public.get(name, name) for name in names]

    def _several(self, count: int, operator: str, *inputs: str | npt.ArrayLike, **attributes: Any) -> list[str]:
        """An input that is no name is stored: whole numbers as int64, and floats as float32."""
        names, outputs = [], [next(self._fresh) for _ in range(count)]
        for each in inputs:
            names.append(each if isinstance(each, str) else next(self._fresh))
            if not isinstance(each, str):
                self.operands[names[-1]] = array if (array := np.asarray(each)).dtype != float else array.astype(FLOAT)
        self.nodes.append(helper.make_node(operator, names, outputs, **attributes))
        return outputs

    def _one(self, operator: str, *inputs: str | npt.ArrayLike, **attributes: Any) -> str:
        return self._several(1, operator, *inputs, **attributes)[0]

    def cast(self, x: str, dtype: str) -> str:
        return self._one("Cast", x, to=_type(dtype))

    def power(self, x: str, exponent: float) -> str:
        if abs(exponent) == 0.5:
            return self._one("Sqrt", x) if exponent > 0 else self._one("Div", 1.0, self._one("Sqrt", x))
        return self._one("Pow", x, float(exponent))

    def clip(self, x: str, low: float, high: float) -> str:
        return self._one("Clip", x, float(low), float(high))

    def leaky_relu(self, x: str, slope: float) -> str:
        return self._one("LeakyRelu", x, alpha=float(slope))

    def gelu(self, x: str, approximate: bool) -> str:
        return self._one("Gelu", x, approximate="tanh" if approximate else "none")

    def reshape(self, x: str, shape: Shape) -> str:
        return self._one("Reshape", x, np.array(shape, np.int64))

    def transpose(self, x: str, axes: Shape) -> str:
        return self._one("Transpose", x, perm=axes)

    def broadcast(self, x: str, shape: Shape) -> str:
        return self._one("Expand", x, shape)

    def narrow(self, x: str, axis: int, start: int, stop: int, step: int) -> str:
        return self._one("Slice", x, [start], [stop], [axis], [step])

    def flip(self, x: str, axis: int) -> str:
        return self.narrow(x, axis, -1, -self.graph.shape(x)[axis] - 1, -1)

    def split(self, x: str, axis: int, sizes: Shape) -> list[str]:
        return self._several(len(sizes), "Split", x, sizes, axis=axis)

    def pad(self, x: str, pads: Pads, value: float) -> str:
        return self._one("Pad", x, _edges(pads), np.array(value).astype(self.graph.tensors[x].dtype))

    def reduce_sum(self, x: str, axes: Shape, keepdims: bool) -> str:
        return self._one("ReduceSum", x, axes, keepdims=keepdims)

    def reduce_max(self, x: str, axes: Shape, keepdims: bool) -> str:
        return self._one("ReduceMax", x, axes, keepdims=keepdims)

    def reduce_mean(self, x: str, axes: Shape, keepdims: bool) -> str:
        if (len(self.graph.shape(x)), axes) == (4, (2, 3)):  # which stays in a runtime's own layout of images
            return self.reshape(self._one("GlobalAveragePool", x), self.shape)
        return self._one("ReduceMean", x, axes, keepdims=keepdims)

    def argmax(self, x: str, axis: int) -> str:
        return self.cast(self._one("ArgMax", x, axis=axis, keepdims=0), INT)

    def cumsum(self, x: str, axis: int) -> str:
        return self._one("CumSum", x, axis)

    def linear(self, x: str, kernel: str, bias: str) -> str:
        y = self._one("MatMul", x, kernel)
        return self._one("Add", y, bias) if bias else y

    def conv(self, x: str, kernel: str, bias: str, pads: Pads, groups: int, kind: str = "Conv", **more: Shape) -> str:
        return self._one(kind, x, kernel, *filter(None, [bias]), pads=_edges(pads), group=groups, **more)

    conv_transpose = partialmethod(conv, kind="ConvTranspose")

    def max_pool(self, x: str, window: Shape, strides: Shape, pads: Pads) -> str:
        return self._one("MaxPool", x, kernel_shape=window, strides=strides, pads=_edges(pads))

    def avg_pool(self, x: str, window: Shape, strides: Shape, pads: Pads) -> str:
        padded = self.pad(x, [(0, 0), (0, 0), *pads], 0) if any(_edges(pads)) else x
        return self._one("AveragePool", padded, kernel_shape=window, strides=strides)

    def resize(self, x: str, size: Shape, mode: str, align_corners: bool) -> str:
        places = "asymmetric" if mode == "nearest" else "align_corners" if align_corners else "half_pixel"
        return self._one(
            "Resize", x, "", "", self.shape, mode=mode, coordinate_transformation_mode=places, nearest_mode="floor"
        )

    def fixed_batch_norm(self, *inputs: str, epsilon: float) -> str:
        return self._one("BatchNormalization", *inputs, epsilon=float(epsilon))

    def layer_norm(self, *inputs: str, epsilon: float) -> str:
        return self._one("LayerNormalization", *inputs, epsilon=float(epsilon))

    def group_norm(self, x: str, scale: str, shift: str, groups: int, epsilon: float) -> str:
        grouped = self.reshape(x, (self.shape[0], groups, -1))
        y = self._one("InstanceNormalization", grouped, np.ones(groups), np.zeros(groups), epsilon=float(epsilon))
        scale, shift = (self.reshape(each, (-1, 1, 1)) for each in (scale, shift))
        return self._one("Add", self._one("Mul", self.reshape(y, self.shape), scale), shift)

    def lstm(self, x: str, kernel: str, recurrent: str, bias: str, *states: str) -> list[str]:
        biases = bias, np.zeros(self.graph.shape(bias))
        return self._recur("LSTM", (0, 3, 1, 2), x, (kernel, recurrent), biases, states)

    def gru(self, x: str, kernel: str, recurrent: str, bias: str, recurrent_bias: str, hidden: str) -> list[str]:
        biases = bias, recurrent_bias
        return self._recur("GRU", (1, 0, 2), x, (kernel, recurrent), biases, [hidden], linear_before_reset=1)

    def _recur(
        self,
        kind: str,
        gates: Shape,
        x: str,
        kernels: Sequence[str],
        biases: Sequence[Any],
        states: Sequence[str],
        **attributes: int,
    ) -> list[str]:
        """ONNX has the tokens first, an axis for the direction, and its `gates` in another order."""
        batch, tokens, units = self.shape
        rows = np.arange(len(gates) * units).reshape(-1, units)[list(gates)].reshape(1, -1)
        weights = [self._one("Gather", self.transpose(each, (1, 0)), rows) for each in kernels]
        weights.append(self._one("Concat", *(self._one("Gather", each, rows) for each in biases), axis=1))
        starts = [each and self.reshape(each, (1, batch, units)) for each in states]
        inputs = self.transpose(x, (1, 0, 2)), *weights, "", *starts
        y, *last = self._several(1 + len(states), kind, *inputs, hidden_size=units, **attributes)
        y = self.transpose(self.reshape(y, (tokens, batch, units)), (1, 0, 2))
        return [y, *(self.reshape(each, (batch, units)) for each in last)]


def _edges(pads: Pads) -> list[int]:
    """All the axes' beginnings, and then their ends."""
    return [each[side] for side in (0, 1) for each in pads]
