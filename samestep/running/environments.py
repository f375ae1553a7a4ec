"""A virtual environment for each framework, built by uv on first use."""

import os
import platform
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from packaging.specifiers import SpecifierSet

from samestep import cache
from samestep.errors import Failed
from samestep.specs.framework import Framework

_PIP_SETTINGS = {"PIP_FIND_LINKS": "UV_FIND_LINKS", "PIP_INDEX_URL": "UV_DEFAULT_INDEX"}  # uv ignores pip's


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
    def requirements(self) -> str:
        if not self.requirements_file.exists():
            raise Failed(f"{self.framework.name} has no requirements.txt; add one, or use --python")
        engine = self.framework.folder / "requirements-nodes.txt"
        return self.requirements_file.read_text() + (engine.read_text() if self.distributed and engine.exists() else "")

    @property
    def folder(self) -> Path:
        key = cache.digest(self.requirements, self.python_request, self.options, platform.machine())
        return cache.root() / "environments" / f"{self.framework.name}-{self.device}-{key}"

    @property
    def python(self) -> Path:
        return self.folder / "bin/python"

    def install(self, announce: Callable[[str], None]) -> Path:
        """The interpreter, after building the environment if need be."""
        if cache.is_built(self.folder) and not self.python.exists():  # its base Python was removed
            cache.discard(self.folder)
        if not cache.is_built(self.folder):
            announce(f"installing {self.framework.label}")
            cache.built(self.folder, self._build)
        return self.python

    @property
    def python_request(self) -> str:
        wanted = self.framework.manifest.python
        return ".".join(map(str, sys.version_info[:2])) if platform.python_version() in SpecifierSet(wanted) else wanted

    @property
    def options(self) -> tuple[str, ...]:
        return self.framework.manifest.uv_options.get(self.device, ())  # type: ignore[call-overload]

    def _build(self, folder: Path) -> None:
        own = platform.python_version() in SpecifierSet(self.framework.manifest.python)
        base = sys.executable if own else self.python_request
        self._uv("venv", "--no-project", "--python-preference", "system", "--python", base, str(folder))
        (folder / "requirements.txt").write_text(self.requirements)
        install = (
            "pip",
            "install",
            "--compile-bytecode",
            "--python",
            str(self.python),
            "-r",
            "requirements.txt",
        )
        # The options choose a vendor's own index, which a machine that has its own source of wheels may lack.
        if self.options and not any(name in os.environ for pair in _PIP_SETTINGS.items() for name in pair):
            try:
                return self._uv(*install, *self.options)
            except Failed:
                pass
        return self._uv(*install)

    def _uv(self, *arguments: str) -> None:
        from uv import find_uv_bin

        settings = {
            ours: ",".join(os.environ[pips].split()) for pips, ours in _PIP_SETTINGS.items() if pips in os.environ
        }
        done = subprocess.run(
            [find_uv_bin(), "--quiet", "--color", "never", *arguments],
            env=settings | dict(os.environ),
            cwd=self.folder,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise Failed(f"{self.framework.label} didn't install: {complaint(done.stderr)}")


def complaint(printed: str) -> str:
    """uv's error on one line."""
    return " ".join(printed.translate(dict.fromkeys(map(ord, "×├╰─▶│"))).split())[:400]


def installed(python: Path) -> str:
    """Changes with an interpreter's packages."""
    packages = python.parents[1].glob("lib/python*/site-packages/*.dist-info")
    return " ".join([str(python), *sorted(each.name for each in packages)])
