"""Compares what a step did to each tensor with the reference. docs/method.md gives the formula and its reasons."""

import math
import statistics
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from samestep.errors import Failed
from samestep.graph.evaluating import Step
from samestep.graph.optimizer import Optimizer, State
from samestep.graph.records import Array, Tensors
from samestep.launch.cores import usable_cores
from samestep.verify.reference import LOSS, norm
from samestep.verify.tolerance import FORMULA

NOISE_MARGIN = 4  # times what the reference's own disturbance does
VANISHED_MARGIN = 100  # where that is all there is: a long sum of terms that cancel rounds worse than its terms do
FAINT = 0.1  # a tensor is unchecked if its gradient could be wrong by this share unnoticed
BETA_ROUNDING = 1e-6, 1e-4  # of 1 - beta in float32. It shows where weight decay outweighs the gradient
CHUNK = 2**15  # elements, so that the arithmetic stays in the cache


@dataclass(frozen=True)
class Expected:
    step: Step
    optimizer: Optimizer
    tolerance: float
    noise: Mapping[str, float]  # for the tensors for which it is known
    occurrences: Tensors  # of each embedding's rows

    def errors(self, before: State, after: State) -> dict[str, float]:
        """Each tensor's error, as a share of the reference's change to it."""
        if len(after.moments) != self.optimizer.moments:
            raise Failed(f"the adapter's state has {len(after.moments)} moments, not {self.optimizer.moments}")
        sizes = {name: norm(gradient) for name, gradient in self.step.gradients.items()}
        clipping = self.optimizer.clipping(np.array([*sizes.values()]))
        least = 1e-5 * statistics.median(sizes.values())

        def error(name: str) -> float:
            return self._parameter(
                name, before, after, clipping, clipping * max(least, self._measure(name, sizes[name]))
            )

        with ThreadPoolExecutor(len(usable_cores())) as threads:  # for a large model, this takes longer than its steps
            errors = dict(zip(sizes, threads.map(error, sizes), strict=True))
        for name in before.weights.keys() - errors.keys():
            old = before.weights[name]
            new = self.step.statistics.get(name, old)
            errors[name] = share(excess(after.weights[name], new, old), self._measure(name, norm(new - old)))
        return errors

    @property
    def loss_blur(self) -> float:
        """The share of the loss that rounding explains. Batch norms over a few values multiply it a thousandfold."""
        return NOISE_MARGIN * self.noise.get(LOSS, 0) / max(1, abs(self.step.loss))

    def unchecked(self, weights: Tensors) -> list[str]:
        """The parameters whose gradients are lost in rounding, or truly zero like that of a bias before batch norm."""
        faint = []
        for name, gradient in self.step.gradients.items():
            blur = self.tolerance * self._measure(name, size := norm(gradient))
            if not self.optimizer.moments:  # the gradient shows only in the weight's last digits
                blur += norm(np.spacing(weights[name][gradient != 0])) / self.optimizer.learning_rate
            if blur >= FAINT * size:
                faint.append(name)
        return faint

    def _measure(self, name: str, size: float) -> float:
        """What an error is measured against: the change's own size, unless rounding alone would be a large share."""
        noise = self.noise.get(name, 0)
        return max(size, noise * (NOISE_MARGIN if size > 10 * noise else VANISHED_MARGIN) / self.tolerance)

    def _parameter(self, name: str, before: State, after: State, clipping: float, size: float) -> float:
        """The gradient is read from the moments, and the weight is held to the formula on the worker's own moments.

        So Adam, which makes a whole step of a gradient that is only rounding noise, needs no allowance.
        """
        optimizer, gradient, roundings = self.optimizer, self.step.gradients[name], np.float32(2)
        arrays = [gradient, *(each[name] for state in (before, after) for each in (state.weights, *state.moments))]
        if name in self.occurrences and optimizer.stateless:
            # Some frameworks add a token's gradients to its row one by one, rounding each time.
            rows = (self.occurrences[name] > 0) | gradient.any(1) | (arrays[1] != arrays[2]).any(1)
            arrays = [each[rows] for each in arrays]
            roundings = np.maximum(2, np.sqrt(self.occurrences[name][rows], dtype=np.float32))[:, None]
        squares, largest = np.zeros(5), self.tolerance * size
        for gradient, *tensors, ulps in _chunks(*arrays, np.broadcast_to(roundings, arrays[0].shape)):
            (weight, *moments), (new_weight, *new_moments) = np.split(np.array(tensors, np.float64), 2)
            gradient = optimizer.decayed(weight, clipping * gradient.astype(np.float64))
            wanted = optimizer.updated(weight, gradient, new_moments, before.steps + 1)
            of_moments = map(excess, new_moments, optimizer.moved(moments, gradient), moments)
            parts = norm(gradient), norm(wanted - weight), excess(new_weight, wanted, weight, ulps), *of_moments
            squares[: len(parts)] += np.square(parts)
            largest = max(largest, np.abs(gradient).max())
        decayed, update, weight_error, first_error, second_error = np.sqrt(squares)
        if not optimizer.moments:
            return share(weight_error, max(update, optimizer.learning_rate * size))
        first, second = (1, 1) if optimizer.kind == "sgd" else (1 - beta for beta in optimizer.betas)
        return max(
            share(first_error, first * max(size, decayed * BETA_ROUNDING[0] / self.tolerance)),
            share(second_error, second * 2 * largest * max(size, decayed * BETA_ROUNDING[1] / self.tolerance)),
            share(weight_error, update) * self.tolerance / FORMULA,
        )


def _chunks(*arrays: Array) -> Iterator[list[Array]]:
    arrays = tuple(map(np.atleast_1d, arrays))
    rows = max(1, CHUNK // math.prod(arrays[0].shape[1:]))
    return ([each[start : start + rows] for each in arrays] for start in range(0, len(arrays[0]), rows))


def excess(actual: Array, wanted: Array, before: Array, ulps: Array | float = 2) -> float:
    """The size of the difference, beyond what storing the values as float32 explains."""
    largest = np.maximum(np.abs(wanted), np.abs(before)).astype(np.float32)
    allowed = ulps * np.spacing(largest) + np.finfo(np.float32).tiny  # a framework may flush what is smaller
    return norm(np.maximum(np.abs(actual - wanted) - allowed, 0))


def share(error: float, size: float) -> float:
    if math.isnan(error):
        return math.inf
    return float(error / size) if size else math.inf if error else 0.0


def worst(errors: Mapping[str, float], allowed: float) -> str:
    """The tensors that are over the tolerance, as the end of a sentence about their update."""
    wrong = sorted((name for name in errors if errors[name] > allowed), key=lambda name: -errors[name])
    others = f"; so are those of {', '.join(wrong[1:4])}{' and more' if wrong[4:] else ''}" if wrong[1:] else ""
    return f"the update of {wrong[0]} is off by {errors[wrong[0]]:.1e}, where {allowed:.0e} is allowed{others}"
