"""Every adapter, in every style and recipe, passes the same checks on the real framework."""

from contextlib import ExitStack
from dataclasses import replace

import pytest

from samestep.environments.installing import Environment
from samestep.launch.cores import usable_cores
from samestep.launch.local import start_worker
from samestep.measure.case import Case
from samestep.run.conformance import checks_by_recipe
from samestep.run.plan import choose_frameworks
from samestep.verify.conformance.checks import CHECKS


def combinations():
    threads = min(2, len(usable_cores()))
    for framework in choose_frameworks({}):
        for style in framework.manifest.styles:
            like = Case(framework, CHECKS[0].workload, style, threads=threads)
            for recipe, checks in checks_by_recipe(like).items():
                for check in checks:
                    case = replace(like, workload=check.workload)
                    yield pytest.param(case, recipe, check, id=f"{framework.name}-{recipe or style}-{check.name}")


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
    try:
        check.run(worker, case.workload.problem)
    finally:
        print(worker.channel.log.read_text(errors="replace")[-6000:])
