"""Every adapter, in every style and recipe, passes the same checks and seeded random graphs on the real framework."""

import os
from contextlib import ExitStack, nullcontext

import pytest
from random_graphs import random_problem

from samestep.environments.installing import Environment
from samestep.errors import Unsupported
from samestep.launch.cores import usable_cores
from samestep.launch.local import start_worker
from samestep.measure.case import Case
from samestep.run.conformance import Check, checks, workload
from samestep.run.plan import choose_frameworks
from samestep.verify.conformance.checks import predictions, steps_and_predictions
from samestep.verify.conformance.graphs import GRAPHS

FIRST, COUNT = map(int, os.environ.get("SAMESTEP_RANDOM_GRAPHS", "0,3").split(","))
LACKING = {("lite", "elementwise"): "Erf", ("lite", "channels-first"): "Pad", ("lite", "channels-last"): "Pad"}
IN_EVERY_RUN = {  # where each check waits for a compiler, the other checks are exhaustive
    "train-jax-stock": [*GRAPHS, "random0"],
    "train-jax-compiled-loop": ["convolutions", "recurrent", "dropout", "random0"],
    "train-jax-shard-per-core": ["residual", "heads"],
    "train-torch-compiled": ["linear", "dropout"],
    "train-tensorflow-stock": [*GRAPHS, "dropout", "random0"],
    "train-tensorflow-xla": ["mlp", "heads"],
    "train-mxnet-stock": [*GRAPHS, "dropout", "random0"],
    "infer-torch-frozen": ["residual"],
}


def combinations():
    seeds = range(FIRST, FIRST + COUNT)
    for task, run in (("train", steps_and_predictions), ("infer", predictions)):
        every = checks(task) + [Check(f"random{seed}", run, random_problem(seed)) for seed in seeds]
        for framework in choose_frameworks({}, task):
            for style in framework.manifest.styles:
                if style == "stock" and task != framework.manifest.tasks[0]:
                    continue  # its predictor has been checked with its trainer
                like = Case(framework, workload("linear", task), style, threads=min(2, len(usable_cores())))
                ways = [(recipe, check) for check in every for recipe in like.recipes(check.problem.graph)]
                for recipe, check in sorted(ways, key=lambda way: way[0]):
                    name = f"{task}-{framework.name}-{recipe or style}-{check.name}"
                    quick = check.name in IN_EVERY_RUN.get(name.removesuffix(f"-{check.name}"), [check.name])
                    yield pytest.param(like, recipe, check, id=name, marks=[] if quick else pytest.mark.exhaustive)


@pytest.fixture(scope="module")
def worker_for():
    """Neighbouring checks share a worker, so that a framework is imported once for each recipe."""
    with ExitStack() as stack:
        current = {}

        def get(case, recipe):
            key = case.framework.name, case.style, recipe
            if key not in current or current[key].channel.process.poll() is not None:
                stack.close()
                current.clear()
                python = Environment(case.framework, "cpu").install(print)
                current[key] = stack.enter_context(start_worker(case.framework, python, case.setup(recipe)))
            return current[key]

        yield get


@pytest.mark.parametrize(("case", "recipe", "check"), list(combinations()))
def test_adapter_conforms(worker_for, case, recipe, check):
    worker = worker_for(case, recipe)
    lacking = LACKING.get((recipe, check.name))
    try:
        with pytest.raises(Unsupported, match=f"has no {lacking}$") if lacking else nullcontext():
            check.run(worker, check.problem)
    finally:
        print(worker.channel.log.read_text(errors="replace")[-6000:])
