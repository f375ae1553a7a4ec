"""From the user's Keras model to a graph, by way of the TensorFlow operations that `fit` would trace."""

import traceback
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from samestep.errors import BadInput
from samestep.graph import forms
from samestep.graph.building import batch_input, buffer, build, forward, parameter
from samestep.graph.records import Graph, Tensors
from samestep.worker import user_code
from samestep.worker.contract import COUNTED, PENALTY, Origin

from .losses import CLASS_LOSSES, Compiled, as_classes, implied
from .tracing import Trace
from .translating import LIBRARIES, Translation
from .users_model import UsersModel, graph_type


class Importer:
    def __init__(self, origin: Origin) -> None:
        self.users = users = UsersModel(origin)
        self.inputs, self.targets, self.batch_size = users.given, users.targets, users.batch_size
        self.compiled, self.channels_last = (
            Compiled(users.compiled_loss),
            keras.config.image_data_format()[9:] == "last",
        )
        self.loss, self.aliases = "" if users.own_loss else origin.loss or self.compiled.loss, dict[str, str]()
        self.squashed = False

    def weights(self) -> Tensors:
        return {name: np.asarray(each.numpy()) for name, each in self.users.variables.items()}

    @property
    def notes(self) -> list[str]:
        compiled, repeated = self.compiled, [name for name, each in self.users.variables.items() if name != each.path]
        left_out = compiled.left_out if compiled.loss else [compiled.name] * bool(compiled.name)
        notes = {
            "It gives probabilities. The graph ends at their logits, as Keras's loss takes them.": self.squashed,
            f"It was compiled with {', '.join(left_out)}, which the loss here leaves out.": left_out,
            f"Weights of one path are numbered as in `model.weights`: {', '.join(repeated[:4])}.": repeated,
        }
        return [note for note, holds in notes.items() if holds]

    def graph(self, batch_size: int) -> Graph:
        users, (trace, results) = self.users, self._traced(batch_size)
        trainable = set(map(id, users.model.trainable_weights))
        leaves = {
            id(each.value.handle): (parameter if id(each) in trainable else buffer)(name, tuple(each.shape))
            for name, each in users.variables.items()
            if each.dtype == "float32"
        }
        inputs = [
            batch_input(name, (batch_size, *spec.shape[1:]), graph_type(spec.dtype))
            for name, spec in users.specs.items()
        ]
        values, updates = Translation(trace, inputs, leaves, self._obstacles()).of(results)
        if users.own_loss:
            return build([values["output"]], values["loss"], updates)
        output, extras = values.pop("output"), {name: forms.floats(each) * 1 for name, each in values.items()}
        for name, value in extras.items():
            value.name = name
        return forward([output, *extras.values()], updates)

    def _obstacles(self) -> list[str]:
        """What `fit` would do beyond the model's call and a plain step."""
        model, variables = self.users.model, self.users.variables
        own = [
            name for name in ("train_step", "compute_loss") if getattr(type(model), name) != getattr(keras.Model, name)
        ]
        return [
            *(f"{name} in {type(model).__name__}: compute the loss in `call`, and return no targets" for name in own),
            *(f"the constraint on {name}" for name, each in variables.items() if each.constraint and each.trainable),
        ]

    def _traced(self, batch_size: int) -> tuple[Trace, dict[str, tf.Tensor]]:
        trace, results = Trace(), dict[str, tf.Tensor]()
        specs = [tf.TensorSpec((batch_size, *each.shape[1:]), each.dtype) for each in self.users.specs.values()]
        with user_code.explained("its model fails on its inputs: "):
            try:
                trace.record(lambda *batch: results.update(self._results(batch)), specs)
            except tf.errors.OperatorNotAllowedInGraphError as error:
                place = user_code.source_line(traceback.extract_tb(error.__traceback__), LIBRARIES)
                raise BadInput(
                    f"its control flow depends on the data{place}; every step must run the same operators, "
                    "so compute both branches and choose by keras.ops.where"
                ) from None
        return trace, results

    def _results(self, batch: Any) -> dict[str, tf.Tensor]:
        outputs = self.users.outputs(batch, training=True)
        if len(outputs) != 1:
            raise BadInput(
                f"it has {len(outputs)} outputs, and one loss takes one; "
                "return `keras.Model(model.inputs, model.outputs[0])`, or compute the loss in `call`"
            )
        (output,) = outputs
        if self.users.own_loss:
            return {"output": output, "loss": own_loss(self.users.model, output)}
        self.loss = self.loss or implied(output, self.targets)
        self.squashed = self.loss in CLASS_LOSSES.values() and self.compiled.gives_probabilities(output)
        if self.loss == "cross_entropy" and self.targets is not None:
            self.targets = as_classes(self.targets, output)
        penalties = list(map(tf.reduce_sum, self.users.model.losses))
        results = {
            "output": self.compiled.logits(output, self.loss),
            PENALTY: tf.add_n(penalties) if penalties else None,
            COUNTED: getattr(output, "_keras_mask", None),
        }
        return {name: each for name, each in results.items() if each is not None}


def own_loss(model: keras.Model, output: tf.Tensor) -> tf.Tensor:
    """Of a model without targets: its output if that is one number, and whatever it gave to `add_loss`."""
    if not (terms := model.losses if output.shape.rank else [output, *model.losses]):
        raise BadInput("without targets its model must give its loss, as its output or by `add_loss`; return targets")
    return tf.add_n(list(map(tf.reduce_sum, terms)))
