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
    """Whether a build finished, and none of the files that it left at the top has changed since."""
    try:
        recorded, found = set((folder / ".complete").read_text().splitlines()), set(_stamps(folder))
    except (FileNotFoundError, UnicodeDecodeError):
        return False
    return recorded <= found and bool(recorded or not found)  # a power cut can leave every new file empty


def _stamps(folder: Path) -> list[str]:
    files = [(file.name, file.stat()) for file in folder.iterdir() if file.is_file() and file.name != ".complete"]
    return [f"{name} {status.st_size} {status.st_mtime_ns}" for name, status in files]


def built(folder: Path, build: Callable[[Path], object], is_whole: Callable[[Path], bool] = Path.is_dir) -> Path:
    """`folder`, filled by `build` unless that has been done and `is_whole` finds nothing missing.

    Another run that wants the same folder waits for it, and a build that was cut short or damaged starts again.
    It is built in place, because a virtual environment can't be moved.
    """
    if not (is_built(folder) and is_whole(folder)):
        with lock(folder):
            if not (is_built(folder) and is_whole(folder)):
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                try:
                    build(folder)
                except BaseException:
                    shutil.rmtree(folder, ignore_errors=True)
                    raise
                stamps = "\n".join(_stamps(folder))
                (folder / ".completing").write_text(stamps)
                (folder / ".completing").replace(folder / ".complete")
    return folder


def lock(folder: Path) -> FileLock:
    folder.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(folder.with_name(f"{folder.name}.lock"))


def discard(folder: Path) -> None:
    with lock(folder):
        (folder / ".complete").unlink(missing_ok=True)
        shutil.rmtree(folder, ignore_errors=True)
