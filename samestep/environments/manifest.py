"""A framework's folder: its manifest and its pins."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Literal

import msgspec
from packaging.specifiers import SpecifierSet

from samestep import catalog
from samestep.cache import digest
from samestep.errors import BadInput, unknown
from samestep.graph.building import OPERATORS
from samestep.graph.records import Graph
from samestep.graph.rewrites import REWRITES, rewritten
from samestep.reading import Record, at, convert, read_toml
from samestep.results.records import Task

CONTRACT = 2
STOCK = "stock"
"""As a recipe of `tuned`: the stock code itself, for a case in which it beats the others."""
Device = Literal["cpu", "gpu"]


class Recipe(Record, frozen=True):
    """One way to be `tuned`. Where several fit a case, a trial chooses."""

    about: str
    task: Task = "train"
    devices: tuple[Device, ...] = ("cpu", "gpu")
    with_operators: tuple[str, ...] = ()  # only for models with one of these
    without_operators: tuple[str, ...] = ()  # only for models with none of these, or none left after the rewrites
    rewrites: tuple[str, ...] = ()  # after the manifest's own
    sharded: bool = False  # the graph is for one core's share of a batch
    environment: dict[str, str] = msgspec.field(default_factory=dict)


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
    contract: int
    title: str
    precisions: dict[Device, tuple[Literal["fp32", "tf32", "bf16"], ...]]
    python: str = ">=3.11"
    styles: tuple[Literal["stock", "tuned"], ...] = ("stock", "tuned")
    tasks: tuple[Task, ...] = ("train", "infer")
    reads_onnx: bool = False  # its predictor gets a file instead of weights
    uv_options: dict[Device, tuple[str, ...]] = msgspec.field(default_factory=dict)
    gpu_build: GpuBuild = msgspec.field(default_factory=GpuBuild)
    environment: dict[str, str] = msgspec.field(default_factory=dict)
    rewrites: tuple[str, ...] = ()  # for every style
    recipes: dict[str, Recipe] = msgspec.field(default_factory=dict)
    overview: Overview = Overview()

    def rewrites_for(self, recipe: str) -> tuple[str, ...]:
        return self.rewrites + (self.recipes[recipe].rewrites if recipe else ())

    def fits(self, name: str, task: Task, device: str, graph: Graph) -> bool:
        recipe = self.recipes[name]
        wanted = not recipe.with_operators or not graph.operators.isdisjoint(recipe.with_operators)
        if not (task == recipe.task and device in recipe.devices and wanted):
            return False
        unwanted = graph.operators.intersection(recipe.without_operators)
        return not unwanted or unwanted.isdisjoint(_operators_after(graph, self.rewrites_for(name)))


@lru_cache(maxsize=256)
def _operators_after(graph: Graph, rewrites: tuple[str, ...]) -> frozenset[str]:
    return rewritten(graph, rewrites).operators


@dataclass(frozen=True)
class Framework:
    name: str
    folder: Path
    manifest: Manifest
    version: str = ""  # only where the user asked for one
    variables: Mapping[str, str] = field(default_factory=dict)  # for its workers, over those of the manifest
    packages: tuple[str, ...] = ()  # added for the user's own code, as lines of a requirements file
    mounts: tuple[Path, ...] = ()  # the folders of that code, which a container must see

    @property
    def label(self) -> str:
        return f"{self.name}=={self.version}" if self.version else self.name

    @cached_property
    def source_digest(self) -> str:
        files = sorted([*self.folder.glob("*.py"), *self.folder.glob("importing/*.py"), self.folder / "framework.toml"])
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
        manifest = _checked(read_toml(folder / "framework.toml"))
    if not (folder / "adapter.py").is_file():
        raise BadInput(f"{folder.name} has no adapter.py; see docs/adding-a-framework.md")
    return Framework(folder.name, folder, manifest, version)


def _checked(table: dict[str, Any]) -> Manifest:
    if table.get("contract") != CONTRACT:
        raise BadInput(
            f"adapters now get a graph instead of layers, and this one doesn't say `contract = {CONTRACT}`; "
            "CHANGELOG.md tells how to move it over"
        )
    manifest = convert(table, Manifest)
    try:
        SpecifierSet(manifest.python)
    except ValueError:
        raise BadInput(f'`python` takes a range like ">=3.11,<3.15", not {manifest.python!r}') from None
    for name in {
        name for recipe in ("", *manifest.recipes) for name in manifest.rewrites_for(recipe)
    } - REWRITES.keys():
        raise unknown("rewrite", name, REWRITES)
    if STOCK in manifest.recipes:
        raise BadInput(f"a recipe can't be called {STOCK}, which stands for the stock style")
    for recipe in manifest.recipes.values():
        for name in {*recipe.with_operators, *recipe.without_operators} - OPERATORS.keys():
            raise unknown("operator", name, sorted(OPERATORS))
    return manifest
