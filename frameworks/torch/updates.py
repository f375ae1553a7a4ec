"""The optimizers without an optimizer object, whose bookkeeping costs as much as a small model's step."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.utils import get_total_norm
from torch.optim.adam import adam

from samestep.worker.contract import Optimizer


class Updates:
    """With `fused`, Adam is PyTorch's own kernel. Without, it is plain arithmetic for the compiler."""

    def __init__(self, optimizer: Optimizer, weights: list[Tensor], moments: list[list[Tensor]], fused: bool) -> None:
        self.optimizer, self.weights, self.moments, self.fused = optimizer, weights, moments, fused
        self.counts = [weight.new_zeros(()) for weight in weights if optimizer.kind != "sgd"]

    @torch.no_grad()
    def apply(self) -> None:
        gradients, excess = [weight.grad for weight in self.weights], None
        if limit := self.optimizer.clip_norm:
            excess = (get_total_norm(gradients, foreach=None if self.fused else False) / limit).clamp(min=1)
        if self.optimizer.kind == "sgd":
            self._sgd(gradients, excess)
        elif self.fused:
            self._fused_adam(gradients, excess)
        else:
            self._adam(gradients, excess)
        for weight in self.weights:
            weight.grad = None

    def _clipped_and_decayed(self, weight: Tensor, gradient: Tensor, excess: Tensor | None) -> Tensor:
        gradient = gradient if excess is None else gradient / excess
        decay = self.optimizer.weight_decay
        return gradient.add(weight, alpha=decay) if decay and self.optimizer.kind != "adamw" else gradient

    def _sgd(self, gradients: Sequence[Tensor], excess: Tensor | None) -> None:
        for weight, gradient, *velocity in zip(self.weights, gradients, *self.moments, strict=True):
            direction = self._clipped_and_decayed(weight, gradient, excess)
            if velocity:
                direction = velocity[0].mul_(self.optimizer.momentum).add_(direction)
            weight.sub_(direction, alpha=self.optimizer.learning_rate)

    def _adam(self, gradients: Sequence[Tensor], excess: Tensor | None) -> None:
        """The compiler joins this to the kernels that compute the gradients."""
        own, count = self.optimizer, self.counts[0].add_(1).double()  # 1 - 0.999 ** count has few digits in float32
        first_share, second_share = ((1 - beta**count).float() for beta in own.betas)
        for weight, gradient, first, second in zip(self.weights, gradients, *self.moments, strict=True):
            gradient = self._clipped_and_decayed(weight, gradient, excess)
            first.lerp_(gradient, 1 - own.betas[0])
            second.lerp_(gradient * gradient, 1 - own.betas[1])
            direction = first / first_share / ((second / second_share).sqrt() + own.epsilon)
            if own.kind == "adamw":
                direction = direction.add(weight, alpha=own.weight_decay)
            weight.sub_(direction, alpha=own.learning_rate)

    def _fused_adam(self, gradients: Sequence[Tensor], excess: Tensor | None) -> None:
        own = self.optimizer
        adam(
            self.weights,
            gradients,
            *self.moments,
            max_exp_avg_sqs=[],
            state_steps=self.counts,
            fused=True,
            grad_scale=excess,  # which divides the gradients, so clipping takes no pass of its own
            lr=own.learning_rate,
            beta1=own.betas[0],
            beta2=own.betas[1],
            eps=own.epsilon,
            weight_decay=own.weight_decay,
            decoupled_weight_decay=own.kind == "adamw",
            amsgrad=False,
            maximize=False,
        )
