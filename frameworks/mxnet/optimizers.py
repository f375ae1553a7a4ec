"""The harness's optimizers as MXNet's."""

import math
from typing import Any

import mxnet as mx
import numpy as np

from samestep.worker.contract import ADAM_BETA1, ADAM_BETA2, ADAM_EPSILON, Optimizer

# The operator rounds these to float32. The bias correction, made in Python, must use the same numbers.
BETA1, BETA2 = float(np.float32(ADAM_BETA1)), float(np.float32(ADAM_BETA2))


def adam_epsilon(step: int) -> float:
    """MXNet adds epsilon before the bias correction. This one gives what the paper's does after it."""
    return ADAM_EPSILON * math.sqrt(1 - BETA2**step)


class PaperAdam(mx.optimizer.Adam):
    def update(self, index: int, weight: mx.nd.NDArray, grad: mx.nd.NDArray, state: Any) -> None:
        self.epsilon = adam_epsilon(self._index_update_count.get(index, 0) + 1)
        super().update(index, weight, grad, state)


def optimizer(spec: Optimizer) -> mx.optimizer.Optimizer:
    if spec.kind == "adam":
        return PaperAdam(spec.learning_rate, BETA1, BETA2)
    return mx.optimizer.SGD(learning_rate=spec.learning_rate, momentum=spec.momentum)
