"""Graphs that PyTorch's plain calls crash on, or compute otherwise."""

import pytest

from samestep.environments.installing import Environment
from samestep.environments.manifest import load_framework
from samestep.graph import operators as op
from samestep.graph.optimizer import Optimizer
from samestep.launch.local import start_worker
from samestep.run.conformance import workload
from samestep.verify.conformance.checks import steps_and_predictions
from samestep.verify.conformance.graphs import sketched
from samestep.worker.contract import Setup


def eager(precision):
    framework = load_framework("torch")
    python = Environment(framework, "cpu").install(print)
    return start_worker(framework, python, Setup(recipe="eager", precision=precision))


@pytest.fixture(scope="module")
def worker():
    with eager("fp32") as started:
        yield started


def thin_strided_pointwise_convolution(s):
    return s.classifier(op.conv(s.images, s.weight(6, 4, 1, 1), strides=(2, 2)))


def nearest_pixel_that_float32_misses(s):
    row = op.reshape(s.linear(s.vectors, 2), shape=(s.batch, 1, 1, 2))
    return s.classifier(op.resize(row, size=(1, 82), mode="nearest"))


def output_padding_as_long_as_the_stride(s):
    return s.classifier(op.conv_transpose(s.images, s.weight(4, 2, 2, 2), output_padding=(1, 1)))


@pytest.mark.parametrize(
    "draw",
    [thin_strided_pointwise_convolution, nearest_pixel_that_float32_misses, output_padding_as_long_as_the_stride],
)
def test_a_form_that_pytorch_lacks_verifies(worker, draw):
    steps_and_predictions(worker, sketched(draw, Optimizer("sgd", 0.01)))


def test_bf16_verifies_on_any_processor():
    with eager("bf16") as started:
        for model in ("recurrent", "residual"):
            steps_and_predictions(started, workload(model).problem)
