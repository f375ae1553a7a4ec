"""The same `fit` at its best: many steps in each execution, on batches that were cut and placed beforehand."""

import math
from typing import Any

import keras

from samestep.worker.contract import Job, Tensors

from .backends import BACKEND
from .model import Model
from .stock import Stock

# An execution of about this many activations hides the cost of starting it.
ACTIVATIONS = {"cpu": 2**22, "gpu": 2**28}


class Batches(keras.utils.PyDataset):
    def __init__(self, batches: list[Any]) -> None:
        super().__init__()
        self.batches = batches

    def __len__(self) -> int:
        return len(self.batches)

    def __getitem__(self, index: int) -> Any:
        return self.batches[index]


class Tuned(Stock):
    def __init__(self, job: Job, weights: Tensors, examples: Tensors) -> None:
        together = min(steps_per_execution(job), len(examples[job.graph.inputs[0]]) // job.batch_size)
        # TensorFlow's graph loop is slow. Under XLA unrolling doesn't pay, and on a GPU it rules out cuDNN.
        model = Model(job, weights, unroll=job.recipe == "tensorflow" and job.device == "cpu")
        compiled = job.recipe in ("jax", "tensorflow-xla")
        super().__init__(job, model, examples, jit_compile=compiled, steps_per_execution=together)
        if BACKEND == "jax" and together > 1:  # it compiles a whole execution apart from a single step
            initial = self.state()
            self.train(0, together)
            self.load(initial)

    def feed(self, examples: Tensors) -> None:
        """Given whole arrays, `fit` would gather and transfer each batch anew."""
        graph = self.job.graph
        arrays = tuple(examples[name].reshape(-1, *graph.shape(name)) for name in graph.inputs)
        if BACKEND == "tensorflow":
            self.batches = cached_dataset(arrays)
        else:
            self.batches = [(tuple(map(keras.ops.convert_to_tensor, batch)),) for batch in zip(*arrays, strict=True)]

    def block(self, start: int, steps: int) -> dict[str, Any]:
        if BACKEND == "tensorflow":
            return {"x": self.batches.skip(start).take(steps)}
        return {"x": Batches(self.batches[start : start + steps])}


def steps_per_execution(job: Job) -> int:
    if BACKEND == "tensorflow":
        return 256  # its loop runs inside the graph and ends with the data, so a long one costs nothing
    graph = job.graph
    if job.device == "cpu" and "conv" in graph.operators:
        return 1  # XLA's convolutions take twice as long inside a loop
    # JAX copies an execution's batches into one array, which should stay in the cache.
    activations = sum(math.prod(graph.shape(node.inputs[0])) for node in graph.nodes if node.operator != "gather")
    return max(1, min(ACTIVATIONS[job.device] // activations, 32))


def cached_dataset(arrays: Any) -> Any:
    import tensorflow as tf

    options = tf.data.Options()
    options.autotune.enabled = False  # nothing here can be tuned, and the tuner's thread is slow to stop
    batches = tf.data.Dataset.from_tensor_slices((arrays,)).cache().with_options(options)
    for _ in batches:  # once it is full, the cache hands out batches without a copy
        pass
    return batches
