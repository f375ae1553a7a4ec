"""The launchers of workers on several nodes: namespaces on this machine, or real hosts."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from samestep.environments.installing import Environment, installed
from samestep.environments.manifest import Framework
from samestep.errors import Unavailable, Unsupported
from samestep.launch.nodes.group import Group, open_group
from samestep.launch.nodes.installing import Installation
from samestep.launch.nodes.namespaces import emulated_network
from samestep.launch.nodes.settings import Settings
from samestep.launch.nodes.team import Team
from samestep.launch.worker import Worker
from samestep.results.records import Fields
from samestep.tether import scratch_folder
from samestep.worker.contract import Setup


def check_nodes(environment: Environment) -> None:
    """Raise Unsupported if it can't run on nodes."""
    framework = environment.framework
    if environment.device != "cpu":
        raise Unsupported("nodes train on their CPUs; leave out --nodes and --hosts to time a GPU")
    if environment.distributed and not (framework.folder / "distributed.py").is_file():
        raise Unsupported(f"{framework.manifest.title} has no distributed.py; see docs/several-machines.md")


@dataclass(frozen=True)
class EmulatedLauncher:
    framework: Framework
    python: Path
    cores: Sequence[Sequence[int]]  # of each node
    settings: Settings
    deadline: float

    @property
    def identity(self) -> str:
        return f"{installed(self.python)} {self.settings.link}"

    @contextmanager
    def start(self, setup: Setup) -> Iterator[Worker]:
        setup, settings = replace(setup, nodes=len(self.cores)), self.settings
        with scratch_folder() as scratch, emulated_network(setup.nodes, settings.link, scratch) as network:
            prefixes = [[*network.node(number + 1), "env", f"TMPDIR={scratch}"] for number in range(setup.nodes)]
            with open_group(prefixes, (), sys.executable, settings.patience, scratch, self.framework.label) as group:
                team = Team(group, self.framework, scratch)
                team.spawn(setup, [str(self.python)] * setup.nodes, self.cores)
                yield Worker(team, self.framework, setup, scratch, self.deadline)

    def fields(self) -> Fields:
        return {"link": self.settings.link}


class HostsLauncher:
    """The first `nodes` of the hosts. One node runs there too, so that the speed-up compares like with like."""

    def __init__(
        self,
        environment: Environment,
        python: Path | None,
        nodes: int,
        threads: int,
        settings: Settings,
        deadline: float,
        announce: Callable[[str], None],
    ) -> None:
        """Reach the hosts and install what they lack, or raise NoTiming."""
        self.framework, self.settings, self.deadline = environment.framework, settings, deadline
        self.hosts, self.pythons = settings.hosts[:nodes], []
        with scratch_folder() as scratch, self._open(scratch) as group:
            for node, host in zip(group.nodes, self.hosts, strict=True):  # in turn, as they may share a home folder
                if threads > (cores := len(node.host.cores)):
                    raise Unavailable(f"it needs {threads} physical cores a node, and {node} allows {cores}")
                installation = Installation(environment, group, node)
                if not python and not installation.complete:
                    announce(f"installing {self.framework.label} on {host}")
                    installation.build()
                self.pythons.append(str(python or installation.python))
            self.processors = list(dict.fromkeys(node.host.processor for node in group.nodes))

    @property
    def identity(self) -> str:
        return " ".join([*self.hosts, *self.pythons, *self.processors])

    @contextmanager
    def start(self, setup: Setup) -> Iterator[Worker]:
        setup = replace(setup, nodes=len(self.hosts))
        with scratch_folder() as scratch, self._open(scratch) as group:
            team = Team(group, self.framework, scratch)
            team.spawn(setup, self.pythons, [node.host.cores[: setup.threads] for node in group.nodes])
            yield Worker(team, self.framework, setup, scratch, self.deadline)

    def fields(self) -> Fields:
        note = f"The nodes are real hosts ({', '.join(self.processors)}), not the machine that started the run."
        return {"notes": [note]}

    @contextmanager
    def _open(self, scratch: Path) -> Iterator[Group]:
        prefixes, label = [self.settings.prefix(host) for host in self.hosts], self.framework.label
        with open_group(prefixes, self.hosts, "python3", self.settings.patience, scratch, label) as group:
            yield group
