"""The float64 reference against mathematics: finite differences and the optimizers' formulas."""

from dataclasses import replace

import numpy as np
import pytest

from samestep import catalog
from samestep.run.workloads import choose_workloads
from samestep.verify.conformance.checks import MODELS
from samestep.verify.weights import dropout_masks, verification_weights
from samestep.worker.boot import load_package
from samestep.worker.contract import STATISTICS, Optimizer, walk
from samestep.worker.files import flatten, nest

adapter = load_package("reference_adapter", catalog.frameworks()["numpy"] / "adapter.py")

NUDGE = 1e-6
RATE = 0.01


class Model:
    """A conformance model in float64, with fixed dropout masks. Tensors go by names like `dense_1.bias`."""

    def __init__(self, name, batch_size):
        problem = choose_workloads({"model": MODELS / f"{name}.toml"})[0].problem
        self.job = replace(problem.job, precision="fp64", batch_size=min(batch_size, problem.examples.count))
        self.inputs = problem.examples.read(0, problem.examples.count)
        self.labels = problem.examples.read_labels()
        weights = verification_weights(self.job) | dropout_masks(self.job, self.job.batch_size)
        self.initial = {key: tensor.astype(np.float64) for key, tensor in flatten(weights).items()}
        self.learnt = [
            f"{layer.name}.{role}"
            for layer in walk(self.job.layers)
            for role in layer.weights
            if role not in STATISTICS
        ]

    def trainer(self, tensors, optimizer):
        return adapter.trainer(replace(self.job, optimizer=optimizer), nest(tensors), self.inputs, self.labels)

    def loss_and_gradients(self, tensors, batch=0):
        """A step of plain SGD at rate 1 is the gradient."""
        trainer = self.trainer(tensors, Optimizer("sgd", 1.0))
        loss, after = trainer.train(batch, 1), flatten(trainer.weights())
        return loss, {key: tensors[key] - after[key] for key in self.learnt}


@pytest.mark.parametrize("batch_size", [3, 16])  # below and above the filters, which chooses the convolution
@pytest.mark.parametrize("name", sorted(file.stem for file in MODELS.glob("*.toml")))
def test_gradients_match_central_differences(name, batch_size):
    model, random = Model(name, batch_size), np.random.default_rng(0)
    _, gradients = model.loss_and_gradients(model.initial)
    for key in 3 * model.learnt:
        tensor = model.initial[key]
        direction = random.standard_normal(tensor.shape)
        direction /= np.linalg.norm(direction)
        above, below = (
            model.loss_and_gradients(model.initial | {key: tensor + nudge * direction})[0] for nudge in (NUDGE, -NUDGE)
        )
        slope = (above - below) / (2 * NUDGE)  # rounding leaves it about 1e-16 / NUDGE off
        assert np.vdot(gradients[key], direction) == pytest.approx(slope, rel=1e-6, abs=2e-9), key


def sgd(gradients):
    return gradients[-1]


def momentum(gradients):
    return sum(0.8**age * gradient for age, gradient in enumerate(reversed(gradients)))


def adam(gradients):
    """Kingma and Ba's Algorithm 1."""
    m = v = 0
    for gradient in gradients:
        m = 0.9 * m + 0.1 * gradient
        v = 0.999 * v + 0.001 * gradient**2
    t = len(gradients)
    return m / (1 - 0.9**t) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)


@pytest.mark.parametrize("name", ["mlp", "stacked"])  # an embedding's rows also move between their batches
@pytest.mark.parametrize(
    ("optimizer", "formula"),
    [(Optimizer("sgd", RATE), sgd), (Optimizer("sgd", RATE, 0.8), momentum), (Optimizer("adam", RATE), adam)],
    ids=["sgd", "momentum", "adam"],
)
def test_optimizers_follow_their_formulas(name, optimizer, formula):
    model = Model(name, batch_size=8)
    trainer, expected, history = model.trainer(model.initial, optimizer), model.initial, []
    for batch in range(5):
        history.append(model.loss_and_gradients(expected, batch)[1])
        expected = expected | {
            key: expected[key] - RATE * formula([gradients[key] for gradients in history]) for key in model.learnt
        }
        trainer.train(batch, 1)
        actual = flatten(trainer.weights())
        for key in model.learnt:
            np.testing.assert_allclose(actual[key], expected[key], rtol=0, atol=1e-7 * RATE, err_msg=key)
