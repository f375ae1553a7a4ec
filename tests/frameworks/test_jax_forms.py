"""Shapes on both sides of the limits at which JAX's tuned style changes its formulation, and its GPU's forms."""

import shutil

import pytest

from samestep import catalog
from samestep.environments.installing import Environment
from samestep.environments.manifest import load_framework
from samestep.graph import operators as op
from samestep.graph.building import build
from samestep.graph.optimizer import Optimizer
from samestep.launch.cores import usable_cores
from samestep.launch.local import start_worker
from samestep.verify.conformance.checks import steps_and_predictions
from samestep.verify.conformance.graphs import CLASSES, WORDS, sketched
from samestep.worker.contract import Setup

SGD = Optimizer("sgd", 0.02)


def pooled(s, window, pads=op.NO_PADS, channels=1, bias=True):
    x = op.narrow(s.images, axis=1, start=0, stop=channels)
    y = op.conv(x, s.weight(3, channels, *window), s.weight(3) if bias else None, pads=pads)
    return op.max_pool(op.tanh(y), window=(2, 2), strides=(2, 2))


def depthwise(s, **settings):
    x = op.conv(s.images, s.weight(5, 4, 1, 1))
    return op.conv(x, s.weight(5, 1, 3, 2), s.weight(5), groups=5, **settings)


def lstm(s, tokens):
    """Its last output and its last cell."""
    words = op.narrow(op.concat(*[s.words] * 19, axis=1), axis=1, start=0, stop=tokens)
    x = op.gather(s.weight(WORDS, 4), words, axis=0)
    return op.lstm(x, s.weight(4, 20), s.weight(5, 20), s.weight(20))[1:]


def unevenly_ignored(s):
    """The shards count different numbers of targets."""
    logits = s.linear(op.gather(s.weight(WORDS, 4), s.words, axis=0), CLASSES)
    targets = op.where(op.equal(s.words, 0), op.IGNORED, s.tags)
    return build([logits], op.cross_entropy_along(logits, targets, 2, ignoring=True))


def images_and_words(s):
    return s.classifier(pooled(s, (3, 3)), *lstm(s, 3))


FORMS = {
    "odd sides": lambda s: s.classifier(pooled(s, (5, 4))),
    "uneven padding": lambda s: s.classifier(pooled(s, (4, 2), ((2, 1), (0, 1)), channels=3, bias=False)),
    "one pixel": lambda s: s.classifier(pooled(s, (1, 1), channels=4)),
    "wide window": lambda s: s.classifier(pooled(s, (6, 6), ((1, 1), (1, 1)), channels=2)),
    "depthwise": lambda s: s.classifier(depthwise(s, strides=(2, 3), dilations=(2, 1), pads=((2, 1), (0, 1)))),
    "one token": lambda s: s.classifier(*lstm(s, 1)),
    "too long to write out": lambda s: s.classifier(*lstm(s, 129)),
    "unevenly ignored": unevenly_ignored,
}


def started(framework, setup):
    return start_worker(framework, Environment(load_framework("jax"), "cpu").install(print), setup)


@pytest.fixture(scope="module")
def sharded():
    with started(load_framework("jax"), Setup(recipe="shard-per-core", threads=min(2, len(usable_cores())))) as worker:
        yield worker


@pytest.mark.parametrize("name", FORMS)
def test_the_form_computes_the_reference_steps(sharded, name):
    steps_and_predictions(sharded, sketched(FORMS[name], SGD))


@pytest.mark.exhaustive
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_the_forms_for_a_gpu_compute_the_reference_steps_on_a_cpu(tmp_path, precision):
    folder = shutil.copytree(catalog.frameworks()["jax"], tmp_path / "as-gpu")
    for file in (folder / "adapter.py", folder / "tuned.py"):
        assert "job.device" in file.read_text()
        file.write_text(file.read_text().replace("job.device", '"gpu"'))
    with started(load_framework(str(folder)), Setup(recipe="unrolled-steps", precision=precision)) as worker:
        for draw in (images_and_words, FORMS["odd sides"]):
            steps_and_predictions(worker, sketched(draw, SGD))
