"""Digests of everything that a case's speed depends on, beside the model and the settings."""

import hashlib
import json
import os
import platform
import re
import subprocess
from collections.abc import Iterator
from functools import cache as remembered
from pathlib import Path
from urllib.parse import unquote, urlparse

import xxhash

import samestep
from samestep.cache import digest
from samestep.environments.installing import Environment
from samestep.launch.card import find_card
from samestep.launch.launchers import Launcher, Places
from samestep.launch.local import INHERITED
from samestep.measure.case import Case
from samestep.results.machine import this_machine
from samestep.results.records import Fingerprint
from samestep.worker.contract import OWN_STYLES

_TIMED_CODE = "worker/**/*.py", "graph/**/*.py", "importers/**/*.py", "measure/sampling.py", "launch/*.py"
_PACKAGE_CODE = {".py", ".pth", ".so", ".dylib"}
# An adapter's folder may also hold the user's data, and what runs there have written.
_NOT_CODE = {".csv", ".tsv", ".parquet", ".jsonl", ".xlsx", ".svm", ".npy", ".npz", ".safetensors", ".gz", ".zip"}
_NOT_CODE |= {".png", ".jpg", ".jpeg", ".svg", ".html", ".md", ".log"}
_ASK_INTERPRETER = "import json, sys; print(json.dumps([sys.version, sys.prefix, sys.base_prefix, *sys.path]))"


class Fingerprints:
    """For one run, within which each folder and interpreter is read once."""

    def __init__(self, places: Places) -> None:
        self.places = places
        self._adapter, self._interpreter = remembered(_adapter), remembered(_interpreter)

    def of(self, case: Case, launcher: Launcher) -> Fingerprint | None:
        """None where it can't be known, as on other hosts."""
        if self.places.cluster.hosts:
            return None
        places, folder = self.places, case.framework.folder
        environment = Environment(case.framework, case.device, distributed=case.nodes > 1)
        python = places.pythons.get(case.framework.name) or environment.python
        try:
            searched = places.variables.get("PYTHONPATH", "")
            interpreter = digest(launcher.identity) if places.engine else self._interpreter(python, searched, folder)
            modules, others = model_files(case)  # they may be edited without changing the graph
            return Fingerprint(
                system=self._system(case),
                adapter=self._adapter(folder),
                interpreter=digest(interpreter, list(map(_content, others))),
                model=digest([(file.name, _content(file)) for file in modules]) if modules else "",
            )
        except (OSError, ValueError, subprocess.SubprocessError):  # the worker will say what is wrong with it
            return None

    def _system(self, case: Case) -> str:
        settings = {
            name: os.environ.get(name) for name in INHERITED if name not in ("PATH", "TMPDIR", "LANG", "LC_ALL")
        }
        card = find_card() if case.device == "gpu" else None
        machine = this_machine().identity, platform.release(), platform.libc_ver(), card and (card.name, card.driver)
        where = bool(self.places.engine), case.nodes > 1 and self.places.cluster, self.places.variables
        return digest(machine, settings, where, _own_code())


def adapter_files(folder: Path) -> list[Path]:
    return [file for file in _files(folder) if file.suffix.lower() not in _NOT_CODE]


def model_files(case: Case) -> tuple[list[Path], list[Path]]:
    """Where the user's own object is trained: the modules in their folders, and the other files that it needs."""
    if case.style not in OWN_STYLES or not (original := case.workload.network.original):
        return [], []
    harness = Path(samestep.__file__).parent, original.framework.folder
    unpackaged = (Path(file) for file in original.files if not re.search(r"/lib(64)?/python\d|-packages/", file))
    files = [file for file in unpackaged if file.is_file() and not any(map(file.is_relative_to, harness))]
    near = [file for file in files if any(map(file.is_relative_to, original.framework.mounts))]
    modules = [file for file in near if file.suffix == ".py"]
    return modules, [file for file in files if file not in modules and (file in near or file.suffix == ".py")]


def _adapter(folder: Path) -> str:
    return digest([(str(file.relative_to(folder)), _content(file)) for file in adapter_files(folder)])


@remembered
def _own_code() -> str:
    package = Path(samestep.__file__).parent
    return digest([_content(file) for pattern in _TIMED_CODE for file in sorted(package.glob(pattern))])


def _interpreter(python: Path, searched: str, adapter: Path) -> str:
    """The same after a fresh installation of the same packages, and different after any edit to one."""
    asked = subprocess.run([python, "-I", "-c", _ASK_INTERPRETER], capture_output=True, check=True, timeout=60)
    version, prefix, base, *path = json.loads(asked.stdout)
    path += filter(None, searched.split(os.pathsep))
    records = [record for folder in path for record in sorted(Path(folder).glob("*.dist-info/RECORD"))]
    installed = max((record.stat().st_mtime_ns for record in records), default=0)
    # A record lists its package's files with their hashes. Scripts and metadata vary with the place of installation.
    lines = (line for record in records for line in record.read_bytes().splitlines())
    stamps: list[object] = [line for line in lines if not line.startswith(b"..") and b".dist-info/" not in line]
    for folder in map(Path, dict.fromkeys([*path, *filter(None, map(_editable, records))])):
        packaged = folder.is_relative_to(prefix) or folder.is_relative_to(base)
        for file in _files(folder):
            if file.suffix in _PACKAGE_CODE and (packaged or not file.is_relative_to(adapter)):
                status = file.stat()  # reading gigabytes of libraries would take seconds
                stamps.append(status.st_size if packaged and status.st_mtime_ns <= installed else _content(file))
    return digest(version, stamps)


def _editable(record: Path) -> str:
    """The folder of a package that was installed with `pip install -e`."""
    file = record.with_name("direct_url.json")
    origin = json.loads(file.read_bytes()) if file.exists() else {}
    return unquote(urlparse(origin["url"]).path) if origin.get("dir_info", {}).get("editable") else ""


def _files(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        skipped = (".", "__pycache__", "site-packages", "dist-packages")
        folders[:] = sorted(name for name in folders if not name.startswith(skipped))
        if "pyvenv.cfg" in names:
            folders.clear()
        else:
            yield from filter(Path.is_file, (Path(parent, name) for name in sorted(names) if not name.startswith(".")))


def _content(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, xxhash.xxh3_64).hexdigest()
