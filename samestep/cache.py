"""The user's cache folder: environments, prepared data and reference results. All of it can be rebuilt."""

import hashlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path

import msgspec
import platformdirs
from filelock import FileLock


def root() -> Path:
    return Path(os.environ.get("SAMESTEP_CACHE") or platformdirs.user_cache_dir("samestep")).absolute()


def digest(*parts: object) -> str:
    """A short name for a value: records, containers, numbers, text and bytes."""
    return hashlib.sha256(msgspec.json.encode(parts, order="deterministic")).hexdigest()[:12]


def is_built(folder: Path) -> bool:
    return (folder / ".complete").exists()


def built(folder: Path, build: Callable[[Path], object]) -> Path:
    """`folder`, filled by `build` unless that has been done.

    Another run that wants the same folder waits for it, and a build that was cut short starts again. It is
    built in place, because a virtual environment can't be moved.
    """
    if not is_built(folder):
        with lock(folder):
            if not is_built(folder):
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                try:
                    build(folder)
                except BaseException:
                    shutil.rmtree(folder, ignore_errors=True)
                    raise
                (folder / ".complete").touch()
    return folder


def lock(folder: Path) -> FileLock:
    folder.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(folder.with_name(f"{folder.name}.lock"))


def discard(folder: Path) -> None:
    with lock(folder):
        (folder / ".complete").unlink(missing_ok=True)
        shutil.rmtree(folder, ignore_errors=True)
