"""Which examples train and which test, and in what order."""

from dataclasses import dataclass
from typing import Annotated

import msgspec
import numpy as np

from samestep.data.messages import counted
from samestep.data.source import Source
from samestep.errors import BadInput
from samestep.graph.records import Array


@dataclass(frozen=True)
class Split:
    train: Array  # the examples' numbers, shuffled
    test: Array
    note: str

    def parts(self) -> dict[str, Array]:
        return {"train": self.train, "test": self.test}


class Labelled(Source, frozen=True, kw_only=True):
    """A user's file or folder of labelled examples."""

    path: str
    test_share: Annotated[float, msgspec.Meta(gt=0, lt=1)] = 0.2

    def split(self, labels: Array, groups: Array | None = None, given: Array | None = None) -> Split:
        """Split by class, keeping each of `groups` whole; or as `given`, which marks the test examples."""
        random = np.random.default_rng(self.seed)
        regression = labels.dtype.kind == "f"
        if regression:
            labels = np.zeros(len(labels), int)
        if given is not None:
            tested, how = given, "as given"
        elif groups is not None:
            tested = _by_group(labels, groups, self.test_share, random)
            held, every = len(np.unique(groups[tested])), len(np.unique(groups))
            how = f"by group ({held:,} of {every:,} in the test part)"
        else:
            tested, how = (
                _by_class(labels, self.test_share, random),
                "at random" if regression else "stratified by class",
            )
        train, test = (random.permutation(np.flatnonzero(part)) for part in (~tested, tested))
        note = f"split {how}, seed {self.seed}: {len(train):,} training and {counted(len(test), 'test example')}"
        return Split(train, test, note)


def _by_class(labels: Array, share: float, random: np.random.Generator) -> Array:
    sizes = np.bincount(labels)
    if sizes.max() < 2:
        raise BadInput("each class has only one example, which leaves none to test on; add more")
    quotas = np.minimum(np.round(sizes * share), sizes - 1)  # every class stays in the training part
    if quotas.max() < 1:
        quotas[sizes.argmax()] = 1
    order = random.permutation(len(labels))
    order = order[np.argsort(labels[order], kind="stable")]
    ranks = np.arange(len(labels)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    tested = np.empty(len(labels), bool)
    tested[order] = ranks < np.repeat(quotas, sizes)
    return tested


def _by_group(labels: Array, groups: Array, share: float, random: np.random.Generator) -> Array:
    """Take groups in a random order, each if it brings the classes nearer to their share."""
    sizes = np.bincount(labels)
    _, group_sizes = np.unique(groups, return_counts=True)
    members = np.split(np.argsort(groups, kind="stable"), np.cumsum(group_sizes)[:-1])
    tested, taken = np.zeros(len(labels), bool), np.zeros_like(sizes)
    spare = []  # groups without which every class is still trained
    for group in random.permutation(len(members)):
        classes, counts = np.unique(labels[members[group]], return_counts=True)
        if (taken[classes] + counts < sizes[classes]).all():
            spare.append(members[group])
            lacking = sizes[classes] * share - taken[classes]
            if (((lacking - counts) ** 2 - lacking**2) / sizes[classes]).sum() < 0:
                tested[members[group]] = True
                taken[classes] += counts
    if not spare:
        raise BadInput(
            f"none of its {counted(len(members), 'group')} can be held out for testing, "
            "as a class would then have no training example; add groups"
        )
    if not tested.any():
        tested[min(spare, key=len)] = True
    return tested
