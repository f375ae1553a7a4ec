"""A framework's environment on a real host, built there by uv as it is on this machine."""

import platform
from dataclasses import dataclass
from pathlib import Path

from samestep.environments import integrity
from samestep.environments.installing import Environment, complaint
from samestep.errors import Failed
from samestep.launch.nodes.agent import chunks
from samestep.launch.nodes.group import Group
from samestep.launch.nodes.node import Node


@dataclass(frozen=True)
class Installation:
    environment: Environment
    group: Group
    node: Node

    @property
    def folder(self) -> str:
        return f"{self.node.host.cache}/node-environments/{self.environment.folder.name}"

    @property
    def python(self) -> str:
        return f"{self.folder}/bin/python"

    @property
    def complete(self) -> bool:
        check = ["python3", "-I", "-c", Path(integrity.__file__).read_text(encoding="utf-8"), self.folder]
        return bool(self._ask("exists", path=f"{self.folder}/.complete")) and self._ask("run", command=check) is None

    def build(self) -> None:
        environment, uv = self.environment, [self._uv(), "--quiet", "--color", "never"]
        constraints = "" if environment.is_other_version else environment.transitive
        self.node.write(f"{self.node.host.scratch}/requirements.txt", [environment.requirements.encode()])
        self.node.write(f"{self.node.host.scratch}/constraints.txt", [constraints.encode()])
        base = "--python-preference", "system", "--python", environment.python_request
        listed = "-r", "requirements.txt", "-c", "constraints.txt"
        install = [*uv, "pip", "install", "--compile-bytecode", "--reinstall", "--python", self.python, *listed]
        said = self._ask("run", command=[*uv, "venv", "--no-project", "--allow-existing", *base, self.folder])
        # The options choose a vendor's own index, which a host behind a mirror may lack.
        if said is None and (not environment.options or self._ask("run", command=[*install, *environment.options])):
            said = self._ask("run", command=install)
        if said is None:
            freeze = [uv[0], "pip", "freeze", "--python", self.python]
            said = self._ask("run", command=["sh", "-c", '"$@" >"$0"', f"{self.folder}/{integrity.RESOLVED}", *freeze])
        if said is not None:
            raise Failed(f"{environment.framework.label} didn't install on {self.node}: {complaint(said)}")
        self.node.write(f"{self.folder}/.complete", [])
        self.group.settle()

    def _uv(self) -> str:
        """The host's own, or else a copy of this machine's."""
        from uv import find_uv_bin

        host = self.node.host
        if host.uv:
            return host.uv
        if host.platform != f"{platform.system()} {platform.machine()}":
            raise Failed(f"{self.node} runs {host.platform}, unlike this machine; install uv there, or use --python")
        self.node.write(copy := f"{host.scratch}/uv", chunks(Path(find_uv_bin())))
        return copy

    def _ask(self, request: str, **arguments: object) -> str | None:
        return self.group.ask_one(self.node, request, **arguments)
