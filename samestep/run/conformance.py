"""Runs every check on one adapter, style and device."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache as remembered

import msgspec

from samestep.errors import NoTiming
from samestep.launch.launchers import Announce
from samestep.launch.problem import Problem
from samestep.launch.worker import Worker
from samestep.measure.case import Case, Workload
from samestep.results.privacy import scrub
from samestep.results.records import Result, Task
from samestep.run.launching import launcher_for
from samestep.run.plan import Plan
from samestep.run.workloads import choose_workloads
from samestep.verify.conformance.checks import MODELS, own_dropout, predictions, steps_and_predictions
from samestep.verify.conformance.graphs import GRAPHS, sketched


@dataclass(frozen=True)
class Check:
    name: str
    run: Callable[[Worker, Problem], None]
    problem: Problem


@remembered
def workload(model: str, task: Task = "train") -> Workload:
    return replace(choose_workloads({"model": MODELS / f"{model}.toml"})[0], task=task)


@remembered
def checks(task: Task = "train") -> list[Check]:
    problems = {file.stem: workload(file.stem).problem for file in sorted(MODELS.glob("*.toml"))}
    problems |= {name: sketched(*each) for name, each in GRAPHS.items()}
    usual, special = (predictions, {}) if task == "infer" else (steps_and_predictions, {"dropout": own_dropout})
    return [Check(name, special.get(name, usual), problem) for name, problem in problems.items()]


def check_adapter(like: Case, plan: Plan, announce: Announce) -> Iterator[Result]:
    """A result for each check and recipe, with the check's name as its model."""
    like = replace(like, precision="fp32")
    try:
        launcher = launcher_for(like, plan, announce)
    except NoTiming:
        return  # the case itself has given the reason
    for recipe, fitting in checks_by_recipe(like).items():
        with ExitStack() as stack:  # one worker for as long as it passes, so that the framework is imported once
            worker = None
            for check in fitting:
                announce(f"conformance of {like.framework.label} {recipe or like.style}: {check.name}")
                outcome = {}
                try:
                    worker = worker or stack.enter_context(launcher.start(like.setup(recipe)))
                    check.run(worker, check.problem)
                except NoTiming as error:
                    outcome, worker = {"status": error.status, "reason": scrub(str(error))}, None
                    stack.close()
                yield msgspec.structs.replace(like.blank_result(), model=check.name, recipe=recipe, **outcome)


def checks_by_recipe(like: Case) -> dict[str, list[Check]]:
    fitting: dict[str, list[Check]] = {}
    for check in checks(like.workload.task):
        for recipe in like.recipes(check.problem.graph):
            fitting.setdefault(recipe, []).append(check)
    return fitting
