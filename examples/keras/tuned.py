"""The same `fit` at its best: many steps in each execution, on batches that were cut and placed beforehand."""

import math

import keras

from samestep.worker.contract import Array, Job, Weights, walk

from .backends import BACKEND
from .layers import Tensor
from .stock import Feed, Fit, compiled

# An execution of about this many activations hides the cost of starting it.
ACTIVATIONS = {"cpu": 2**22, "gpu": 2**28}


class Batches(keras.utils.PyDataset):
    def __init__(self, batches: list[tuple[Tensor, ...]]) -> None:
        super().__init__()
        self.batches = batches

    def __len__(self) -> int:
        return len(self.batches)

    def __getitem__(self, index: int) -> tuple[Tensor, ...]:
        return self.batches[index]


def trainer(job: Job, weights: Weights, inputs: Array, labels: Array) -> Fit:
    batches = len(labels) // job.batch_size
    together = min(steps_per_execution(job), batches)
    model = compiled(job, weights, jit_compile=job.recipe in ("jax", "tensorflow-xla"), steps_per_execution=together)
    for layer in model.layers:
        if isinstance(layer, keras.layers.LSTM):
            # TensorFlow's graph loop is slow. Under XLA unrolling doesn't pay, and on a GPU it rules out cuDNN.
            layer.unroll = job.recipe == "tensorflow" and job.device == "cpu"
    feed = cached_dataset if BACKEND == "tensorflow" else placed_batches
    fit = Fit(job, model, feed(inputs.reshape(batches, -1, *inputs.shape[1:]), labels.reshape(batches, -1)))
    if BACKEND == "jax" and together > 1:
        rehearse(fit, together)
    return fit


def steps_per_execution(job: Job) -> int:
    if BACKEND == "tensorflow":
        return 256  # its loop runs inside the graph and ends with the data, so a long one costs nothing
    if job.device == "cpu" and any(layer.kind == "conv2d" for layer in walk(job.layers)):
        return 1  # XLA's convolutions take twice as long inside a loop
    # JAX copies an execution's batches into one array, which should stay in the cache.
    activations = job.batch_size * sum(math.prod(layer.input) for layer in walk(job.layers))
    return max(1, min(ACTIVATIONS[job.device] // activations, 32))


def placed_batches(inputs: Array, labels: Array) -> Feed:
    """Given whole arrays, `fit` would gather and transfer each batch anew."""
    batches = [tuple(map(keras.ops.convert_to_tensor, batch)) for batch in zip(inputs, labels, strict=True)]
    return lambda start, steps: {"x": Batches(batches[start : start + steps])}


def cached_dataset(inputs: Array, labels: Array) -> Feed:
    import tensorflow as tf

    batches = tf.data.Dataset.from_tensor_slices((inputs, labels)).cache()
    for _ in batches:  # once it is full, the cache hands out batches without a copy
        pass
    options = tf.data.Options()
    options.autotune.enabled = False  # nothing here can be tuned, and the tuner's thread is slow to stop
    return lambda start, steps: {"x": batches.skip(start).take(steps).with_options(options)}


def rehearse(fit: Fit, steps: int) -> None:
    """JAX compiles a whole execution apart from a single step. Compile it now, and undo its training."""
    fit.model.optimizer.build(fit.model.trainable_variables)
    variables = fit.model.variables + fit.model.optimizer.variables
    values = [variable.numpy().copy() for variable in variables]
    fit.train(0, steps)
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)
