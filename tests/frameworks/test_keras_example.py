"""The example that users copy passes what `samestep verify` asks of a framework of their own."""

from pathlib import Path

import pytest

from samestep.environments.manifest import load_framework
from samestep.run.conformance import checks
from samestep.run.launching import launcher_for
from samestep.run.plan import make_plan

KERAS = str(Path(__file__).parents[2] / "examples" / "keras")
QUICKEST = "torch"  # it compiles nothing
WAYS = [
    pytest.param(recipe, id=recipe or "stock", marks=() if recipe == QUICKEST else pytest.mark.exhaustive)
    for recipe in ["", *load_framework(KERAS).manifest.recipes]
]


@pytest.mark.parametrize("recipe", WAYS)
def test_keras_conforms(recipe):
    plan = make_plan({"framework": KERAS, "model": "lr", "style": "tuned" if recipe else "stock", "threads": 1})
    (case,) = plan.cases
    with launcher_for(case, plan, print).start(case.setup(recipe)) as worker:
        for check in checks():
            print(check.name)
            check.run(worker, check.problem)
