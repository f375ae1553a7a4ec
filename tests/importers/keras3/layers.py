"""Runs in TensorFlow's environment, and prints how far each graph is from Keras, and why others are refused."""

import json
import os
import runpy
import sys
from pathlib import Path
from unittest import mock

import keras
import numpy as np
import tensorflow as tf
from keras import layers as L
from keras import ops

ROOT = Path(__file__).parents[3]
load_package = runpy.run_path(ROOT / "samestep/worker/boot.py")["load_package"]
load_package("samestep", ROOT / "samestep/__init__.py")
load_package("_samestep_adapter", ROOT / "frameworks/tensorflow/adapter.py")

from _samestep_adapter.importing import Importer  # noqa: E402

from samestep.errors import BadInput  # noqa: E402
from samestep.graph import evaluating  # noqa: E402
from samestep.graph.forms.recovering import recovered  # noqa: E402
from samestep.graph.rewriting import without_dropout  # noqa: E402
from samestep.worker.contract import Origin  # noqa: E402

TOKENS = np.array([[3, 1, 4, 2, 0], [0, 0, 2, 4, 1], [1, 0, 3, 0, 0]])  # padded after, before and between
ACTIVATIONS = "relu6 leaky_relu elu selu softplus softsign mish hard_silu hard_sigmoid log_softmax celu log_sigmoid"


def each(*layers):
    return [*layers], lambda own, x, s, n: [layer(x) for layer in own]


def on_tokens(*layers):
    return [*layers], lambda own, x, s, n: [layer(s) for layer in own]


def masked(*layers, **settings):
    """Attention layers attend to their own input."""

    def body(own, x, s, n):
        arguments = 1 if isinstance(own[1], L.RNN | L.Bidirectional) else 2
        return [layer(*[own[0](n)] * arguments, **settings) for layer in own[1:]]

    return [L.Embedding(5, 4, mask_zero=True), *layers], body


def plain(body):
    return [], lambda own, x, s, n: body(x, n)


CASES = {
    "convolutions": lambda: each(
        L.Conv2D(3, 3, 2, "same"),
        L.Conv2D(4, 2, groups=2),
        L.Conv2D(2, 2, dilation_rate=2, padding="same"),
        L.DepthwiseConv2D(3, 2, "same", depth_multiplier=2),
        L.SeparableConv2D(3, 2, dilation_rate=2, padding="same"),
        L.Conv2DTranspose(3, 3, 2, "same"),
        L.Conv2DTranspose(2, 2, 3),
        L.Conv2D(2, 3, data_format="channels_first"),
    ),
    "signals": lambda: on_tokens(
        L.Conv1D(3, 2, padding="causal", dilation_rate=2),
        L.SeparableConv1D(2, 3),
        L.Conv1DTranspose(2, 3, 2),
        L.MaxPooling1D(),
        L.TimeDistributed(L.Dense(2)),
    ),
    "pools": lambda: each(
        L.MaxPooling2D(3, 2, "same"),
        L.AveragePooling2D(3, 2, "same"),
        L.GlobalMaxPooling2D(),
        L.GlobalAveragePooling2D(),
        L.UpSampling2D(),
        L.UpSampling2D(interpolation="bilinear"),
        L.Resizing(4, 7, "nearest"),
        L.ZeroPadding2D(((0, 1), (2, 0))),
        L.Cropping2D(1),
    ),
    "norms": lambda: each(
        L.BatchNormalization(),
        L.BatchNormalization(axis=1, scale=False),
        L.BatchNormalization(axis=2),
        L.BatchNormalization(trainable=False),
        L.LayerNormalization(),
        L.LayerNormalization(axis=(2, 3)),
        L.LayerNormalization(axis=1),
        L.RMSNormalization(),
        L.GroupNormalization(2),
        L.UnitNormalization(),
    ),
    "activations": lambda: each(*map(L.Activation, [*ACTIVATIONS.split(), "gelu", "silu"]), L.PReLU(), L.Softmax(1)),
    "dropout": lambda: each(L.Dropout(0.2), L.SpatialDropout2D(0.1)),
    "recurrent": lambda: on_tokens(
        L.LSTM(3, return_state=True, dropout=0.1),
        L.GRU(3, return_sequences=True, go_backwards=True),
        L.GRU(2, reset_after=False),
        L.Bidirectional(L.LSTM(2, use_bias=False)),
    ),
    "masked recurrent": lambda: masked(
        L.LSTM(3), L.Bidirectional(L.GRU(2, return_sequences=True)), L.GRU(2, return_sequences=True, return_state=True)
    ),
    "unrolled": lambda: masked(L.SimpleRNN(2), L.LSTM(2, return_state=True), L.GRU(2, recurrent_dropout=0.1)),
    "attention": lambda: masked(L.MultiHeadAttention(2, 3), L.GroupQueryAttention(3, 4, 2), use_causal_mask=True),
    "attention with dropout": lambda: masked(L.MultiHeadAttention(2, 3, dropout=0.1), use_causal_mask=True),
    "older attention": lambda: (
        [L.Attention(use_scale=True), L.AdditiveAttention()],
        lambda own, x, s, n: [layer([s, s], mask=[n > 0, n > 0]) for layer in own],
    ),
    "indices": lambda: plain(
        lambda x, n: [
            x[..., None, ::-2][:, 1, 1:],
            ops.take(x, n[0], 1),
            ops.take_along_axis(x[:, :, 0, 0], n, 1),
            ops.one_hot(n, 5),
            ops.split(x, [1, 3], 2),
            ops.roll(ops.tile(x, (1, 2, 1, 1)), 2, 1),
            ops.pad(x, [(0, 0), (1, 2), (0, 0), (0, 0)], "reflect"),
            ops.tril(x),
        ]
    ),
    "arithmetic": lambda: plain(
        lambda x, n: [
            ops.einsum("bijc,bikc->bjk", x, x),
            ops.var(x, 1) ** 1.5,
            ops.logsumexp(x, -1),
            ops.cumsum(ops.clip(x, -0.5, 0.7), 2),
            ops.where(x > 0, ops.stop_gradient(x) * x, ops.abs(x)),
            tf.nn.l2_normalize(x, 1),
        ]
    ),
}


class Case(keras.Model):
    """Its input is a weight too, so that every path has a gradient to compare."""

    def __init__(self, own, body):
        super().__init__()
        self.x, self.own, self.body = self.add_weight(shape=(3, 5, 6, 4), name="x"), own, body

    def call(self, n):
        x = ops.convert_to_tensor(self.x) * 1
        flat = ops.concatenate([ops.ravel(y) for y in keras.tree.flatten(self.body(self.own, x, x[:, :, 0], n))])
        return ops.sum(flat * np.cos(np.arange(flat.shape[0], dtype=np.float32)))


def compared(case):
    model, random = Case(*case()), np.random.default_rng(0)
    with mock.patch("samestep.worker.user_code.call", return_value=(model, (TOKENS,), None)):
        importer = Importer(Origin("", "make", ""))
    for weight in model.trainable_weights:
        weight.assign(random.normal(0, 0.7, weight.shape))
    graph, variables = recovered(importer.graph(3)), importer.users.variables
    step = evaluating.step(without_dropout(graph), importer.weights() | importer.inputs)
    with mock.patch("keras.src.backend.random.dropout", lambda x, *_, **__: x), tf.GradientTape() as tape:
        loss = model(TOKENS, training=True)
    gradients = tape.gradient(loss, {name: each for name, each in variables.items() if each.trainable})
    pairs = [(step.loss, loss), *((step.gradients[name], each) for name, each in gradients.items() if each is not None)]
    pairs += [(step.statistics.get(name), each) for name, each in variables.items() if name in graph.updates]
    pairs = [(own, tf.convert_to_tensor(wanted).numpy()) for own, wanted in pairs]
    return {
        "error": float(np.max([np.abs(own - wanted).max() / (1 + np.abs(wanted).max()) for own, wanted in pairs])),
        "operators": [node.operator for node in graph.nodes],
        "dropout": graph.has_dropout,
    }


def refusals(folder):
    def saved(name, shape, *stack):
        keras.Sequential([keras.Input(shape), *stack]).save(folder / f"{name}.keras")
        return folder / f"{name}.keras", ""

    def touch(x):
        open(os.environ["MARKER"], "w").close()  # noqa: PTH123
        return x

    (folder / "damaged.keras").write_bytes(b"\x89HDF")
    os.environ["MARKER"] = str(marker := folder / "ran")
    sources = {
        "code": saved("code", (3,), L.Lambda(lambda x: x, name="one"), L.Lambda(touch, name="two"), L.Dense(2)),
        "open": saved("open", (None, 3), L.Dense(2)),
        "damaged": (folder / "damaged.keras", ""),
        **{name: (Path(__file__).with_name("small.py"), name) for name in ("odd", "branching")},
    }
    marker.unlink()
    for name, (file, function) in sources.items():
        try:
            Importer(Origin(str(file), function, str(folder))).graph(2)
        except BadInput as error:
            yield name, str(error)


if __name__ == "__main__":
    print(json.dumps([{name: compared(case) for name, case in CASES.items()}, dict(refusals(Path(sys.argv[1])))]))
