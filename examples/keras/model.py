"""A job's graph as a Keras model."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from samestep.graph.source import program
from samestep.worker.contract import Job, Tensors

from .operators import Operators, Tensor


class Model(keras.Model):
    """It takes a batch in the order of the graph's inputs, and gives the graph's loss, or else its outputs."""

    def __init__(self, job: Job, weights: Tensors, unroll: bool = False) -> None:
        super().__init__()
        graph = job.graph
        self.named = {
            name: keras.Variable(array, trainable=name in graph.parameters, autocast=name not in graph.updates)
            for name, array in weights.items()
        }
        self.seeds, self.dropping = keras.random.SeedGenerator(0), keras.Variable(1.0, trainable=False, autocast=False)
        self.table = Operators(graph, self.seeds, self.dropping, unroll)
        self.program = program(graph, self.table)
        # As with its own layers, Keras must not give XLA a step that may call cuDNN's recurrent kernels.
        self.supports_jit = all(layer.supports_jit for layer in self.table.recurrent.values())
        self.built = True

    def call(self, batch: Sequence[Tensor]) -> Any:
        constants = {name: ops.convert_to_tensor(array) for name, array in self.program.constants.items()}
        weights = {name: variable.value for name, variable in self.named.items()}
        results = self.program.forward(self.table, weights | constants, *batch)
        if not self.program.graph.loss:
            return [ops.cast(each, "float32") for each in results]
        loss, statistics = results
        for name, value in statistics.items():
            self.named[name].assign(value)
        return loss

    def compute_loss(self, x: Any, y: Any, y_pred: Tensor, sample_weight: Any = None) -> Tensor:
        return y_pred
