"""Where workers run, and the launcher that starts them there."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

from samestep.cache import digest
from samestep.environments.images.engine import Engine
from samestep.environments.images.image import Image
from samestep.environments.installing import Environment, installation_costs, installed
from samestep.environments.manifest import Framework
from samestep.errors import Unavailable
from samestep.launch.card import find_card
from samestep.launch.container import ContainerLauncher
from samestep.launch.cores import CAN_PIN, usable_cores
from samestep.launch.local import DEADLINE, start_worker
from samestep.launch.nodes.agent import efficiency_cores
from samestep.launch.nodes.launchers import EmulatedLauncher, HostsLauncher, check_nodes
from samestep.launch.nodes.settings import Settings
from samestep.launch.worker import Worker
from samestep.results.records import Fields
from samestep.worker.contract import Setup

Announce = Callable[[str], None]


class Launcher(Protocol):
    @property
    def identity(self) -> str:
        """Changes with the installed packages. The choice of a recipe is remembered under it."""

    def start(self, setup: Setup) -> AbstractContextManager[Worker]: ...

    def fields(self) -> Fields:
        """What a result says about where it ran. Any `notes` are to be added to the result's own."""


@dataclass(frozen=True)
class LocalLauncher:
    framework: Framework
    python: Path
    deadline: float

    @property
    def identity(self) -> str:
        return installed(self.python)

    def start(self, setup: Setup) -> AbstractContextManager[Worker]:
        return start_worker(self.framework, self.python, setup, self.deadline)

    def fields(self) -> Fields:
        return {"pinned": CAN_PIN} | installation_costs(self.python)


@dataclass(frozen=True)
class _Remarked:
    """A launcher whose results need a remark: its workers have unusual variables or cores."""

    launcher: Launcher
    notes: list[str]
    variables: Mapping[str, str]

    @property
    def identity(self) -> str:
        return f"{self.launcher.identity} {digest(dict(self.variables))}"

    def start(self, setup: Setup) -> AbstractContextManager[Worker]:
        return self.launcher.start(setup)

    def fields(self) -> Fields:
        fields = self.launcher.fields()
        return fields | {"notes": [*fields.get("notes", []), *self.notes]}


@dataclass(frozen=True)
class Places:
    """Where a run's workers run. By default that is on this machine, in environments that samestep installs."""

    pythons: Mapping[str, Path] = field(default_factory=dict)  # the user's own interpreters, by framework
    engine: Engine | None = None  # with --container
    cluster: Settings = field(default_factory=Settings)
    deadline: float = DEADLINE
    variables: Mapping[str, str] = field(default_factory=dict)  # from --env

    def launcher(
        self,
        framework: Framework,
        announce: Announce,
        *,
        device: str = "cpu",
        precision: str = "fp32",
        threads: int = 1,
        nodes: int = 1,
    ) -> Launcher:
        """Make ready whatever such workers need, or raise NoTiming."""
        variables, notes = dict(self.variables), []
        if device == "gpu" and nodes == 1 and not self.cluster.hosts:
            card = find_card()
            card.check_precision(precision)
            if framework.name not in self.pythons:  # the user's own build may have other kernels
                variables = card.variables_for(framework.manifest) | variables
        if variables:  # not their values, which may be secrets
            notes.append(f"The workers were given these environment variables: {', '.join(sorted(variables))}.")
        if not self.cluster.hosts and efficiency_cores().intersection(usable_cores()[: threads * nodes]):
            notes.append("Efficiency cores were used, which are slower than this processor's others.")
        framework = replace(framework, variables={**framework.variables, **variables})
        environment = Environment(framework, device, distributed=nodes > 1)
        launcher = self._launcher(environment, threads, nodes, announce)
        return _Remarked(launcher, notes, variables) if notes else launcher

    def _launcher(self, environment: Environment, threads: int, nodes: int, announce: Announce) -> Launcher:
        framework, cluster = environment.framework, self.cluster
        if nodes > 1 or cluster.hosts:
            check_nodes(environment)
        if cluster.hosts:
            python = self.pythons.get(framework.name)
            return HostsLauncher(environment, python, nodes, threads, cluster, self.deadline, announce)
        if (needed := threads * nodes) > len(cores := usable_cores()):
            raise Unavailable(f"it needs {needed} physical cores, and this machine allows {len(cores)}")
        if self.engine:
            return ContainerLauncher(Image(self.engine, framework, environment.device), self.deadline)
        python = self.python(environment, announce)
        if nodes > 1:
            shares = [cores[node * threads :][:threads] for node in range(nodes)]
            return EmulatedLauncher(framework, python, shares, cluster, self.deadline)
        return LocalLauncher(framework, python, self.deadline)

    def python(self, environment: Environment, announce: Announce) -> Path:
        """The user's own interpreter, or the framework's environment, installed if need be."""
        return self.pythons.get(environment.framework.name) or environment.install(announce)
