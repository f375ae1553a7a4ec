"""A framework's folder: its manifest and its pins."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

import msgspec
from packaging.specifiers import SpecifierSet

from samestep import catalog
from samestep.cache import digest
from samestep.errors import BadInput, unknown
from samestep.reading import Record, at, convert, read_toml

Device = Literal["cpu", "gpu"]


class Recipe(Record, frozen=True):
    """One way to be `tuned`. Where several fit a case, a trial chooses."""

    about: str
    devices: tuple[Device, ...] = ("cpu", "gpu")
    with_layers: tuple[str, ...] = ()  # only for models with one of these kinds
    without_layers: tuple[str, ...] = ()  # only for models with none of these
    environment: dict[str, str] = msgspec.field(default_factory=dict)

    def fits(self, device: str, kinds: set[str]) -> bool:
        wanted = not self.with_layers or not kinds.isdisjoint(self.with_layers)
        return device in self.devices and wanted and kinds.isdisjoint(self.without_layers)


class Overview(Record, frozen=True):
    """Facts for the report."""

    core_language: str = ""
    bindings: str = ""
    platforms: str = ""
    maintenance: str = ""
    distributed_engine: str = ""


class GpuBuild(Record, frozen=True):
    """The limits of what requirements-gpu.txt installs."""

    own_index: bool = False  # it is only on its maker's package index
    newest_kernels: tuple[int, int] | None = None  # their compute capability, where it can't compile newer ones
    beyond_kernels: dict[str, str] = msgspec.field(default_factory=dict)  # variables for a card above that


class Manifest(Record, frozen=True):
    title: str
    precisions: dict[Device, tuple[Literal["fp32", "tf32", "bf16"], ...]]
    python: str = ">=3.11"
    styles: tuple[Literal["stock", "tuned"], ...] = ("stock", "tuned")
    uv_options: dict[Device, tuple[str, ...]] = msgspec.field(default_factory=dict)
    gpu_build: GpuBuild = msgspec.field(default_factory=GpuBuild)
    environment: dict[str, str] = msgspec.field(default_factory=dict)
    recipes: dict[str, Recipe] = msgspec.field(default_factory=dict)
    overview: Overview = Overview()


@dataclass(frozen=True)
class Framework:
    name: str
    folder: Path
    manifest: Manifest
    version: str = ""  # only where the user asked for one
    variables: Mapping[str, str] = field(default_factory=dict)  # for its workers, over those of the manifest

    @property
    def label(self) -> str:
        return f"{self.name}=={self.version}" if self.version else self.name

    @cached_property
    def source_digest(self) -> str:
        files = sorted([*self.folder.glob("*.py"), self.folder / "framework.toml"])
        return digest([file.read_bytes() for file in files])


def load_framework(choice: str) -> Framework:
    """From `NAME`, `NAME==VERSION` or a folder."""
    name, separator, version = choice.partition("==")
    folder = catalog.frameworks().get(name.lower(), Path(name).resolve())
    if not name or not (folder / "framework.toml").is_file():
        raise unknown("framework", name, catalog.frameworks(), ", or give a folder with a framework.toml")
    if separator and not re.fullmatch(r"\d[\w.+!]*", version):
        raise BadInput(f"{version!r} is not a version; write it like {name}==1.2.3")
    with at(f"{folder.name}/framework.toml"):
        manifest = convert(read_toml(folder / "framework.toml"), Manifest)
        try:
            SpecifierSet(manifest.python)
        except ValueError:
            raise BadInput(f'`python` takes a range like ">=3.11,<3.15", not {manifest.python!r}') from None
    if not (folder / "adapter.py").is_file():
        raise BadInput(f"{folder.name} has no adapter.py; see docs/adding-a-framework.md")
    return Framework(folder.name, folder, manifest, version)
