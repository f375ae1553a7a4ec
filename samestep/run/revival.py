"""Keeps each run's adapters beside the saved runs, and brings a baseline's code back to life from there.

A run's file holds only digests. It can point to what this storage has kept, but can't name anything to install or run.
"""

import io
import os
import zipfile
from dataclasses import replace
from pathlib import Path

import msgspec

from samestep.cache import digest
from samestep.environments.manifest import load_framework
from samestep.errors import BadInput, Unavailable
from samestep.measure.case import Case
from samestep.measure.turns import Side
from samestep.results.records import Fingerprint, Result
from samestep.results.writing import write_whole
from samestep.run.fingerprints import Fingerprints, adapter_files, model_files
from samestep.run.launching import launcher_for
from samestep.run.scheduler import Scheduler

MOST_BYTES = 20_000_000


class Kept(msgspec.Struct, frozen=True):
    """What an archive says beside its files. It holds the user's paths, and so stays out of the run."""

    python: str  # their own interpreter
    packages: tuple[str, ...]  # that they added
    model: str  # the file of their own model


def keep(scheduler: Scheduler, case: Case) -> None:
    """The adapter's folder with its pins, and the modules of the user's own model."""
    if not (fingerprint := scheduler.fingerprints.get(case.name)) or (file := _file(scheduler, fingerprint)).exists():
        return
    folder, original, content = case.framework.folder, case.workload.network.original, io.BytesIO()
    files = {Path("adapter", each.relative_to(folder)): each for each in adapter_files(folder)}
    files |= {_mirrored(each, Path()): each for each in model_files(case)[0]}
    python = str(scheduler.plan.places.pythons.get(case.framework.name, ""))
    if sum(each.stat().st_size for each in files.values()) <= MOST_BYTES:
        with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
            for name, each in files.items():
                archive.write(each, name)
            kept = Kept(python, case.framework.packages, original.origin.file if original else "")
            archive.writestr("kept.json", msgspec.json.encode(kept))
        file.parent.mkdir(0o700, parents=True, exist_ok=True)
        write_whole(file.with_name(".gitignore"), b"*\n")  # the runs themselves may be committed
        write_whole(file, content.getvalue())


def revive(scheduler: Scheduler, case: Case, old: Result, scratch: Path) -> Side:
    """The case as it was when `old` was timed. Raises NoTiming, whose message says why not."""
    now = scheduler.fingerprints.get(case.name)
    if not ((then := old.fingerprint) and now):
        raise Unavailable("the baseline doesn't record what it ran")
    if then.system != now.system:
        raise Unavailable("the machine, its system or samestep itself has changed")
    try:
        with zipfile.ZipFile(_file(scheduler, then)) as archive:
            archive.extractall(scratch)
        kept = msgspec.json.decode((scratch / "kept.json").read_bytes(), type=Kept)
        manifest = load_framework(str(folder := scratch / "adapter")).manifest
    except (OSError, zipfile.BadZipFile, msgspec.DecodeError, BadInput):
        raise Unavailable("the baseline's adapter is not kept beside these runs") from None
    case = replace(case, framework=replace(case.framework, folder=folder, manifest=manifest, packages=kept.packages))
    places = replace(scheduler.plan.places, pythons={case.framework.name: Path(kept.python)} if kept.python else {})
    launcher = launcher_for(case, replace(scheduler.plan, places=places), scheduler.observer.announce)
    found = Fingerprints(places).of(case, launcher)
    if not found or (found.adapter, found.interpreter) != (then.adapter, then.interpreter):
        raise Unavailable("the baseline's interpreter, or a file that its model reads, has been changed in place")
    if then.model != now.model:
        case = _with_kept_modules(case, kept, scratch)
    return Side(scheduler.measurement(case, launcher), old.recipe)


def _with_kept_modules(case: Case, kept: Kept, scratch: Path) -> Case:
    """They run in a mirror of the user's folders, in which links lead to their other files."""
    network = case.workload.network
    assert network.original
    origin = network.original.origin
    (folder := _mirrored(origin.folder, scratch)).mkdir(parents=True, exist_ok=True)
    for file in model_files(case)[1]:
        (link := _mirrored(file, scratch)).parent.mkdir(parents=True, exist_ok=True)
        if not link.exists():
            link.symlink_to(file)
    origin = replace(origin, file=str(_mirrored(kept.model, scratch)), folder=str(folder))
    network = replace(network, original=replace(network.original, origin=origin))
    return replace(case, workload=replace(case.workload, network=network))


def _mirrored(path: Path | str, top: Path) -> Path:
    return top / "model" / os.path.normpath(path).lstrip("/")


def _file(scheduler: Scheduler, fingerprint: Fingerprint) -> Path:
    name = digest(fingerprint.adapter, fingerprint.interpreter, fingerprint.model)
    return scheduler.plan.storage / ".adapters" / f"{name}.zip"
