"""The styles `original` and `compiled`: the user's own model under `fit`, with Keras's losses and optimizers."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any
from unittest.mock import patch

import keras
import numpy as np
import tensorflow as tf
from keras.src import backend

from samestep.errors import Unsupported
from samestep.graph.operators import IGNORED
from samestep.worker.contract import Job, Predictor, State, Tensors

from .importing import own_loss
from .importing.losses import Compiled
from .importing.users_model import UsersModel
from .stock import Fit

DRAWS = 2**10  # of one seed generator in one step, before its masks are those of the next step

_made = lru_cache(1)(UsersModel)  # one object for the trainer and the predictors


def _loaded(job: Job, weights: Tensors) -> UsersModel:
    if job.precision == "bf16":
        raise Unsupported("a Keras model's precision is fixed when it is built; compare `stock` or `tuned` in bf16")
    users = _made(job.origin)
    for name, array in weights.items():
        users.variables[name].assign(array)
    return users


def _inputs(users: UsersModel, batch: dict[str, Any], *leading: int) -> list[tf.Tensor]:
    """The graph lacks an input that changes nothing, but the model still wants it."""
    return [
        tf.cast(batch[name], spec.dtype) if name in batch else tf.zeros((*leading, *spec.shape[1:]), spec.dtype)
        for name, spec in users.specs.items()
    ]


class _Output(keras.Loss):
    """For a model without targets: its output, if that is one number."""

    def __call__(self, targets: Any, output: tf.Tensor, sample_weight: Any = None) -> tf.Tensor:
        return tf.zeros(()) if output.shape.rank else output


class Original(Fit):
    def __init__(self, job: Job, weights: Tensors, examples: Tensors) -> None:
        self.users = users = _loaded(job, weights)
        self.compiled, self.dropping = Compiled(users.compiled_loss), tf.Variable(1.0, trainable=False)
        self.seeds = [each for each in users.model.variables if "seed_generator_state" in each.path]
        variables = {name: users.variables[name] for name in job.graph.weights}
        jit_compile = job.style == "compiled" or "auto"
        super().__init__(job, users.model, variables, examples, loss=self._loss(job), jit_compile=jit_compile)
        if job.style == "compiled" and not users.model.jit_compile:
            raise Unsupported("Keras refuses `jit_compile=True` for this model, since XLA can't compile a layer of it")

    def _loss(self, job: Job) -> Any:
        assert job.origin
        if not job.origin.loss:  # `fit` itself adds what the model gave to `add_loss`
            return _Output()
        if job.origin.loss in ("squared_error", "absolute_error"):
            return f"mean_{job.origin.loss}"
        loss = keras.losses.binary_crossentropy
        if job.origin.loss == "cross_entropy":
            ignored = IGNORED if any(node.settings.get("ignoring") for node in job.graph.nodes) else None
            loss = partial(
                keras.losses.sparse_categorical_crossentropy, ignore_class=ignored, axis=job.origin.class_axis
            )
        return lambda labels, output: loss(labels, output, from_logits=not self.compiled.gives_probabilities(output))

    def feed(self, examples: Tensors) -> None:
        super().feed(examples)
        named, leading = dict(zip(self.job.graph.inputs, self.batches, strict=True)), self.batches[0].shape[:2]
        with tf.device("CPU"):
            labels = tf.zeros(leading[:1]) if self.users.own_loss else named["labels"]
            self.batches = [*_inputs(self.users, named, *leading), labels]

    def arranged(self, batches: Sequence[tf.Tensor]) -> tuple[Any, ...]:
        return self.users.arranged(batches[:-1]), batches[-1]

    def train(self, start: int, steps: int) -> float:
        """The first call traces the step, in which each rate of dropout is multiplied by the switch."""
        with patch.object(backend.random, "dropout", self._dropout):
            return super().train(start, steps)

    def _dropout(self, inputs: Any, rate: float, noise_shape: Any = None, seed: Any = None) -> tf.Tensor:
        """Keras's own, which would branch on a rate that is a tensor."""
        if not rate:
            return inputs
        shape = noise_shape and [tf.shape(inputs)[axis] if own is None else own for axis, own in enumerate(noise_shape)]
        drawn = tf.cast(backend.random.draw_seed(seed), tf.int32)
        return tf.nn.experimental.stateless_dropout(inputs, rate * self.dropping, drawn, noise_shape=shape)

    def use_dropout(self, on: bool) -> None:
        self.dropping.assign(float(on))

    def load(self, state: State) -> None:
        super().load(state)
        for each in self.seeds:
            each.assign(np.array([each.numpy()[0], state.steps * DRAWS % 2**31]))


def original_predictor(job: Job, weights: Tensors) -> Predictor:
    """As `predict` calls it. It shares the trainer's object, and so sets the trainer's weights too."""
    users, shape = _loaded(job, weights), job.graph.shape(job.graph.outputs[0])

    @tf.function(jit_compile=job.style == "compiled")
    def forward(batch: dict[str, tf.Tensor]) -> tf.Tensor:
        assert job.origin
        outputs = users.outputs(_inputs(users, batch, job.graph.batch_size), training=False)
        if not shape:
            return own_loss(users.model, outputs[0])
        return Compiled(users.compiled_loss).logits(outputs[0], job.origin.loss)

    return lambda batch: [forward(batch).numpy().reshape(shape)]
