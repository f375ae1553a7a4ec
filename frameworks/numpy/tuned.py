"""The training loop, the loss and the optimizers."""

import numpy as np

from samestep.worker.contract import ADAM_BETA1, ADAM_BETA2, ADAM_EPSILON, Array, Job, Weights

from .layers import Network
from .texts import Embedding

_SIGNS = np.array([[1], [-1]], np.float32)  # by label: what turns the one logit into the wrong class's


def cross_entropy(logits: Array, labels: Array) -> tuple[float, Array]:
    """The mean loss and its gradient."""
    if logits.shape[1] == 1:
        sign = _SIGNS.take(labels, 0)
        losses = np.logaddexp(0, sign * logits)
        # The probability of the wrong class is 1 - exp(-loss).
        return float(losses.sum()) / len(labels), np.expm1(-losses) * sign / -len(labels)
    true = np.arange(len(labels)), labels
    shifted = logits - logits.max(1, keepdims=True)
    gradient = np.exp(shifted)
    totals = gradient.sum(1)
    gradient /= totals[:, None]
    gradient[true] -= 1
    return float((np.log(totals) - shifted[true]).mean()), gradient / len(labels)


class Tuned:
    def __init__(self, job: Job, weights: Weights, inputs: Array, labels: Array) -> None:
        self.job, self.inputs, self.labels = job, inputs, labels
        self.network = Network(job, weights)
        self.learners = [each for each in self.network.operations.values() if each.layer.weights]
        self.moments: dict[tuple[str, str], Array] = {}
        self.steps = 0

    def train(self, start: int, steps: int) -> float:
        total = 0.0
        for batch in range(start, start + steps):
            rows = self.job.rows(batch)
            loss, gradient = cross_entropy(self.network.forward(self.inputs[rows], True), self.labels[rows])
            self.backward(gradient)
            self.steps += 1
            for learner in self.learners:
                touched = learner.rows if isinstance(learner, Embedding) else slice(None)
                for role, gradient in learner.gradients.items():
                    self._update((learner.layer.name, role), learner.weights[role], touched, gradient)
            total += loss
        return total / steps

    def backward(self, dy: Array) -> None:
        self.network.chain.backward(dy)

    def _update(self, key: tuple[str, str], weight: Array, touched: Array | slice, gradient: Array) -> None:
        optimizer = self.job.optimizer
        if optimizer.stateless:
            weight[touched] -= optimizer.learning_rate * gradient
            return
        if key not in self.moments:
            self.moments[key] = np.zeros((2, *weight.shape), weight.dtype)
        first, second = self.moments[key]
        if optimizer.kind == "sgd":
            first *= optimizer.momentum
            first[touched] += gradient
            weight -= optimizer.learning_rate * first
            return
        first *= ADAM_BETA1
        second *= ADAM_BETA2
        first[touched] += (1 - ADAM_BETA1) * gradient
        second[touched] += (1 - ADAM_BETA2) * gradient * gradient
        rate = optimizer.learning_rate / (1 - ADAM_BETA1**self.steps)
        weight -= rate * first / (np.sqrt(second / (1 - ADAM_BETA2**self.steps)) + ADAM_EPSILON)

    def weights(self) -> Weights:
        return {learner.layer.name: learner.weights for learner in self.learners}

    def device(self) -> str:
        return "cpu"
