"""A virtual environment for each framework, built by uv on first use."""

import json
import os
import platform
import re
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache as remembered
from pathlib import Path

from packaging.specifiers import SpecifierSet

from samestep import cache
from samestep.environments import pins
from samestep.environments.integrity import RESOLVED, is_whole
from samestep.environments.manifest import Framework
from samestep.errors import Failed, Unavailable
from samestep.results.records import Fields
from samestep.tether import tethered

_PIP_SETTINGS = {"PIP_FIND_LINKS": "UV_FIND_LINKS", "PIP_INDEX_URL": "UV_DEFAULT_INDEX"}  # uv ignores pip's
_UV_SETTINGS = ("UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_STRATEGY", "UV_FIND_LINKS")
_RECORD = "installation.json"
_NO_BUILD = r"no wheels with a matching (platform|Python \w+) tag|No interpreter found|Failed to download .*cpython"


@dataclass(frozen=True)
class Environment:
    framework: Framework
    device: str
    distributed: bool = False

    @property
    def requirements_file(self) -> Path:
        special = self.framework.folder / f"requirements-{self.device}.txt"
        return special if special.exists() else self.framework.folder / "requirements.txt"

    @property
    def constraints_file(self) -> Path:
        return self.requirements_file.with_name(self.requirements_file.name.replace("requirements", "constraints"))

    @property
    def direct(self) -> str:
        """The pins as the adapter's files have them, and the packages that the user has added."""
        if not self.requirements_file.exists():
            raise Failed(f"{self.framework.name} has no requirements.txt; add one, or use --python")
        engine = self.framework.folder / "requirements-nodes.txt"
        added = f"\n{engine.read_text()}" if self.distributed and engine.exists() else ""
        return self.requirements_file.read_text() + added + "".join(f"\n{each}" for each in self.framework.packages)

    @property
    def transitive(self) -> str:
        """The pins of what the direct ones pull in."""
        return self.constraints_file.read_text() if self.constraints_file.exists() else ""

    @property
    def is_other_version(self) -> bool:
        asked = self.framework.version
        return bool(asked) and pins.own_versions(self.direct) != {asked}

    @property
    def requirements(self) -> str:
        """The direct pins, with the version that was asked for."""
        if not self.is_other_version:
            return self.direct
        if not pins.own_versions(self.direct):
            raise Failed(f"{self.framework.name}'s {self.requirements_file.name} has no name==version line to change")
        return pins.with_version(self.direct, self.framework.version)

    @property
    def contents(self) -> str:
        """Changes with what is to be installed, and is the same on every machine."""
        return cache.digest(self.requirements, self.direct, self.transitive, self.options)

    @property
    def folder(self) -> Path:
        key = cache.digest(self.contents, self.python_request, platform.machine(), *filter(None, [self.index]))
        return environments_folder() / f"{self.framework.name}-{self.device}-{key}"

    @property
    def python(self) -> Path:
        return self.folder / "bin/python"

    def install(self, announce: Callable[[str], None]) -> Path:
        """The interpreter, after building the environment if it is missing or damaged."""

        def build(folder: Path) -> None:
            announce(" with ".join([f"installing {self.framework.label}", *self.framework.packages[:1]]))
            self._build(folder)

        cache.built(self.folder, build, _is_whole)
        return self.python

    @property
    def python_request(self) -> str:
        wanted = self.framework.manifest.python
        return ".".join(map(str, sys.version_info[:2])) if platform.python_version() in SpecifierSet(wanted) else wanted

    @property
    def options(self) -> tuple[str, ...]:
        return self.framework.manifest.uv_options.get(self.device, ())  # type: ignore[call-overload]

    @property
    def index_variable(self) -> str:
        """The variable that names the maker's own package index, if the build is only there."""
        needed = self.device == "gpu" and self.framework.manifest.gpu_build.own_index
        return "SAMESTEP_INDEX_" + re.sub(r"\W", "_", self.framework.name.upper()) if needed else ""

    @property
    def index(self) -> str:
        return os.environ.get(self.index_variable, "")

    @property
    def sources(self) -> dict[str, str]:
        """uv's settings for this environment alone."""
        settings = uv_settings()
        if self.index:  # it also lists a few versions of NumPy and others, and by default uv would look no further
            indexes = f"{self.index} {settings.get('UV_INDEX', '')}".strip()
            settings |= {"UV_INDEX": indexes, "UV_INDEX_STRATEGY": "unsafe-first-match"}
        return settings

    def resolve(self, folder: Path, python: Path) -> tuple[str, ...]:
        """Write the list of packages for this interpreter into `folder`.

        Returns the arguments with which `uv pip install` installs them, from within that folder.
        """
        if not pins.fit_this_machine(self.direct):
            raise Unavailable(f"{self.framework.manifest.title} has no build for {_platform()}")
        (folder / "requirements.txt").write_text(self.requirements)
        command = ["pip", "compile", "--no-header", "--python", str(python), "requirements.txt", "-o", RESOLVED]
        if self.is_other_version:  # uv keeps what its output already holds where it can, so little else changes
            (folder / RESOLVED).write_text(f"{self.direct}\n{self.transitive}")
            command += ["--only-binary", ":all:"]  # a build from source takes long, and times this machine's compiler
        else:
            (folder / "constraints.txt").write_text(f"# From {self.constraints_file.name}\n{self.transitive}")
            command += ["-c", "constraints.txt"]
        listed = "-r", "requirements.txt", "-c", RESOLVED
        # The options choose a vendor's own index, which a machine that has its own source of wheels may lack.
        if self.options and not any(name in os.environ for pair in _PIP_SETTINGS.items() for name in pair):
            try:
                self._uv(folder, *command, *self.options)
                return *listed, *self.options
            except Failed:
                pass
        self._uv(folder, *command)
        return listed

    def _build(self, folder: Path) -> None:
        began = time.perf_counter()
        own = platform.python_version() in SpecifierSet(self.framework.manifest.python)
        base = sys.executable if own else self.python_request
        self._uv(folder, "venv", "--no-project", "--python-preference", "system", "--python", base, str(folder))
        listed = self.resolve(folder, self.python)
        self._uv(folder, "pip", "install", "--compile-bytecode", "--python", str(self.python), *listed)
        record = {
            "install_seconds": time.perf_counter() - began,
            "install_bytes": folder_bytes(folder),
            "source": str(self.framework.folder),
            "added": self.framework.packages,
            "other_version": self.framework.version if self.is_other_version else "",
        }
        (folder / _RECORD).write_text(json.dumps(record))

    def _uv(self, folder: Path, *arguments: str) -> None:
        if (said := run_uv(folder, *arguments, environment=os.environ | self.sources)) is None:
            return
        if not self.framework.version and re.search(_NO_BUILD, said):
            raise Unavailable(f"{self.framework.label} has no build for {_platform()}: {said}")
        if self.index_variable and not self.index and "No solution found" in said:
            raise Unavailable(
                f"{self.framework.manifest.title}'s GPU build is only on its maker's own package index; "
                f"set {self.index_variable} to the address that its installation guide gives for your CUDA version"
            )
        raise Failed(f"{self.framework.label} didn't install: {said}")


def _is_whole(folder: Path) -> bool:
    return _was_whole(folder, (folder / ".complete").stat().st_mtime_ns)


@remembered
def _was_whole(folder: Path, build: int) -> bool:
    """Once for each build, since looking takes up to a third of a second, and every case asks."""
    return is_whole(folder)


def environments_folder() -> Path:
    return cache.root() / "environments"


def uv_settings() -> dict[str, str]:
    """Where the user has told uv, or else pip, to find packages."""
    from_pip = {ours: ",".join(os.environ[pips].split()) for pips, ours in _PIP_SETTINGS.items() if pips in os.environ}
    return from_pip | {name: os.environ[name] for name in _UV_SETTINGS if name in os.environ}


def run_uv(folder: Path, *arguments: str, environment: Mapping[str, str] | None = None) -> str | None:
    """uv's complaint, if it has one."""
    from uv import find_uv_bin

    command = [find_uv_bin(), "--quiet", "--color", "never", *arguments]
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with tethered(command, env=environment, cwd=folder, **streams) as uv:  # or it would write into the next run's build
        said = uv.communicate()[1].decode(errors="replace")
    return (complaint(said) or f"uv ended with status {uv.returncode}") if uv.returncode else None


def complaint(printed: str) -> str:
    """uv's error on one line."""
    return " ".join(printed.translate(dict.fromkeys(map(ord, "×├╰─▶│"))).split()).removeprefix("error: ")[:400]


def installed(python: Path) -> str:
    """Changes with an interpreter's packages."""
    packages = python.parents[1].glob("lib/python*/site-packages/*.dist-info")
    return " ".join([str(python), *sorted(each.name for each in packages)])


def installation(folder: Path) -> Fields:
    """What was noted when this environment was built. Nothing for a user's own."""
    return json.loads((folder / _RECORD).read_text()) if (folder / _RECORD).exists() else {}


def installation_costs(python: Path) -> Fields:
    record = installation(python.parents[1])
    return {name: record.get(name) for name in ("install_seconds", "install_bytes")}


def folder_bytes(folder: Path) -> int:
    return sum(Path(parent, name).lstat().st_size for parent, _, names in os.walk(folder) for name in names)


def _platform() -> str:
    return f"{platform.system().replace('Darwin', 'macOS')} on {platform.machine()}"
