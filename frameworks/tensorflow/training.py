"""What both styles share: the graph on its variables, and the state of a training."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import keras
import tensorflow as tf

from samestep.graph.source import program
from samestep.worker.contract import Job, State, Tensors

from .fused import Compiled, Fused
from .operators import Operators

STREAM = 2**16  # seeds, for the dropouts of one shard on one node


class Network:
    """The job's graph, with a variable for each of its weights."""

    def __init__(self, job: Job, weights: Tensors) -> None:
        graph = job.graph
        table = Fused if job.recipe in ("shards", "graph") else Compiled if job.recipe == "xla" else Operators
        self.table = partial(table, job.device == "gpu", tf.bfloat16 if job.precision == "bf16" else tf.float32)
        self.program = program(graph, table, self.table().whole)
        self.constants = {name: tf.constant(array) for name, array in self.program.constants.items()}
        self.variables = {name: keras.Variable(weights[name], trainable=name in graph.parameters) for name in weights}
        self.trainable = [self.variables[name] for name in graph.parameters]
        self.dropping = tf.Variable(1.0, trainable=False)
        # Once its rows have been read or updated by themselves, every use of a whole variable copies it.
        lookups = (node for node in graph.nodes if node.operator in ("lookup", "lookup_lstm"))
        self.sparse = {node.inputs[0] for node in lookups if job.optimizer.stateless}

    def __call__(self, batch: Sequence[tf.Tensor], **settings: Any) -> Any:
        """`batch` is in the order of the graph's inputs, and `settings` are the table's."""
        weights = {
            name: each.value if name in self.sparse else tf.convert_to_tensor(each)
            for name, each in self.variables.items()
        }
        return self.program.forward(self.table(**settings), weights | self.constants, *batch)

    def loss(self, batch: Sequence[tf.Tensor], step: tf.Variable, stream: Any = 0, counts: Any = ()) -> tf.Tensor:
        """Also moves the running statistics. The step and the stream decide the masks of dropout."""
        seed = tf.stack([tf.cast(step, tf.int32), stream * STREAM]) if self.program.graph.has_dropout else None
        loss, statistics = self(batch, seed=seed, dropping=self.dropping, counts=counts)
        for name, value in statistics.items():
            self.variables[name].assign(value)
        return tf.cast(loss, tf.float32)

    def use_dropout(self, on: bool) -> None:
        self.dropping.assign(float(on))


class Training:
    """Any Keras variables that go by the names of the graph's weights, and one of optimizers.py on them."""

    def __init__(self, job: Job, variables: Mapping[str, keras.Variable], optimizer: Any) -> None:
        self.job, self.variables, self.optimizer = job, variables, optimizer
        own = {name: optimizer.moments(variables[name]) for name in job.graph.parameters}
        self.moments = [{name: each[number] for name, each in own.items()} for number in range(job.optimizer.moments)]

    def state(self) -> State:
        scale = self.optimizer.moment_scale
        moments = ({name: each.numpy() / scale for name, each in moment.items()} for moment in self.moments)
        return State({name: each.numpy() for name, each in self.variables.items()}, tuple(moments))

    def load(self, state: State) -> None:
        for name, variable in self.variables.items():
            variable.assign(state.weights[name])
        for variables, arrays in zip(self.moments, state.moments, strict=True):
            for name, variable in variables.items():
                variable.assign(arrays[name] * self.optimizer.moment_scale)
        self.optimizer.iterations.assign(state.steps)

    def device(self) -> str:
        return tf.DeviceSpec.from_string(next(iter(self.variables.values())).value.device).device_type.lower()
