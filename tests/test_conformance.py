"""Every adapter, in every style and recipe, passes the same checks on the real framework."""

from contextlib import ExitStack

import pytest

from samestep.conformance.checks import CHECKS
from samestep.running.case import Case
from samestep.running.cores import usable_cores
from samestep.running.environments import Environment
from samestep.running.plan import choose_frameworks
from samestep.running.workers import start_worker


def combinations():
    threads = min(2, len(usable_cores()))
    for framework in choose_frameworks({}):
        for style in framework.manifest.styles:
            cases = [(Case(framework, check.workload, style, threads=threads), check) for check in CHECKS]
            ways = [(recipe, case, check) for case, check in cases for recipe in case.recipes()]
            for recipe, case, check in sorted(ways, key=lambda way: way[0]):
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
                current[key] = stack.enter_context(start_worker(case.framework, python, case.job(recipe)))
            return current[key]

        yield get


@pytest.mark.parametrize(("case", "recipe", "check"), list(combinations()))
def test_adapter_conforms(worker_for, case, recipe, check):
    worker = worker_for(case, recipe)
    try:
        check.run(worker, case.workload.problem)
    finally:
        print(worker.channel.log.read_text(errors="replace")[-6000:])
