"""The optimizers, with their state in tensors that exist from the start, as compilers and graphs need."""

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from samestep.worker.contract import ADAM_BETA1, ADAM_BETA2, ADAM_EPSILON, Optimizer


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
            elif self.fused:
                self._fused_adam(gradients)
            else:
                self._adam(gradients)
        for weight in self.weights:
            weight.grad = None

    def _sgd(self, gradients: list[Tensor]) -> None:
        for number, (weight, direction) in enumerate(zip(self.weights, gradients, strict=True)):
            if self.first:
                direction = self.first[number].mul_(self.optimizer.momentum).add_(direction)
            weight.sub_(direction, alpha=self.optimizer.learning_rate)

    def _adam(self, gradients: list[Tensor]) -> None:
        """In plain arithmetic, which the compiler joins to the kernels that compute the gradients."""
        count = self.counts[0].add_(1).double()  # 1 - 0.999 ** count has few digits in float32
        first_share, second_share = ((1 - beta**count).float() for beta in (ADAM_BETA1, ADAM_BETA2))
        for weight, gradient, first, second in zip(self.weights, gradients, self.first, self.second, strict=True):
            first.lerp_(gradient, 1 - ADAM_BETA1)
            second.lerp_(gradient * gradient, 1 - ADAM_BETA2)
            direction = first / first_share / ((second / second_share).sqrt() + ADAM_EPSILON)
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
