"""The branches of TensorFlow's tables that the conformance checks don't reach, and its GPU recipes on the CPU."""

import numpy as np
import pytest

from samestep.graph import operators as op
from samestep.graph.building import build, constant
from samestep.graph.optimizer import Optimizer
from samestep.launch.cores import usable_cores
from samestep.run.conformance import checks
from samestep.run.launching import launcher_for
from samestep.run.plan import make_plan
from samestep.verify.conformance.checks import steps_and_predictions
from samestep.verify.conformance.graphs import CLASSES, WORDS, sketched
from samestep.verify.proof import prove


def windows(s):
    x = op.conv(s.images, s.weight(3, 4, 3, 3), strides=(2, 2), pads=((1, 1), (0, 1)))  # padded as by "SAME"
    return s.classifier(
        op.conv(x, s.weight(3, 1, 2, 2), groups=3, strides=(1, 2)),
        op.conv(x, s.weight(6, 1, 2, 2), groups=3, dilations=(2, 2)),
        op.conv(x, s.weight(2, 3, 2, 2), strides=(2, 2), dilations=(2, 1)),
        op.conv_transpose(x, s.weight(3, 2, 3, 2), strides=(2, 2), pads=((1, 0), (0, 1)), output_padding=(1, 1)),
        op.conv_transpose(x, s.weight(3, 1, 2, 2), dilations=(2, 2)),
        op.resize(x, size=(10, 15), mode="nearest"),
    )


def one_token_and_too_many_to_unroll(s):
    one, many = op.reshape(s.vectors, shape=(s.batch, 1, 8)), op.reshape(s.images, shape=(s.batch, 360, 1))
    tokens = op.cast(op.less(0, op.reshape(s.images, shape=(s.batch, 360))), dtype="int32")
    return s.classifier(
        op.lstm(one, s.weight(8, 12), s.weight(3, 12), s.weight(12))[1],
        op.lstm(op.gather(s.weight(2, 4), tokens, axis=0), s.weight(4, 12), s.weight(3, 12), s.weight(12))[1],
        op.gru(many, s.weight(1, 9), s.weight(3, 9), s.weight(9), s.weight(9))[1],
    )


def shards_that_ignore_unequal_numbers(s):
    logits = op.gather(s.weight(WORDS, CLASSES), s.words, axis=0)
    tags = op.where(op.equal(s.words, 0), op.IGNORED, s.tags)
    return build([logits], op.cross_entropy_along(logits, tags, 2, ignoring=True))


def many_classes_whose_chances_underflow(s):
    logits = op.gather(s.weight(WORDS, 100), s.words, axis=0) + constant(np.arange(100) // 98 * 120.0)
    return build([logits], op.cross_entropy_along(logits, s.tags, 2, ignoring=True))


def start(recipe):
    threads = min(2, len(usable_cores()))
    plan = make_plan({"model": "lr", "framework": "tensorflow", "style": "tuned", "threads": threads})
    (case,) = plan.cases
    return launcher_for(case, plan, print).start(case.setup(recipe))


@pytest.fixture(scope="module")
def sharded():
    with start("shards") as worker:
        yield worker


@pytest.mark.parametrize(
    "draw",
    [
        windows,
        shards_that_ignore_unequal_numbers,
        many_classes_whose_chances_underflow,
        pytest.param(one_token_and_too_many_to_unroll, marks=pytest.mark.exhaustive),
    ],
)
def test_the_form_computes_the_reference_steps(sharded, draw):
    prove(sharded, sketched(draw, Optimizer("sgd", 0.05)))


@pytest.mark.exhaustive
@pytest.mark.parametrize(("recipe", "name"), [("xla-gpu", "residual"), ("cudnn", "recurrent")])
def test_a_gpu_recipe_verifies_on_the_cpu(recipe, name):
    with start(recipe) as worker:
        steps_and_predictions(worker, next(check.problem for check in checks() if check.name == name))
