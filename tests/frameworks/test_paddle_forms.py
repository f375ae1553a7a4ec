"""The forms of operators for which Paddle's own calls need the adapter's help."""

import pytest

from samestep.environments.installing import Environment
from samestep.environments.manifest import load_framework
from samestep.graph import operators as op
from samestep.graph.building import buffer, constant
from samestep.graph.optimizer import Optimizer
from samestep.graph.records import FLOAT
from samestep.launch.local import start_worker
from samestep.verify.conformance.checks import steps_and_predictions
from samestep.verify.conformance.graphs import TOKENS, WORDS, sketched
from samestep.worker.contract import Setup


def partly_frozen_recurrence(s):
    x = op.gather(s.weight(WORDS, 4), s.words, axis=0)
    frozen = op.gru(x, buffer("kernel", (4, 9)), buffer("recurrent", (3, 9)), s.weight(9), buffer("bias", [9]))
    given = op.reshape(s.vectors, shape=(s.batch, 4, 2))
    with_cell = op.lstm(given, s.weight(2, 12), s.weight(3, 12), s.weight(12), None, s.linear(s.vectors, 3))
    with_hidden = op.lstm(given, s.weight(2, 12), s.weight(3, 12), s.weight(12), s.linear(s.vectors, 3))
    return s.classifier(frozen[1], with_cell[2], with_hidden[0])


def masks_and_shapes(s):
    real = op.less(0, s.words)
    moved = op.narrow(op.pad(op.flip(real, axis=1), pads=((0, 0), (1, 0)), value=1), axis=1, start=0, stop=TOKENS)
    picked = op.take_along(op.concat(real, moved, axis=1), s.words, axis=1)
    chosen = op.gather(op.logical_and(picked, moved), constant([0, 3]), axis=1)
    x = op.reshape(s.linear(s.vectors, 48), shape=(s.batch, 2, 3, 2, 4))
    table = s.weight(WORDS, 8)
    heads = op.move_axis(op.reshape(op.gather(table, s.words, axis=0), shape=(s.batch, TOKENS, 1, 8)), 2, 1)
    mask = op.reshape(real, shape=(s.batch, 1, 1, TOKENS))
    return s.classifier(
        op.cast(chosen, dtype=FLOAT),
        op.reduce_max(x, axes=(1, 3), keepdims=True),
        op.gather(x, constant(1), axis=2),
        op.linear(s.vectors, op.transpose(table, axes=(1, 0)), s.weight(WORDS)),
        op.attention(op.concat(heads, op.tanh(heads), axis=1), heads, heads, mask, scale=8**-0.5, causal=True),
        op.layer_norm(x, s.weight(4), s.weight(4), epsilon=0.1),
    )


def uneven_images(s):
    x = op.conv(s.images, s.weight(3, 4, 3, 3), s.weight(3), pads=((1, 0), (0, 1)))  # 8 × 9
    small = op.avg_pool(x, window=(3, 3), strides=(3, 3), pads=((2, 2), (2, 2)))  # 4 × 4
    untracked = [constant([0.5] * 3)] * 2
    normed, _, _ = op.batch_norm(op.tanh(small), s.weight(3), s.weight(3), *untracked, epsilon=0.1, momentum=0.5)
    return s.classifier(
        normed * op.reshape(untracked[0], shape=(3, 1, 1)),
        op.resize(small, size=(8, 2), mode="nearest"),
        op.resize(x, size=(1, 3), mode="linear"),
        op.resize(x, size=(3, 4), mode="linear"),
        op.conv(small, s.weight(2, 3, 3, 3), pads=((1, 1), (1, 0))),
        op.conv(small, s.weight(2, 3, 1, 1), pads=((1, 1), (1, 1))),
        op.conv(small, s.weight(2, 3, 5, 5), pads=((1, 1), (1, 1))),
        op.conv(small, s.weight(2, 3, 1, 1), pads=((0, 1), (0, 1))),
        op.conv_transpose(small, s.weight(3, 1, 2, 2), s.weight(3), strides=(2, 2), pads=((1, 0), (0, 1)), groups=3),
        op.conv_transpose(small, s.weight(3, 1, 2, 2), dilations=(2, 2), output_padding=(1, 1)),
    )


@pytest.fixture(scope="module", params=[Setup(style="stock"), Setup(recipe="eager")], ids=["stock", "eager"])
def worker(request):
    paddle = load_framework("paddle")
    with start_worker(paddle, Environment(paddle, "cpu").install(print), request.param) as started:
        yield started


@pytest.mark.parametrize("draw", [partly_frozen_recurrence, masks_and_shapes, uneven_images])
def test_the_form_takes_the_references_steps(worker, draw):
    steps_and_predictions(worker, sketched(draw, Optimizer("sgd", 0.02)))
