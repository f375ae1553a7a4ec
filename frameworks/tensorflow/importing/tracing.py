"""Traces a model into TensorFlow's operations, and marks those layers that the graph keeps whole."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any
from unittest.mock import patch

import keras
import tensorflow as tf
from keras import layers
from keras.src import backend
from keras.src.ops import nn

from samestep.graph import forms
from samestep.graph import operators as op
from samestep.graph.building import Value


@dataclass(frozen=True)
class Whole:
    name: str
    form: Callable[..., Any]  # from the inputs' Values to the outputs'
    inputs: Sequence[tf.Tensor | None]


class Trace:
    """Each method that stands in for one of Keras's gets that one first, and falls back on it for rare settings."""

    graph: tf.Graph

    def __init__(self) -> None:
        self.wholes: dict[tf.Operation, Whole] = {}
        self.spans: list[tuple[range, keras.Layer]] = []  # the numbers of each call's operations, inner calls first

    def record(self, function: Callable[..., None], specs: Sequence[tf.TensorSpec]) -> None:
        stand_ins = [
            (keras.Layer, "__call__", self._layer),
            (layers.BatchNormalization, "call", self._batch_norm),
            (layers.GroupNormalization, "call", self._group_norm),
            (nn, "_layer_normalization", self._layer_norm),
            (nn, "_rms_normalization", self._rms_norm),
            (backend.random, "dropout", self._dropout),
            (backend.ops.nn, "dot_product_attention", self._attention),
            (layers.MultiHeadAttention, "_compute_attention", self._heads),
            (layers.RNN, "call", self._sequences),
            (layers.LSTM, "inner_loop", self._recurrent),
            (layers.GRU, "inner_loop", self._recurrent),
            (backend.rnn, "rnn", lambda usual, *args, **settings: usual(*args, **settings | {"unroll": True})),
        ]
        with ExitStack() as stack:
            for owner, name, stand_in in stand_ins:
                stack.enter_context(patch.object(owner, name, _before(stand_in, getattr(owner, name))))
            stack.callback(tf.config.run_functions_eagerly, False)
            tf.config.run_functions_eagerly(True)  # so that a tf.function inside is traced in place
            self.graph = tf.function(function, autograph=False).get_concrete_function(*specs).graph

    def layer_of(self, number: int) -> keras.Layer | None:
        return next((layer for span, layer in self.spans if number in span), None)

    def _whole(self, name: str, form: Callable[..., Any], inputs: Sequence[Any], like: Any) -> Any:
        """Tensors with the shapes of `like`, which stand for `form` of the inputs."""
        inputs = [None if each is None else tf.convert_to_tensor(each) for each in inputs]
        outputs = tf.identity_n(tf.nest.flatten(like))
        self.wholes[outputs[0].op] = Whole(name, form, inputs)
        return tf.nest.pack_sequence_as(like, outputs)

    def _layer(self, usual: Any, layer: keras.Layer, /, *args: Any, **kwargs: Any) -> Any:
        graph = tf.compat.v1.get_default_graph()
        before, result = graph.version, usual(layer, *args, **kwargs)
        self.spans.append((range(before, graph.version), layer))
        return result

    def _batch_norm(self, usual: Any, layer: Any, inputs: tf.Tensor, training: Any = None, mask: Any = None) -> Any:
        learning, last = training and layer.trainable, len(inputs.shape) - 1
        if layer.axis % (last + 1) not in (1, last) or layer.renorm or (learning and mask is not None):
            return usual(layer, inputs, training, mask)
        settings = {"epsilon": layer.epsilon, "channels_last": layer.axis % (last + 1) == last}
        statistics = layer.moving_mean, layer.moving_variance
        operands = inputs, layer.gamma, layer.beta, *statistics
        if not learning:
            return self._whole("batch norm", partial(forms.fixed_batch_norm, **settings), operands, inputs)
        form = partial(forms.batch_norm, momentum=layer.momentum, **settings)
        y, *moved = self._whole("batch norm", form, operands, [inputs, *map(tf.convert_to_tensor, statistics)])
        for variable, value in zip(statistics, moved, strict=True):
            variable.assign(value)
        return y

    def _group_norm(self, usual: Any, layer: Any, inputs: tf.Tensor) -> tf.Tensor:
        if layer.axis != -1:
            return usual(layer, inputs)
        form = partial(forms.group_norm, groups=layer.groups, epsilon=layer.epsilon, channels_last=True)
        return self._whole("group norm", form, (inputs, layer.gamma, layer.beta), inputs)

    def _layer_norm(
        self, usual: Any, x: Any, gamma: Any = None, beta: Any = None, axis: Any = -1, epsilon: Any = None, **more: Any
    ) -> tf.Tensor:
        y = usual(x, gamma, beta, axis, epsilon, **more)
        return y if more.get("rms_scaling") else self._norm(forms.layer_norm, (x, gamma, beta), axis, epsilon, y)

    def _rms_norm(self, usual: Any, x: Any, scale: Any = None, axis: Any = -1, epsilon: Any = None) -> tf.Tensor:
        return self._norm(forms.rms_norm, (x, scale), axis, epsilon, usual(x, scale, axis, epsilon))

    def _norm(self, form: Any, operands: Sequence[Any], axis: Any, epsilon: float | None, y: tf.Tensor) -> tf.Tensor:
        axes = sorted(each % len(y.shape) for each in tf.nest.flatten(axis))
        sizes = {math.prod(each.shape) for each in operands[1:] if each is not None}
        if axes != list(range(len(y.shape)))[-len(axes) :] or sizes - {math.prod(y.shape[axes[0] :])}:
            return y
        epsilon = keras.config.epsilon() if epsilon is None else epsilon
        return self._whole("a norm", partial(form, epsilon=epsilon, axes=len(axes)), operands, y)

    def _dropout(self, usual: Any, inputs: Any, rate: float, noise_shape: Any = None, seed: Any = None) -> tf.Tensor:
        def form(x: Value) -> Value:
            shape = tuple(own or x.shape[axis] for axis, own in enumerate(noise_shape or x.shape))
            return op.dropout(x, rate=rate) if shape == x.shape else forms.shared_dropout(x, rate, shape)

        return self._whole("dropout", form, [inputs], inputs)

    def _attention(
        self, usual: Any, query: Any, key: Any, value: Any, bias: Any = None, mask: Any = None, **settings: Any
    ) -> tf.Tensor:
        y, scale = usual(query, key, value, bias, mask, **settings), settings.get("scale")
        if bias is not None or tf.is_tensor(scale):
            return y
        form = partial(_attention, forms.attention, scale=scale, causal=settings.get("is_causal", False))
        return self._whole("attention", form, (query, key, value, mask), y)

    def _heads(self, usual: Any, layer: Any, *args: Any, use_causal_mask: bool = False) -> Any:
        """With dropout Keras writes the attention out, and a query that may see nothing then gives zeros."""
        y, scores = usual(layer, *args, use_causal_mask=use_causal_mask)
        if len(args) != 6 or scores is None or len(y.shape) != 4 or args[5]:
            return y, scores
        query, key, value, mask, training, _ = args
        if mask is not None:
            mask = tf.cast(tf.reshape(mask, (-1, 1, *mask.shape[-2:])) if len(mask.shape) < 4 else mask, tf.bool)
        rate = layer.dropout if training else 0.0
        form = partial(_attention, forms.guarded_attention, causal=use_causal_mask, dropout=rate)
        return self._whole("attention", form, (query, key, value, mask), y), None

    def _sequences(self, usual: Any, layer: Any, sequences: tf.Tensor, *args: Any, **kwargs: Any) -> Any:
        if layer.stateful:
            sequences = self._whole("stateful=True", _refuse_states, [sequences], sequences)
        return usual(layer, sequences, *args, **kwargs)

    def _recurrent(
        self, usual: Any, layer: Any, sequences: tf.Tensor, initial_state: Any, mask: Any, training: bool = False
    ) -> Any:
        cell, states, mask = layer.cell, tf.nest.flatten(initial_state), tf.nest.flatten(mask)[0]
        kind = "lstm" if isinstance(layer, layers.LSTM) else "gru" if cell.reset_after else "gru_reset_first"
        plain = (cell.activation, cell.recurrent_activation) == (keras.activations.tanh, keras.activations.sigmoid)
        by_gate = training and (cell.recurrent_dropout or (cell.dropout and cell.implementation == 1))
        if not plain or by_gate or (kind == "lstm" and layer.return_state and mask is not None):
            return layers.RNN.inner_loop(layer, sequences, states, mask, training)
        if training and cell.dropout:
            sequences = sequences * cell.get_dropout_mask(sequences[:, 0])[:, None]
        operands = sequences, mask, cell.kernel, cell.recurrent_kernel, cell.bias, *states
        like = [tf.zeros((*sequences.shape[:2], cell.units)), states[0], *states]
        outputs, last, *states = self._whole(kind, partial(_recurrent, kind, layer), operands, like)
        return last, outputs, states


def _before(stand_in: Any, usual: Any) -> Any:
    """A plain function, which a class binds as it does a method."""
    return lambda *args, **kwargs: stand_in(usual, *args, **kwargs)


def _refuse_states(sequences: Value) -> Value:
    raise NotImplementedError("batches come in any order, so no state may pass from one to the next")


def _attention(form: Any, queries: Value, keys: Value, values: Value, mask: Value | None, **settings: Any) -> Value:
    """Keras has the tokens before the heads."""
    queries, keys, values = (forms.swap_axes(each, 1, 2) for each in (queries, keys, values))
    return forms.swap_axes(form(queries, keys, values, mask, **settings), 1, 2)


def _recurrent(kind: str, layer: Any, x: Value, mask: Value | None, *operands: Any) -> list[Value]:
    """Every output, the last one, and the last states. Going backwards, Keras leaves the outputs reversed."""
    weights, states = list(operands[:3]), operands[3:]
    if kind != "lstm":
        weights = [each and _reset_gate_first(each) for each in weights]
    weights[2:] = op.unstack(weights[2], 0) if weights[2] and weights[2].ndim == 2 else [weights[2], None]
    if layer.go_backwards:
        x, mask = op.flip(x, axis=1), mask and op.flip(mask, axis=1)
    direction = forms.Direction(*weights, states=states)  # type: ignore[misc]
    if not mask:
        outputs, (finals,) = forms.recurrent(kind, x, [[direction]])
        return [outputs, finals[0], *finals]
    outputs, hidden = forms.skipping(kind, x, mask, direction)
    if layer.zero_output_for_mask:
        outputs = forms.where(forms.unsqueeze(mask, -1), outputs, 0.0)
    return [outputs, forms.select(outputs, 1, -1), *[hidden] * len(states)]  # nothing reads an LSTM's cell


def _reset_gate_first(weight: Value) -> Value:
    update, reset, new = op.split(weight, axis=weight.ndim - 1, sizes=[weight.shape[-1] // 3] * 3)
    return forms.concat([reset, update, new], -1)
