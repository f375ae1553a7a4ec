"""The `name==version` lines of a requirements file. The first names the framework itself."""

import contextlib
import re

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet

_PIN = re.compile(
    r"^(?P<name>\w[\w.-]*)(?P<extras>\[.*?\])? *== *(?P<version>[^\s;]+)(?: *;(?P<marker>[^#\n]*))?", re.MULTILINE
)


def names(requirements: str) -> list[str]:
    return [pin["name"] for pin in _PIN.finditer(requirements)]


def own_versions(requirements: str) -> set[str]:
    return {pin["version"] for pin in _own(requirements)}


def with_version(requirements: str, version: str) -> str:
    """Beside another version of the framework, the other packages may have to move too, so they lose their pins."""
    own = [pin.start() for pin in _own(requirements)]

    def rewritten(pin: re.Match[str]) -> str:
        pinned = f"=={version}" if pin.start() in own else ""
        return pin["name"] + (pin["extras"] or "") + pinned + (f";{pin['marker']}" if pin["marker"] else "")

    return _PIN.sub(rewritten, requirements)


def fit_this_machine(requirements: str) -> bool:
    """False where markers rule the framework itself out."""
    own = _own(requirements)
    return not own or any(not pin["marker"] or Marker(pin["marker"]).evaluate() for pin in own)


def is_version(reported: str, asked: str) -> bool:
    """As installers read `==`: 2.13.0+cpu is 2.13."""
    with contextlib.suppress(ValueError):
        return SpecifierSet(f"=={asked}").contains(reported, prereleases=True)
    return reported == asked


def _own(requirements: str) -> list[re.Match[str]]:
    """The framework's own lines: the first, and those right after it that stand in for it on other platforms."""
    own: list[re.Match[str]] = []
    for pin in _PIN.finditer(requirements):
        if own and not (own[0]["marker"] and pin["marker"]):
            break
        own.append(pin)
    return own
