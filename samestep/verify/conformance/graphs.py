"""Small graphs that between them hold every operator, in the forms that model files don't reach."""

import itertools
import math
from collections.abc import Callable
from functools import cache as remembered
from functools import partial
from pathlib import Path

import numpy as np

from samestep import cache
from samestep.graph import operators as op
from samestep.graph.building import Value, batch_input, buffer, build, constant, parameter
from samestep.graph.optimizer import Optimizer
from samestep.graph.records import FLOAT, INT, Graph
from samestep.launch.problem import Problem
from samestep.worker.files import Examples

BATCH_SIZE, BATCHES = 6, 9
CLASSES, TOKENS, WORDS = 3, 7, 11


class Sketch:
    """The inputs of a small graph, and numbered weights for it."""

    def __init__(self, batch: int) -> None:
        self.batch, self.numbers, self.updates = batch, itertools.count(1), dict[Value, Value]()
        self.vectors = batch_input("vectors", (batch, 8))
        self.images = batch_input("images", (batch, 4, 9, 10))
        self.words = batch_input("words", (batch, TOKENS), INT)  # 0 pads them
        self.classes = batch_input("classes", (batch,), INT)
        self.tags = batch_input("tags", (batch, TOKENS), INT)  # a class for each word; padding is ignored
        self.amounts = batch_input("amounts", (batch, 2))

    def weight(self, *shape: int) -> Value:
        return parameter(f"layer.{next(self.numbers)}.weight", shape)

    def linear(self, x: Value, units: int, bias: bool = True) -> Value:
        return op.linear(x, self.weight(x.shape[-1], units), self.weight(units) if bias else None)

    def batch_norm(self, x: Value, channels_last: bool = False) -> Value:
        """As PyTorch has it, with the unbiased variance."""
        channels = x.shape[-1 if channels_last else 1]
        statistics = [buffer(f"layer.{next(self.numbers)}.{role}", [channels]) for role in ("mean", "variance")]
        count, weights = x.size // channels, (self.weight(channels), self.weight(channels), *statistics)
        y, *updated = op.batch_norm(
            x, *weights, epsilon=1e-4, momentum=0.8, variance_factor=count / (count - 1), channels_last=channels_last
        )
        self.updates.update(zip(statistics, updated, strict=True))
        return y

    def head(self, parts: list[Value], units: int) -> Value:
        """One linear layer on all of them."""
        rows = [op.reshape(each, shape=(self.batch, each.size // self.batch)) for each in parts]
        return self.linear(op.concat(*rows, axis=1), units)

    def classifier(self, *parts: Value) -> Graph:
        logits = self.head(list(parts), CLASSES)
        return build([logits], op.cross_entropy(logits, self.classes), self.updates)

    def regressor(self, *parts: Value) -> Graph:
        outputs = self.head(list(parts), 2)
        return build([outputs], op.squared_error(outputs, self.amounts), self.updates)


def elementwise(s: Sketch) -> Graph:
    def x() -> Value:
        return s.linear(s.vectors, 3)

    positive, inside = op.softplus(x()) + 0.5, op.logical_and(op.less(s.vectors, 1), op.less(-1, s.vectors))
    parts = [op.exp(x()), op.log(positive), op.sqrt(positive), op.power(positive, exponent=-1.5), x() / positive]
    parts += [op.sin(x()), op.cos(x()), op.erf(x()), op.tanh(x()), op.sigmoid(x()), op.relu(x()), op.silu(x())]
    parts += [op.gelu(x()), op.gelu(x(), approximate=True), op.leaky_relu(x(), slope=0.2), op.absolute(x())]
    parts += [op.clip(x(), low=-0.5, high=1.0), op.maximum(x(), x()), op.power(x(), exponent=2), 2 / positive, 1 - x()]
    parts += [x() * s.weight(3) - s.weight(1, 3), x() * s.weight(), x() * op.stop_gradient(x()), op.floor(s.vectors)]
    parts += [op.where(op.logical_not(inside), s.linear(s.vectors, 8), 0.5), op.cast(inside, dtype=FLOAT)]
    parts += [op.linear(s.vectors, buffer("frozen.weight", (8, 2))), s.batch_norm(x())]
    outputs = s.head(parts, 2)
    losses = op.squared_error(outputs, s.amounts), op.absolute_error(outputs * 0.5, s.amounts)
    chances = op.sigmoid(s.amounts)
    return build([outputs, positive], losses[0] + losses[1] + op.binary_cross_entropy(outputs, chances), s.updates)


def shapes(s: Sketch) -> Graph:
    x = op.reshape(op.tanh(s.linear(s.vectors, 60)), shape=(s.batch, 3, 4, 5))
    first, second = op.split(x, axis=3, sizes=(2, 3))
    lengths = op.cumsum(op.cast(op.logical_not(op.equal(s.words, 0)), dtype=INT), axis=1)
    chosen = op.broadcast(op.reshape(op.argmax(s.words, axis=1), shape=(s.batch, 1, 1)), shape=(s.batch, 1, 2))
    table = s.weight(WORDS, 2)  # read three times
    embedded = op.gather(table, s.words, axis=0) + op.gather(table, lengths, axis=0)
    return s.classifier(
        op.transpose(first, axes=(0, 3, 1, 2)),
        op.flip(second, axis=2),
        op.pad(op.narrow(x, axis=3, start=1, stop=5, step=2), pads=((0, 0), (1, 0), (0, 0), (0, 2)), value=0.25),
        op.broadcast(op.reduce_sum(x, axes=(1, 3), keepdims=True), shape=(s.batch, 2, 4, 1)),
        op.reduce_mean(x, axes=(1, 2)),
        op.reduce_max(x, axes=[2]),
        op.cumsum(first, axis=1),
        op.softmax(first, axis=1),
        op.log_softmax(second, axis=3),
        op.gather(first, constant([[3, 0], [0, 1]]), axis=2),
        op.take_along(embedded, chosen, axis=1),
        op.transpose(first, axes=(0, 1, 3, 2)) @ second,
        s.weight(2, 4) @ first,
        embedded @ op.transpose(table, axes=(1, 0)),
        op.cast(op.reduce_sum(lengths * 2 - 1, axes=[1], keepdims=True), dtype=FLOAT) / 50,
    )


def images(s: Sketch, last: bool) -> Graph:
    def conv(kind: Callable[..., Value], x: Value, shape: tuple[int, ...], bias: int, **settings: object) -> Value:
        kernel = s.weight(*(shape[axis] for axis in (op.KERNEL_TO_LAST if last else range(4))))
        return kind(x, kernel, s.weight(bias) if bias else None, channels_last=last, **settings)

    x = op.transpose(s.images, axes=op.TO_LAST) if last else s.images
    x = conv(op.conv, x, (6, 2, 3, 2), 6, groups=2, strides=(1, 2), pads=((0, 1), (2, 1)))  # 8 × 6
    x = op.silu(op.group_norm(x, s.weight(6), s.weight(6), groups=3, epsilon=1e-4, channels_last=last))
    depthwise = op.clip(
        s.batch_norm(conv(op.conv, x, (6, 1, 3, 3), 0, groups=6, pads=((1, 1), (1, 1))), last), low=0.0, high=6.0
    )
    small = op.avg_pool(
        x + depthwise, window=(3, 2), strides=(2, 2), pads=((1, 1), (0, 1)), channels_last=last
    )  # 4 × 3
    statistics = buffer("fixed.mean", [6]), buffer("fixed.variance", [6])
    return s.classifier(
        op.max_pool(x, window=(3, 2), strides=(2, 3), pads=((0, 1), (1, 0)), channels_last=last),
        conv(op.conv, x, (12, 1, 2, 3), 12, groups=6, strides=(3, 3)),
        conv(op.conv, x, (2, 6, 3, 2), 0, dilations=(2, 3)),
        conv(op.conv_transpose, small, (6, 2, 2, 2), 2, strides=(2, 2)),
        conv(
            op.conv_transpose,
            small,
            (6, 1, 3, 2),
            0,
            strides=(2, 1),
            pads=((1, 1), (0, 1)),
            output_padding=(1, 0),
            groups=2,
        ),
        op.resize(small, size=(8, 5), mode="nearest", channels_last=last),
        op.resize(small, size=(8, 6), mode="linear", channels_last=last),
        op.resize(x, size=(3, 4), mode="linear", align_corners=True, channels_last=last),
        op.fixed_batch_norm(small, s.weight(6), s.weight(6), *statistics, epsilon=1e-2, channels_last=last),
    )


def attention(s: Sketch) -> Graph:
    def heads(x: Value, count: int) -> Value:
        return op.move_axis(op.reshape(s.linear(x, 4 * count, bias=False), shape=(*x.shape[:2], count, 4)), 2, 1)

    x = op.rms_norm(op.gather(s.weight(WORDS, 8), s.words, axis=0), s.weight(8), epsilon=1e-4)
    real, few = op.logical_not(op.equal(s.words, 0)), op.narrow(x, axis=1, start=0, stop=3)
    mixed = [
        op.attention(heads(x, 4), heads(x, 2), heads(x, 2), scale=0.5, causal=True),
        op.attention(
            heads(x, 2),
            heads(x, 2),
            heads(x, 2),
            op.reshape(real, shape=(s.batch, 1, 1, TOKENS)),
            scale=0.3,
            dropout=0.3,
        ),
        op.attention(heads(x, 2), heads(few, 2), heads(few, 2), s.weight(1, 2, TOKENS, 3), scale=1.0),
    ]
    x = op.reshape(op.move_axis(op.concat(*mixed, axis=1), 1, 2), shape=(s.batch, TOKENS, 32))
    logits = s.linear(op.layer_norm(x, s.weight(32), s.weight(32), epsilon=1e-3), CLASSES)
    return build([logits], op.cross_entropy_along(logits, s.tags, 2, ignoring=True))


def recurrence(s: Sketch) -> Graph:
    def weights(size: int, gates: int) -> tuple[Value, Value, Value]:
        return s.weight(size, 5 * gates), s.weight(5, 5 * gates), s.weight(5 * gates)

    x = op.gather(s.weight(WORDS, 4), s.words, axis=0)
    forward, hidden = op.gru(x, *weights(4, 3), s.weight(15))
    backward, _ = op.gru(op.flip(x, axis=1), *weights(4, 3), s.weight(15), op.tanh(s.linear(s.vectors, 5)))
    kernel, recurrent, bias = weights(10, 4)
    both = op.concat(forward, op.flip(backward, axis=1), axis=2)
    return s.classifier(*op.lstm(both, kernel, recurrent, bias + s.weight(20), hidden, s.linear(s.vectors, 5)))


GRAPHS: dict[str, tuple[Callable[[Sketch], Graph], Optimizer]] = {
    "elementwise": (elementwise, Optimizer("sgd", 0.01, weight_decay=0.1)),
    "shapes": (shapes, Optimizer("sgd", 0.02, momentum=0.7, weight_decay=0.05, clip_norm=0.5)),
    "channels-first": (partial(images, last=False), Optimizer("adamw", 1e-3, weight_decay=0.2)),
    "channels-last": (partial(images, last=True), Optimizer("sgd", 0.01, clip_norm=0.7)),
    "heads": (attention, Optimizer("adamw", 2e-3, betas=(0.8, 0.95), epsilon=1e-3, weight_decay=0.1, clip_norm=0.1)),
    "recurrence": (recurrence, Optimizer("adam", 2e-3, weight_decay=0.01)),
}


def sketched(draw: Callable[[Sketch], Graph], optimizer: Optimizer) -> Problem:
    """A small graph on generated examples."""
    graph_for = remembered(lambda batch: draw(Sketch(batch)))
    graph, random = graph_for(BATCH_SIZE), np.random.default_rng(0)
    weights = {
        name: np.array(
            random.uniform(-1, 1, shape) / math.sqrt(max(shape, default=1)) + ("variance" in name), np.float32
        )
        for name in graph.weights
        for shape in [graph.shape(name)]
    }
    folder = cache.built(cache.root() / "data" / cache.digest(Path(__file__).read_bytes()), _write_examples)
    examples = Examples({name: str(folder / f"{name}.npy") for name in graph.inputs}, BATCH_SIZE * BATCHES)
    order = np.arange(examples.count)
    return Problem(
        graph_for, lambda: weights, optimizer, BATCH_SIZE, examples, order, cache.digest(folder.name, optimizer)
    )


def _write_examples(folder: Path) -> None:
    random, count = np.random.default_rng(0), BATCH_SIZE * BATCHES
    lengths = random.integers(1, TOKENS + 1, (count, 1))
    arrays = {
        "vectors": random.standard_normal((count, 8)),
        "images": random.standard_normal((count, 4, 9, 10)),
        "words": random.integers(1, WORDS, (count, TOKENS)) * (np.arange(TOKENS) < lengths),
        "classes": random.integers(CLASSES, size=count),
        "tags": np.where(np.arange(TOKENS) < lengths, random.integers(CLASSES, size=(count, TOKENS)), op.IGNORED),
        "amounts": random.standard_normal((count, 2)),
    }
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array.astype(np.float32 if array.dtype.kind == "f" else np.int32))
