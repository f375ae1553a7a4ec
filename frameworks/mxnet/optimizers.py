"""The optimizers, as calls of MXNet's update operators and as classes for Gluon's Trainer."""

import math
from collections.abc import Sequence

import mxnet as mx
from mxnet import gluon, nd

from samestep.worker.contract import Optimizer


class Update:
    """Of gradients that are the sum over `nodes`."""

    def __init__(self, spec: Optimizer, weights: Sequence[nd.NDArray], nodes: int) -> None:
        self.spec, self.nodes, self.steps = spec, nodes, 0
        self.moments = [[weight.zeros_like() for _ in range(spec.moments)] for weight in weights]
        self.moment_factor = -spec.learning_rate if spec.kind == "sgd" else 1  # MXNet's velocity is the step itself
        self.operator = (nd.sgd_update, nd.sgd_mom_update, nd.adam_update)[spec.moments]
        self.shrinks = spec.kind == "adamw" and spec.weight_decay
        optional = {"wd": 0 if self.shrinks else spec.weight_decay, "rescale_grad": 1 / nodes if nodes > 1 else 0}
        if spec.kind == "sgd":
            optional["momentum"] = spec.momentum
        # Each setting is sent as text and parsed again in every call, so the defaults are left out.
        self.settings = {"lr": spec.learning_rate} | {name: value for name, value in optional.items() if value}
        if spec.kind != "sgd":
            self.settings["beta1"], self.settings["beta2"] = spec.betas

    def begin(self, gradients: Sequence[nd.NDArray]) -> None:
        """Once in each step, before any weight is updated."""
        spec = self.spec
        self.steps += 1
        if spec.clip_norm:
            gluon.utils.clip_global_norm(gradients, spec.clip_norm * self.nodes, check_isfinite=False)
        if spec.kind != "sgd":  # the operator makes no bias correction, so its epsilon needs one too
            first, second = (1 - beta**self.steps for beta in spec.betas)
            self.settings["lr"] = spec.learning_rate * math.sqrt(second) / first
            self.settings["epsilon"] = spec.epsilon * math.sqrt(second)

    def apply(self, weight: nd.NDArray, gradient: nd.NDArray, moments: Sequence[nd.NDArray]) -> None:
        if self.shrinks:  # `contrib.adamw_update` would wait for the device in every call
            weight *= 1 - self.spec.learning_rate * self.spec.weight_decay
        self.operator(weight, gradient, *moments, out=weight, **self.settings)


class SGD(mx.optimizer.SGD):
    """MXNet's own, on velocities that can be read and written from outside."""

    def __init__(self, own: Update) -> None:
        super().__init__(own.spec.momentum, learning_rate=own.spec.learning_rate, wd=own.spec.weight_decay)
        self.moments = own.moments

    def create_state(self, index: int, weight: nd.NDArray) -> nd.NDArray | None:
        return self.moments[index][0] if self.momentum else None


class Adam(mx.optimizer.Optimizer):
    """MXNet's own adds epsilon before the bias correction, and has no decoupled decay."""

    def __init__(self, own: Update) -> None:
        super().__init__()
        self.own = own

    def update(self, index: int, weight: nd.NDArray, grad: nd.NDArray, state: None) -> None:
        self.own.apply(weight, grad, self.own.moments[index])
