"""The forms in which MXNet's table takes a way of its own that the conformance suite doesn't reach."""

import pytest

from samestep.environments.installing import Environment
from samestep.errors import Unsupported
from samestep.graph import operators as op
from samestep.graph.building import buffer, build, constant
from samestep.graph.optimizer import Optimizer
from samestep.launch.local import start_worker
from samestep.measure.case import Case
from samestep.run.conformance import workload
from samestep.run.plan import choose_frameworks
from samestep.verify.conformance.checks import steps_and_predictions
from samestep.verify.conformance.graphs import sketched


def rare_forms(s):
    x = op.reshape(op.tanh(s.linear(s.vectors, 48)), shape=(s.batch, 4, 3, 4))
    tags = op.narrow(op.maximum(s.tags, constant(0)), axis=1, start=0, stop=5)
    chosen = op.broadcast(op.reshape(tags, shape=(s.batch, 1, 5, 1)), shape=(s.batch, 4, 5, 4))
    many_axes = op.reshape(x, shape=(s.batch, 2, 2, 3, 2, 2))
    halves = {"strides": (2, 2), "pads": ((1, 1), (1, 1)), "output_padding": (1, 1)}
    return s.classifier(
        op.take_along(x, chosen, axis=2),
        op.gather(x, constant(1), axis=2),
        op.transpose(many_axes, axes=(0, 3, 1, 5, 2, 4)),
        op.reduce_max(op.concat(x, x, axis=1), axes=[1]),  # ties
        op.clip(x - op.stop_gradient(x), low=0.0, high=6.0),  # on the bound
        op.resize(x, size=(6, 8), mode="nearest"),
        op.resize(x, size=(2, 3), mode="linear"),
        op.conv_transpose(x, s.weight(4, 3, 3, 3), s.weight(3), **halves),
        op.conv_transpose(x, s.weight(4, 1, 2, 2), dilations=(2, 1), groups=2),
        op.avg_pool(x, window=(2, 2), strides=(1, 1), pads=((2, 2), (1, 1))),
        x + op.conv(x, s.weight(4, 4, 1, 1), s.weight(4)),
        op.pad(s.vectors, pads=((0, 0), (1, 2)), value=-1.0),
    )


def shared_statistics(s):
    """One batch norm that is called twice, so that its statistics can't be updated in place."""
    weights, before = (s.weight(8), s.weight(8)), (buffer("mean", [8]), buffer("variance", [8]))
    x, after = s.vectors, before
    for _ in range(2):
        x, *after = op.batch_norm(op.tanh(s.linear(x, 8)), *weights, *after, epsilon=1e-4, momentum=0.8)
    logits = s.linear(x, 3)
    return build([logits], op.cross_entropy(logits, s.classes), dict(zip(before, after, strict=True)))


def seven_axes(s):
    return s.classifier(op.tanh(op.reshape(s.vectors, shape=(s.batch, 2, 1, 2, 1, 2, 1))))


@pytest.mark.parametrize("recipe", ["", "inline-graph", pytest.param("queued-graph", marks=pytest.mark.exhaustive)])
def test_rare_forms_take_the_references_steps(recipe):
    """The GPU's recipe runs on the CPU here."""
    (mxnet,) = choose_frameworks({"framework": "mxnet"})
    case = Case(mxnet, workload("linear"), "tuned" if recipe else "stock", threads=1)
    with start_worker(mxnet, Environment(mxnet, "cpu").install(print), case.setup(recipe)) as worker:
        for draw in (rare_forms, shared_statistics):
            steps_and_predictions(worker, sketched(draw, Optimizer("sgd", 0.01)))
        with pytest.raises(Unsupported, match="a tensor of 7 axes"):
            steps_and_predictions(worker, sketched(seven_axes, Optimizer("sgd", 0.01)))
