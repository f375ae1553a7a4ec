"""A graph as an nn.Module."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from samestep.graph.building import Call
from samestep.graph.records import Graph, Shape
from samestep.graph.source import program
from samestep.worker.contract import Job, Tensors

from .operators import Operators
from .training import DEVICES, as_tensor

KERNELS = {"linear": (1,), "lstm": (1, 2), "gru": (1, 2), "lookup_lstm": (2, 3)}  # their places among the inputs


class Model(nn.Module):
    """From a batch to the loss, or to the outputs if the graph has no loss."""

    def __init__(self, job: Job, op: Operators, weights: Tensors) -> None:
        super().__init__()
        self.op, self.program = op, program(job.graph, op, partial(_has_kernel, job))
        device, orders = DEVICES[job.device], _memory_orders(job.graph)
        self.weights: dict[str, Tensor] = {}
        for name, array in weights.items():
            empty = torch.empty_permuted(array.shape, orders.get(name, (*range(array.ndim),)), device=device)
            self.weights[name] = empty.copy_(torch.from_numpy(array))
        self.weights |= {name: nn.Parameter(self.weights[name]) for name in job.graph.parameters}
        # A module's own names can't have dots.
        self.trained = nn.ParameterList(self.weights[name] for name in job.graph.parameters)
        self.tensors = self.weights | {
            name: as_tensor(each).to(device) for name, each in self.program.constants.items()
        }

    def forward(self, *batch: Tensor) -> Any:
        results = self.program.forward(self.op, self.tensors, *batch)
        if not self.program.graph.loss:
            return results
        loss, statistics = results
        for name, moved in statistics.items():
            if moved is not self.weights[name]:
                self.weights[name].copy_(moved.detach())
        return loss

    def use_dropout(self, on: bool) -> None:
        self.op.dropping = on


def _memory_orders(graph: Graph) -> dict[str, Shape]:
    """Kernels lie in memory as those of PyTorch's own layers do, outputs first, so that no call has to copy them."""
    orders: dict[str, Shape] = {}
    for node in graph.nodes:
        orders |= {node.inputs[place]: (1, 0) for place in KERNELS.get(node.operator, ())}
        if "conv" in node.operator and node.settings["channels_last"]:
            orders[node.inputs[1]] = (3, 0, 1, 2)
    return orders


def _has_kernel(job: Job, call: Call) -> bool:
    """Whether PyTorch's own call means the same. The others are written out."""
    x, settings = call.inputs[0], call.settings
    match call.operator:
        case "batch_norm":  # it refuses one value a channel, and overwrites the running statistics
            pairs = zip(call.inputs[3:], call.outputs[1:], strict=True)
            spare = all(old.readers == 1 and (new.readers or old.kind == "constant") for old, new in pairs)
            return spare and x.size > call.inputs[1].size
        case "attention":  # with dropout a CPU has no kernel for it, and `tuned` has faster masks
            return not (settings["dropout"] and (job.style, job.device) == ("tuned", "cpu"))
        case "fixed_batch_norm":
            return all(each.kind in ("buffer", "constant") for each in call.inputs[3:])
        case "conv_transpose":
            return bool(np.less(settings["output_padding"], settings["strides"]).all())
        case "resize" if settings["mode"] == "nearest":
            sides = x.shape[1:3] if settings["channels_last"] else x.shape[2:]
            return all(map(_rounds_right, sides, settings["size"]))
    return True


def _rounds_right(old: int, new: int) -> bool:
    """PyTorch finds the nearest pixel in float32."""
    places = np.arange(new)
    return np.array_equal(np.floor(places.astype(np.float32) * np.float32(old / new)), places * old // new)
