import pytest

from samestep.run.plan import choose_frameworks

TRAINERS = [each.name for each in choose_frameworks({}, "train")]


def trainers(*in_every_run):
    """As parameters, of which the others are exhaustive."""
    return [pytest.param(name, marks=[] if name in in_every_run else pytest.mark.exhaustive) for name in TRAINERS]
