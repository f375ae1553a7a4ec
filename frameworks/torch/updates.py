"""The optimizers, with their state in tensors that exist from the start, as compilers and graphs need."""

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from samestep.contract import ADAM_BETA1, ADAM_BETA2, ADAM_EPSILON, Optimizer


class Updates:
    def __init__(self, optimizer: Optimizer, model: nn.Module, fused: bool) -> None:
        self.optimizer, self.fused = optimizer, fused
        self.weights = [weight for weight in model.parameters() if weight.requires_grad]
        self.first = [] if optimizer.stateless else [torch.zeros_like(weight) for weight in self.weights]
        self.second = [torch.zeros_like(weight) for weight in self.weights if optimizer.kind == "adam"]
        self.counts = [moment.new_zeros(()) for moment in self.second]

    def apply(self) -> None:
        gradients = [weight.grad for weight in self.weights]
        with torch.no_grad():
            if self.optimizer.kind == "sgd":
                self._sgd(gradients)
            else:
                self._fused_adam(gradients)
        for weight in self.weights:
            weight.grad = None

    def _sgd(self, gradients: list[Tensor]) -> None:
        for number, (weight, direction) in enumerate(zip(self.weights, gradients, strict=True)):
            if self.first:
                direction = self.first[number].mul_(self.optimizer.momentum).add_(direction)
            weight.sub_(direction, alpha=self.optimizer.learning_rate)

    def _fused_adam(self, gradients: list[Tensor]) -> None:
        adam(
            self.weights,
            gradients,
            self.first,
            self.second,
            max_exp_avg_sqs=[],
            state_steps=self.counts,
            fused=True,
            lr=self.optimizer.learning_rate,
            beta1=ADAM_BETA1,
            beta2=ADAM_BETA2,
            eps=ADAM_EPSILON,
            weight_decay=0,
            amsgrad=False,
            maximize=False,
        )
