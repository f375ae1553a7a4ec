"""What both styles share: the program, its arrays on the device, and their state."""

import math
from functools import partial

import mxnet as mx
import numpy as np
from mxnet import gluon, nd

from samestep.errors import Unsupported
from samestep.graph.building import Call
from samestep.graph.source import Program, program
from samestep.worker.contract import Array, Job, State, Tensors

from .operators import Operators, takes_whole
from .optimizers import Update

MOST_AXES = 6


def context(job: Job) -> mx.Context:
    return mx.gpu() if job.device == "gpu" else mx.cpu()


def for_mxnet(array: Array) -> Array:
    """With at least one axis, and with floats for booleans."""
    return np.ascontiguousarray(array, np.int32 if array.dtype.kind == "i" else np.float32)


def on_device(job: Job, tensors: Tensors) -> dict[str, nd.NDArray]:
    arrays = {name: for_mxnet(array) for name, array in tensors.items()}
    return {name: nd.array(array, context(job), array.dtype) for name, array in arrays.items()}


def _stays_whole(job: Job, call: Call) -> bool:
    if call.operator == "lookup":  # MXNet's sparse updates are lazy, which is right for plain SGD alone
        return job.optimizer.stateless
    if call.operator == "batch_norm" and job.graph.updates.get(call.inputs[3].name) != call.outputs[1].name:
        return False  # MXNet would change statistics that are to stay
    return takes_whole(call)


def written(job: Job, table: Operators) -> Program:
    if (axes := max(len(each.shape) for each in job.graph.tensors.values())) > MOST_AXES:
        raise Unsupported(f"the model has a tensor of {axes} axes, and MXNet's operators take {MOST_AXES} at most")
    return program(job.graph, table, partial(_stays_whole, job))


class Training:
    def __init__(self, job: Job, table: Operators, weights: Tensors, rank: int) -> None:
        self.job, self.table, self.rank, self.context = job, table, rank, context(job)
        self.program = written(job, table)
        graph = self.program.graph
        tables = {node.inputs[0] for node in graph.nodes if node.operator == "lookup"}
        self.parameters = [self._parameter(name, sparse=name in tables) for name in graph.parameters]
        self.gradients = [each.grad() for each in self.parameters]
        self.arrays = on_device(job, {name: weights[name] for name in graph.buffers} | self.program.constants)
        self.arrays |= {each.name: each.data() for each in self.parameters}
        self.update = Update(job.optimizer, [each.data() for each in self.parameters], job.nodes)
        self.factors = self._statistics()
        self.computed = [name for name in graph.updates if name not in self.factors]
        self._set_weights(weights)
        self._seed()

    def _parameter(self, name: str, sparse: bool) -> gluon.Parameter:
        shape = self.job.graph.shape(name) or (1,)
        parameter = gluon.Parameter(name, shape=shape, init="zeros", grad_stype="row_sparse" if sparse else "default")
        parameter.initialize(ctx=self.context)
        return parameter

    def _statistics(self) -> dict[str, float]:
        """Those that batch norm updates in place, each with what it is in MXNet for every 1 in the model.

        The running variance follows the biased one on the CPU, and the unbiased one under cuDNN.
        """
        graph, factors = self.program.graph, dict[str, float]()
        for node in graph.nodes:
            if node.operator == "batch_norm":
                x, _, _, mean, variance = node.inputs
                count = math.prod(graph.shape(x)) // graph.shape(mean)[0]
                own = count / max(count - 1, 1) if self.job.device == "gpu" else 1
                factors |= {mean: 1, variance: own / node.settings["variance_factor"]}
        return factors

    def state(self) -> State:
        graph, update = self.job.graph, self.update

        def read(array: nd.NDArray, name: str, factor: float) -> Array:
            return np.divide(host := array.asnumpy(), factor, out=host).reshape(graph.shape(name))

        weights = {name: read(self.arrays[name], name, self.factors.get(name, 1)) for name in graph.weights}
        moments = (
            {name: read(array, name, update.moment_factor) for name, array in zip(graph.parameters, each, strict=True)}
            for each in zip(*update.moments, strict=True)
        )
        return State(weights, tuple(moments))

    def load(self, state: State) -> None:
        self._set_weights(state.weights)
        for parameter, arrays in zip(self.parameters, self.update.moments, strict=True):
            for array, moments in zip(arrays, state.moments, strict=True):
                array[:] = for_mxnet(moments[parameter.name] * self.update.moment_factor)
        self.update.steps = state.steps
        self._seed()

    def _set_weights(self, weights: Tensors) -> None:
        for name in self.program.graph.weights:
            self.arrays[name][:] = for_mxnet(weights[name] * self.factors.get(name, 1))

    def _seed(self) -> None:
        mx.random.seed(self.update.steps * self.job.nodes + self.rank)
        nd.waitall()

    def device(self) -> str:
        return self.parameters[0].data().context.device_type
