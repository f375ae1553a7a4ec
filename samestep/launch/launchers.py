"""Where a case's workers run."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from samestep.environments.images.image import Image
from samestep.environments.installing import Environment, installation_costs, installed
from samestep.environments.manifest import Framework
from samestep.errors import Unavailable
from samestep.launch.container import ContainerSite
from samestep.launch.cores import CAN_PIN, usable_cores
from samestep.launch.nodes.launchers import EmulatedSite, HostsSite, check_nodes
from samestep.launch.workers import Worker, start_worker
from samestep.measure.case import Case
from samestep.measure.gpu import find_card
from samestep.results.records import Fields
from samestep.run.plan import Plan
from samestep.worker.contract import Job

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
        return installed(self.python)

    def start(self, job: Job) -> AbstractContextManager[Worker]:
        return start_worker(self.framework, self.python, job, self.deadline)

    def fields(self) -> Fields:
        return {"pinned": CAN_PIN} | installation_costs(self.python)


def check_machine(case: Case) -> None:
    """Raise Unavailable if this machine lacks the case's cores or GPU."""
    if (needed := case.threads * case.nodes) > (cores := len(usable_cores())):
        raise Unavailable(f"it needs {needed} physical cores, and this machine allows {cores}")
    if case.device == "gpu":
        find_card()


def local_python(case: Case, plan: Plan, announce: Announce) -> Path:
    """The user's own interpreter, or the framework's environment, installed if need be."""
    environment = Environment(case.framework, case.device, distributed=case.nodes > 1)
    return plan.pythons.get(case.framework.name) or environment.install(announce)


def site_for(case: Case, plan: Plan, announce: Announce) -> Site:
    """Make ready whatever the case needs, or raise NoTiming."""
    if case.nodes > 1 or plan.cluster.hosts:
        check_nodes(case)
    if plan.cluster.hosts:
        return HostsSite(case, plan.pythons.get(case.framework.name), plan.cluster, plan.deadline, announce)
    check_machine(case)
    if plan.engine:
        return ContainerSite(Image(plan.engine, case.framework, case.device), plan.deadline)
    python = local_python(case, plan, announce)
    if case.nodes > 1:
        cores = [usable_cores()[node * case.threads :][: case.threads] for node in range(case.nodes)]
        return EmulatedSite(case.framework, python, cores, plan.cluster, plan.deadline)
    return LocalSite(case.framework, python, plan.deadline)
