"""Where a case's workers run."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from samestep.contract import Job
from samestep.errors import Unavailable
from samestep.results.records import Fields
from samestep.running.case import Case
from samestep.running.cores import CAN_PIN, usable_cores
from samestep.running.environments import Environment
from samestep.running.gpu import find_card
from samestep.running.plan import Plan
from samestep.running.workers import Worker, start_worker
from samestep.specs.framework import Framework

Announce = Callable[[str], None]


class Site(Protocol):
    @property
    def identity(self) -> str:
        """Changes with the installed packages. The choice of a recipe is remembered under it."""

    def start(self, job: Job) -> AbstractContextManager[Worker]: ...

    def fields(self) -> Fields:
        """What a result says about where it ran."""


@dataclass(frozen=True)
class LocalSite:
    framework: Framework
    python: Path
    deadline: float

    @property
    def identity(self) -> str:
        installed = self.python.parents[1].glob("lib/python*/site-packages/*.dist-info")
        return " ".join([str(self.python), *sorted(each.name for each in installed)])

    def start(self, job: Job) -> AbstractContextManager[Worker]:
        return start_worker(self.framework, self.python, job, self.deadline)

    def fields(self) -> Fields:
        return {"pinned": CAN_PIN}


def check_machine(case: Case) -> None:
    """Raise Unavailable if this machine lacks the case's cores or GPU."""
    if (needed := case.threads * case.nodes) > (cores := len(usable_cores())):
        raise Unavailable(f"it needs {needed} physical cores, and this machine allows {cores}")
    if case.device == "gpu":
        find_card()


def local_python(case: Case, plan: Plan, announce: Announce) -> Path:
    """The user's own interpreter, or the framework's environment, installed if need be."""
    return plan.pythons.get(case.framework.name) or Environment(case.framework, case.device).install(announce)


def site_for(case: Case, plan: Plan, announce: Announce) -> Site:
    """Make ready whatever the case needs, or raise NoTiming."""
    check_machine(case)
    return LocalSite(case.framework, local_python(case, plan, announce), plan.deadline)
