"""The model and its loss as one static graph, bound once to its memory, on resident data."""

from collections.abc import Sequence

import numpy as np
from mxnet import nd, sym

from samestep.graph.records import Graph
from samestep.worker.contract import Array, Job, Predictor, Tensors

from .fused import DROPPING, Fused
from .tracing import traced
from .training import Training, context, for_mxnet, on_device, written


def _inputs(job: Job, graph: Graph) -> dict[str, nd.NDArray]:
    """Where a bound graph reads its batch."""
    return on_device(job, {name: np.zeros(graph.shape(name), graph.tensors[name].dtype) for name in graph.inputs})


class Tuned(Training):
    def __init__(self, job: Job, weights: Tensors, examples: Tensors, rank: int = 0) -> None:
        super().__init__(job, Fused(), weights, rank)
        self.inputs, self.dropping = _inputs(job, self.program.graph), nd.ones(1, self.context)
        loss, statistics = traced(self.program, self.table)
        results = sym.Group([sym.make_loss(loss), *(sym.stop_gradient(statistics[name]) for name in self.computed)])
        gradients = {each.name: each.grad() for each in self.parameters}
        self.executor = results.bind(
            self.context,
            args=self.arrays | self.inputs | {DROPPING: self.dropping},
            args_grad=gradients,
            grad_req=dict.fromkeys(gradients, "write"),
            aux_states=self.arrays,
        )
        self.operands = [
            (each.data(), each.grad(), moments)
            for each, moments in zip(self.parameters, self.update.moments, strict=True)
        ]
        self.feed(examples)
        self.losses = nd.zeros(len(self.batches), self.context)
        self.places = [self.losses[number : number + 1] for number in range(len(self.batches))]

    def feed(self, examples: Tensors) -> None:
        resident = [
            nd.from_numpy(for_mxnet(examples[name]).reshape(-1, *each.shape)).as_in_context(self.context)
            for name, each in self.inputs.items()
        ]
        self.batches = list(zip(*resident, strict=True))
        nd.waitall()

    def use_dropout(self, on: bool) -> None:
        self.dropping[:] = float(on)

    def train(self, start: int, steps: int) -> float:
        for number in range(start, start + steps):
            self._gradients(self.batches[number]).copyto(self.places[number])
            self._update()
        nd.waitall()
        return float(self.losses[start : start + steps].asnumpy().mean(dtype=np.float64))

    def _gradients(self, batch: Sequence[nd.NDArray]) -> nd.NDArray:
        """Returns the loss, in an array that the next call overwrites."""
        for source, target in zip(batch, self.inputs.values(), strict=True):
            source.copyto(target)
        loss, *statistics = self.executor.forward(is_train=True)
        self.executor.backward()
        for name, new in zip(self.computed, statistics, strict=True):
            new.copyto(self.arrays[name])
        return loss

    def _update(self) -> None:
        self.update.begin(self.gradients)
        for operands in self.operands:
            self.update.apply(*operands)


def predictor(job: Job, weights: Tensors) -> Predictor:
    table = Fused()
    program = written(job, table)
    arrays, inputs = on_device(job, weights | program.constants), _inputs(job, program.graph)
    outputs = sym.Group(traced(program, table))
    executor = outputs.bind(context(job), args=arrays | inputs, grad_req="null", aux_states=arrays)

    def predict(batch: Tensors) -> list[Array]:
        for name, target in inputs.items():
            target[:] = for_mxnet(batch[name])
        return [each.asnumpy() for each in executor.forward()]

    return predict
