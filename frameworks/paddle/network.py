"""A graph and its weights as a `paddle.nn.Layer`."""

from functools import partial
from typing import Any

import numpy as np
import paddle
from paddle import Tensor, nn

from samestep.graph.building import Call
from samestep.graph.records import Graph
from samestep.graph.source import program
from samestep.worker.contract import Array, Job, Tensors

from .operators import Operators


def widened(array: Array) -> Array:
    """With int64 for whole numbers, which is what Paddle's sums and searches give."""
    return np.asarray(array, np.int64 if array.dtype.kind == "i" else None, order="C")


def fits_kernel(graph: Graph, call: Call) -> bool:
    """False for the forms that Paddle's own call refuses or computes otherwise. Those are written out."""
    x, settings = call.inputs[0], call.settings
    match call.operator:
        case "attention":  # flash attention gives a mask no gradient
            return not (call.inputs[3] and call.inputs[3].name in graph.learning)
        case "batch_norm":  # the kernel passes a single value through as it is
            return x.size > x.shape[1]
        case "conv_transpose":
            return all(np.less(settings["output_padding"], settings["strides"]))
        case "resize" if settings["mode"] == "nearest":  # the kernel rounds old / new, unless that is a power of two
            return all(np.log2(np.divide(settings["size"], x.shape[2:])) % 1 == 0)
        case "resize":  # it takes a single pixel from the corner
            return min(settings["size"]) > 1
    return True


class Network(nn.Layer):
    """It takes a batch in the order of `inputs`, and gives the loss, or for predicting the outputs."""

    def __init__(self, job: Job, weights: Tensors, operators: Operators) -> None:
        super().__init__()
        self.operators, self.bf16 = operators, job.precision == "bf16"
        self.program = program(job.graph, operators, partial(fits_kernel, job.graph))
        graph = self.program.graph
        self.inputs, self.parameter_names = graph.inputs, job.graph.parameters
        # Only parameters are registered, because `DataParallel` copies all that is registered from the first node.
        self.tensors = {name: paddle.to_tensor(widened(each)) for name, each in self.program.constants.items()}
        self.tensors |= {name: paddle.to_tensor(weights[name]) for name in job.graph.buffers}
        lookups = {node.inputs[0] for node in graph.nodes if node.operator == "lookup"}
        self.sparse_tables = lookups if job.optimizer.stateless else set()
        for number, name in enumerate(self.parameter_names):
            if name in self.sparse_tables:  # `DataParallel` expects a sparse gradient from this kind of layer alone
                parameter = self.add_sublayer(str(number), nn.Embedding(*weights[name].shape, sparse=True)).weight
            else:
                parameter = self.add_parameter(str(number), self.create_parameter(weights[name].shape, is_bias=True))
            parameter.set_value(weights[name])
            self.tensors[name] = parameter

    def forward(self, *batch: Tensor) -> Any:
        if self.bf16:
            with paddle.amp.auto_cast(dtype="bfloat16"):
                results = self.program.forward(self.operators, self.tensors, *batch)
        else:
            results = self.program.forward(self.operators, self.tensors, *batch)
        if not self.program.graph.loss:
            return tuple(each.astype("float32") if each.is_floating_point() else each for each in results)
        loss, statistics = results
        self.tensors.update(statistics)
        return loss.astype("float32") if self.bf16 else loss
