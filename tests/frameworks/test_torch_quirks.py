"""Graphs that PyTorch's plain calls crash on, or compute otherwise."""

import subprocess

import pytest

from samestep import catalog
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


LINEAR_FORMS = """
import sys, pathlib, torch
from samestep.worker.boot import load_package
load_package("adapter", pathlib.Path(sys.argv[1]))
from adapter.fused import _convolved_linear, _onednn_linear
for rows, with_bias in ((4, 8), True), ((7,), False), ((), True):
    given = [torch.randn(*shape, requires_grad=True) for shape in ((*rows, 40), (24, 40), (24,))][: 2 + with_bias]
    forms = torch.nn.functional.linear, _convolved_linear, _onednn_linear
    outputs = [form(*(given + [None])[:3]) for form in forms]
    wanted, *others = ((y, torch.autograd.grad(y.sin().sum(), given)) for y in outputs)
    torch.testing.assert_close(others, [wanted, wanted], rtol=1e-4, atol=1e-4)
"""


def test_every_form_that_the_trial_of_a_linear_layer_may_choose_is_the_same():
    framework = load_framework("torch")
    command = [Environment(framework, "cpu").install(print), "-B", "-c", LINEAR_FORMS, framework.folder / "adapter.py"]
    done = subprocess.run(command, cwd=catalog.ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


def test_bf16_verifies_on_any_processor():
    with eager("bf16") as started:
        for model in ("recurrent", "residual"):
            steps_and_predictions(started, workload(model).problem)
