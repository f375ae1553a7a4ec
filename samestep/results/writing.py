"""Writing what users keep."""

import itertools
import os
import time
from contextlib import suppress
from pathlib import Path

from samestep.errors import BadInput


def check_writable(file: Path) -> None:
    """Find out before the work, not after it."""
    existing = next(each for each in (file, *file.absolute().parents) if each.exists())
    if existing.is_dir() == (existing == file) or not os.access(existing, os.W_OK):
        raise BadInput(f"can't write {file}: {existing} is in the way or is read-only")


def new_folder(parent: Path) -> Path:
    """Named after the time, and nobody else's, even if they start in the same second."""
    name = time.strftime("%Y-%m-%d-%H%M%S")
    for folder in (parent / (f"{name}-{count}" if count > 1 else name) for count in itertools.count(1)):
        with suppress(FileExistsError):
            folder.mkdir(parents=True)
            break
    return folder.absolute()


def write_whole(file: Path, content: bytes) -> None:
    """Whatever happens meanwhile, `file` is either as it was or complete."""
    file.parent.mkdir(parents=True, exist_ok=True)
    if file.exists() and not file.is_file():  # such as /dev/stdout, which must not be replaced
        file.write_bytes(content)
        return
    file = file.resolve()
    partial = file.with_name(f".{file.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)


def as_cell(value: object) -> object:
    """Text that a spreadsheet would take for a formula gets a leading apostrophe."""
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value
