"""The forms in which the NumPy adapter takes another way than in the conformance suite."""

import importlib
import math
import sys
from dataclasses import replace

import msgspec
import numpy as np
import pytest

from samestep.environments.manifest import load_framework
from samestep.graph import operators as op
from samestep.graph.optimizer import Optimizer
from samestep.launch.local import start_worker
from samestep.verify.conformance.checks import steps_and_predictions
from samestep.verify.conformance.graphs import GRAPHS, TOKENS, WORDS, sketched
from samestep.worker.boot import load_package
from samestep.worker.contract import Setup


def rare_forms(s):
    x = op.tanh(op.conv(s.images, s.weight(4, 4, 1, 1), s.weight(4)))
    words = op.gather(s.weight(WORDS, 4), s.words, axis=0)
    heads = op.reshape(words, shape=(s.batch, 1, TOKENS, 4))
    blind = op.reshape(op.less(0, s.words), shape=(s.batch, 1, TOKENS, 1))  # a padded query sees nothing
    _, _, cell = op.lstm(words, s.weight(4, 8), s.weight(2, 8), s.weight(8))
    return s.classifier(
        op.conv(x, s.weight(4, 1, 3, 2), groups=4, dilations=(2, 1), pads=((3, 0), (0, 1))),
        op.conv(x, s.weight(4, 1, 2, 2), groups=4, pads=((2, 0), (0, 3))),
        op.conv(x, s.weight(4, 1, 3, 3), groups=4, strides=(2, 2)),
        op.conv_transpose(x, s.weight(4, 1, 2, 2), dilations=(2, 2), output_padding=(1, 1)),
        op.max_pool(op.conv(s.images, s.weight(3, 4, 3, 2), s.weight(3)), window=(2, 2), strides=(2, 2)),
        op.attention(heads, heads * 2, op.tanh(heads), blind, scale=0.5),
        op.split(s.linear(s.vectors, 5), axis=1, sizes=(2, 3))[1],
        *op.split(cell, axis=1, sizes=[2]),
    )


@pytest.mark.parametrize("rewriting", [True, False])
def test_rare_forms_verify_with_and_without_the_rewrites(rewriting):
    framework = load_framework("numpy")
    if not rewriting:
        framework = replace(framework, manifest=msgspec.structs.replace(framework.manifest, rewrites=()))
    with start_worker(framework, sys.executable, Setup(recipe="by-hand")) as worker:
        steps_and_predictions(worker, sketched(rare_forms, Optimizer("sgd", 0.001)))
        steps_and_predictions(worker, sketched(*GRAPHS["channels-first"]))


def test_erf_is_as_close_as_the_docs_say():
    load_package("numpy_adapter", load_framework("numpy").folder / "adapter.py")
    erf = importlib.import_module("numpy_adapter.activations").erf
    x = np.linspace(-12, 12, 100_001, dtype=np.float32)
    assert np.abs(erf(x)[0] - np.vectorize(math.erf)(x.astype(float))).max() < 1e-6
