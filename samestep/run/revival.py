"""Keeps each run's adapters beside the saved runs, and brings a baseline's code back to life from there.

A run's file holds only digests. It can point to what this storage has kept, but can't name anything to install or run.
"""

import io
import zipfile
from dataclasses import replace
from pathlib import Path

from samestep.cache import digest
from samestep.environments.manifest import load_framework
from samestep.errors import BadInput, Unavailable
from samestep.measure.case import Case
from samestep.measure.turns import Side
from samestep.results.records import Fingerprint, Result
from samestep.results.writing import write_whole
from samestep.run.fingerprints import Fingerprints, adapter_files
from samestep.run.launching import launcher_for
from samestep.run.scheduler import Scheduler

MOST_BYTES = 20_000_000


def keep(scheduler: Scheduler, case: Case) -> None:
    """The adapter's folder, with its pins, and the path of the user's own interpreter."""
    if not (fingerprint := scheduler.fingerprints.get(case.name)) or (file := _file(scheduler, fingerprint)).exists():
        return
    folder, content = case.framework.folder, io.BytesIO()
    if sum(each.stat().st_size for each in adapter_files(folder)) <= MOST_BYTES:
        with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
            for each in adapter_files(folder):
                archive.write(each, Path("adapter", each.relative_to(folder)))
            archive.writestr("python", bytes(scheduler.plan.places.pythons.get(case.framework.name) or b""))
        file.parent.mkdir(0o700, parents=True, exist_ok=True)
        write_whole(file.with_name(".gitignore"), b"*\n")  # the runs themselves may be committed
        write_whole(file, content.getvalue())


def revive(scheduler: Scheduler, case: Case, old: Result, scratch: Path) -> Side:
    """The case as it was when `old` was timed. Raises NoTiming, whose message says why not."""
    now = scheduler.fingerprints.get(case.name)
    if not (old.fingerprint and now):
        raise Unavailable("the baseline doesn't record what it ran")
    if old.fingerprint.system != now.system:
        raise Unavailable("the machine, its system or samestep itself has changed")
    try:
        with zipfile.ZipFile(_file(scheduler, old.fingerprint)) as archive:
            archive.extractall(scratch)
        kept = load_framework(str(scratch / "adapter"))
    except (OSError, zipfile.BadZipFile, BadInput):
        raise Unavailable("the baseline's adapter is not kept beside these runs") from None
    case = replace(case, framework=replace(kept, name=case.framework.name, version=case.framework.version))
    python = (scratch / "python").read_text("utf-8")
    places = replace(scheduler.plan.places, pythons={case.framework.name: Path(python)} if python else {})
    launcher = launcher_for(case, replace(scheduler.plan, places=places), scheduler.observer.announce)
    if Fingerprints(places).of(case, launcher) != old.fingerprint or old.recipe not in case.recipes():
        raise Unavailable("the baseline's interpreter or its packages have been changed in place")
    return Side(scheduler.measurement(case, launcher), old.recipe)


def _file(scheduler: Scheduler, fingerprint: Fingerprint) -> Path:
    return scheduler.plan.storage / ".adapters" / f"{digest(fingerprint.adapter, fingerprint.interpreter)}.zip"
