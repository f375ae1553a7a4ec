"""With its own dropout on, a trainer's gradients scatter as the reference's do, around the same mean."""

import numpy as np

from samestep.errors import Failed
from samestep.graph.optimizer import State
from samestep.graph.records import Array, Tensors
from samestep.launch.worker import Timed, Worker
from samestep.verify.reference import FirstSteps, Reference, norm

DRAWS = (2, 6, 18, 54)  # each time that the draws so far leave doubt
SAMPLE = 2048  # elements of each tensor
ALONG = 0.15  # the share by which the means may differ in the gradient's own direction
SCATTER = 2.0  # the factor by which the variances may differ
GAP = 16  # the squared distance between the means, over what chance gives: four standard errors at most


def check_dropout(worker: Worker, reference: Reference, truth: FirstSteps, unchecked: list[str]) -> list[Timed]:
    """Raises Failed. Returns the steps that it took."""
    problem, optimizer, steady = reference.problem, reference.problem.optimizer, truth.steps[0].gradients
    places = {name: _places(gradient) for name, gradient in steady.items() if name not in unchecked}
    start, shares = State.initial(truth.weights, list(steady), optimizer), reference.shares(problem.order, 0)

    def sample(gradients: Tensors, factor: float = 1) -> Array:
        """Each tensor counts alike."""
        parts = (
            factor * gradients[name].ravel()[own] / norm(steady[name].ravel()[own]) for name, own in places.items()
        )
        return np.concatenate([*parts, np.zeros(1)])

    def expected(seed: int) -> Array:
        gradients = reference.step(truth.weights, shares, dropout=seed).gradients
        clipping = optimizer.clipping(gradients.values())
        return sample({name: optimizer.decayed(truth.weights[name], clipping * gradients[name]) for name in places})

    def actual(seed: int) -> Array:
        worker.load(State(start.weights, start.moments, steps=seed))
        blocks.append(worker.train(0, 1))
        after = worker.state()
        if after.moments:
            return sample(after.moments[0], 1 if optimizer.kind == "sgd" else 1 / (1 - optimizer.betas[0]))
        return sample({name: truth.weights[name] - after.weights[name] for name in places}, 1 / optimizer.learning_rate)

    blocks: list[Timed] = []
    own: list[Array] = []
    for draws in DRAWS:
        own += map(actual, range(len(own), draws))
        truth.with_dropout.update({seed: expected(seed) for seed in range(draws) if seed not in truth.with_dropout})
        wanted = [truth.with_dropout[seed] for seed in range(draws)]
        scatter, wanted_scatter = (np.var(each, 0, ddof=1).sum() for each in (own, wanted))
        ratio = (scatter * reference.copies + 1e-12) / (wanted_scatter + 1e-12)  # copies have masks of their own
        gap = norm(np.mean(own, 0) - np.mean(wanted, 0)) ** 2 / ((scatter + wanted_scatter) / draws + 1e-8)
        aligned = _aligned(*(np.array(each) @ sample(steady) for each in (own, wanted)))
        if 1 / SCATTER < ratio < SCATTER and aligned and gap < min(draws, GAP):  # few draws are held to less
            return blocks
        if not scatter and draws > DRAWS[1]:  # a few masks of a small tensor can agree by chance
            raise Failed("with dropout on, every step gives the same gradients, so nothing is dropped at random")
    if not aligned:
        raise Failed("with dropout on, the gradients point elsewhere than the reference's")
    if gap >= GAP:
        raise Failed(
            f"with dropout on, the gradients lie {gap**0.5:.1f} times as far from the reference's as chance allows"
        )
    raise Failed(f"with dropout on, the gradients' variance from step to step is {ratio:.2f} times the reference's")


def _aligned(own: Array, wanted: Array) -> bool:
    """Of each draw's extent along the gradient without dropout. Little of the scatter lies in any one direction."""
    chance = GAP * (own.var(ddof=1) + wanted.var(ddof=1)) / len(own) if len(own) > DRAWS[1] else 0
    return bool((own.mean() - wanted.mean()) ** 2 <= max(chance, (ALONG * wanted.mean()) ** 2))


def _places(gradient: Array) -> Array:
    used = np.flatnonzero(gradient)
    return used[:: -(-len(used) // SAMPLE)]
