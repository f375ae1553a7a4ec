"""Runs every check on one adapter, style and device."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace

import msgspec

from samestep.errors import NoTiming
from samestep.launch.launchers import Announce
from samestep.measure.case import Case
from samestep.results.privacy import scrub
from samestep.results.records import Result
from samestep.run.launching import launcher_for
from samestep.run.plan import Plan
from samestep.verify.conformance.checks import CHECKS, Check


def check_adapter(like: Case, plan: Plan, announce: Announce) -> Iterator[Result]:
    """A result for each check and recipe, with the check's name as its model."""
    like = replace(like, precision="fp32")
    try:
        launcher = launcher_for(like, plan, announce)
    except NoTiming:
        return  # the case itself has given the reason
    for recipe, checks in checks_by_recipe(like).items():
        with ExitStack() as stack:  # one worker for as long as it passes, so that the framework is imported once
            worker = None
            for check in checks:
                announce(f"conformance of {like.framework.label} {recipe or like.style}: {check.name}")
                case, outcome = replace(like, workload=check.workload), {}
                try:
                    worker = worker or stack.enter_context(launcher.start(case.setup(recipe)))
                    check.run(worker, case.workload.problem)
                except NoTiming as error:
                    outcome, worker = {"status": error.status, "reason": scrub(str(error))}, None
                    stack.close()
                yield msgspec.structs.replace(case.blank_result(), model=check.name, recipe=recipe, **outcome)


def checks_by_recipe(like: Case) -> dict[str, list[Check]]:
    checks: dict[str, list[Check]] = {}
    for check in CHECKS:
        for recipe in replace(like, workload=check.workload).recipes():
            checks.setdefault(recipe, []).append(check)
    return checks
