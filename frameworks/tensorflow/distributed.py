"""Several nodes: MultiWorkerMirroredStrategy, in a custom loop, because Keras 3's `fit` fails under it."""

import json
import math
import os
from functools import partial

import tensorflow as tf

from samestep.worker.contract import Cluster, Job, MakeTrainer, Setup, Tensors

from .optimizers import Gradients, keras_optimizer
from .tuned import Batch, Tuned


def join(setup: Setup, cluster: Cluster) -> MakeTrainer:
    workers = [cluster.endpoint(rank) for rank in range(cluster.size)]
    os.environ["TF_CONFIG"] = json.dumps(
        {"cluster": {"worker": workers}, "task": {"type": "worker", "index": cluster.rank}}
    )
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    return partial(ParallelStock if setup.style == "stock" else ParallelTuned, strategy, cluster.rank)


class ParallelTuned(Tuned):
    """The strategy only averages the gradients. Under its scope, Keras would clip each node's own before that."""

    def __init__(
        self, strategy: tf.distribute.Strategy, rank: int, job: Job, weights: Tensors, examples: Tensors
    ) -> None:
        super().__init__(job, weights, examples)
        self.strategy, self.rank, self.own_gradients = strategy, rank, super().gradients
        if job.recipe == "xla":  # XLA has no collectives for the CPU, so it compiles only what comes before them
            self.own_gradients = tf.function(self.own_gradients, jit_compile=True, autograph=False)
        self.loop = tf.function(self._loop, autograph=False)

    def gradients(self, batch: Batch) -> tuple[tf.Tensor, Gradients]:
        return self.strategy.run(self._averaged, (batch,))

    @tf.autograph.experimental.do_not_convert
    def _averaged(self, batch: Batch) -> tuple[tf.Tensor, Gradients]:
        """An embedding's gradient travels as rows."""
        graph, (loss, own) = self.job.graph, self.own_gradients(batch)
        gradients = dict(zip(graph.parameters, own, strict=True))
        for table, tokens in (node.inputs[:2] for node in graph.nodes if node.operator == "lookup_lstm"):
            gradients[table] = _filled(gradients[table], self.job.shards * math.prod(graph.shape(tokens)))
        return loss, tf.distribute.get_replica_context().all_reduce("MEAN", list(gradients.values()))


def _filled(gradient: tf.IndexedSlices, tokens: int) -> tf.IndexedSlices:
    """With rows of zeros up to one for each token. A collective fails if its shape changes from step to step."""
    missing = (0, tokens - tf.size(gradient.indices))
    values, rows = tf.pad(gradient.values, (missing, (0, 0))), tf.pad(gradient.indices, (missing,))
    return tf.IndexedSlices(values, rows, gradient.dense_shape)


class ParallelStock(ParallelTuned):
    """As the guide "Custom training loop with Keras and MultiWorkerMirroredStrategy" trains."""

    make_optimizer = staticmethod(keras_optimizer)

    def __init__(
        self, strategy: tf.distribute.Strategy, rank: int, job: Job, weights: Tensors, examples: Tensors
    ) -> None:
        super().__init__(strategy, rank, job, weights, examples)
        self.traced_step = tf.function(self.step, autograph=False)

    def train(self, start: int, steps: int) -> float:
        batches = tf.data.Dataset.from_tensor_slices(tuple(each[start : start + steps] for each in self.batches))
        return float(sum(map(self.traced_step, batches))) / steps
