"""What a framework's environment holds: the adapter's direct pins, and the pins of what those pull in."""

import contextlib
import re
from dataclasses import dataclass
from pathlib import Path

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet

from samestep.environments.manifest import Framework
from samestep.errors import Failed

_PIN = re.compile(
    r"^(?P<name>\w[\w.-]*)(?P<extras>\[.*?\])? *== *(?P<version>[^\s;]+)(?: *;(?P<marker>[^#\n]*))?", re.MULTILINE
)


@dataclass(frozen=True)
class Pins:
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
        """As the adapter's files have them."""
        if not self.requirements_file.exists():
            raise Failed(f"{self.framework.name} has no requirements.txt; add one, or use --python")
        engine = self.framework.folder / "requirements-nodes.txt"
        added = f"\n{engine.read_text()}" if self.distributed and engine.exists() else ""
        return self.requirements_file.read_text() + added

    @property
    def names(self) -> list[str]:
        return [pin["name"] for pin in _PIN.finditer(self.direct)]

    @property
    def transitive(self) -> str:
        return self.constraints_file.read_text() if self.constraints_file.exists() else ""

    @property
    def is_other_version(self) -> bool:
        asked = self.framework.version
        return bool(asked) and {pin["version"] for pin in self._own()} != {asked}

    @property
    def requirements(self) -> str:
        """The direct pins. Beside another version of the framework, the other packages may have to move too."""
        if not self.is_other_version:
            return self.direct
        if not (own := [pin.start() for pin in self._own()]):
            raise Failed(f"{self.framework.name}'s {self.requirements_file.name} has no name==version line to change")

        def rewritten(pin: re.Match[str]) -> str:
            version = f"=={self.framework.version}" if pin.start() in own else ""
            return pin["name"] + (pin["extras"] or "") + version + (f";{pin['marker']}" if pin["marker"] else "")

        return _PIN.sub(rewritten, self.direct)

    @property
    def fit_this_machine(self) -> bool:
        """False where markers rule the framework itself out."""
        own = self._own()
        return not own or any(not pin["marker"] or Marker(pin["marker"]).evaluate() for pin in own)

    def _own(self) -> list[re.Match[str]]:
        """The framework's own lines: the first, and those right after it that stand in for it on other platforms."""
        own: list[re.Match[str]] = []
        for pin in _PIN.finditer(self.direct):
            if own and not (own[0]["marker"] and pin["marker"]):
                break
            own.append(pin)
        return own


def is_version(reported: str, asked: str) -> bool:
    """As installers read `==`: 2.13.0+cpu is 2.13."""
    with contextlib.suppress(ValueError):
        return SpecifierSet(f"=={asked}").contains(reported, prereleases=True)
    return reported == asked
