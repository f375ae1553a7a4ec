"""A source's examples, prepared once in the cache."""

import hashlib
from dataclasses import dataclass
from functools import cache as remembered
from pathlib import Path

import msgspec
import numpy as np

from samestep import cache
from samestep.data.source import Contents, Source, Wanted, part_files
from samestep.specs.reading import at
from samestep.worker.files import Examples


class _Prepared(msgspec.Struct):
    contents: Contents
    digest: str


@dataclass(frozen=True)
class Dataset:
    name: str
    contents: Contents
    digest: str  # of the training arrays, so the same examples match wherever they came from
    train: Examples
    test: Examples


def prepare(name: str, source: Source, wanted: Wanted) -> Dataset:
    stamps = [(str(file), (status := file.stat()).st_size, status.st_mtime_ns) for file in source.files()]
    key = cache.digest(type(source).__name__, source, wanted, stamps, _readers())

    def build(folder: Path) -> None:
        with at(name):
            contents = source.write(folder, wanted)
        digest = cache.digest([_sha256(file) for file in part_files(folder, "train")])
        (folder / "dataset.json").write_bytes(msgspec.json.encode(_Prepared(contents, digest)))

    folder = cache.built(cache.root() / "data" / key, build)
    prepared = msgspec.json.decode((folder / "dataset.json").read_bytes(), type=_Prepared)
    return Dataset(name, prepared.contents, prepared.digest, _part(folder, "train"), _part(folder, "test"))


def _part(folder: Path, part: str) -> Examples:
    inputs, labels = part_files(folder, part)
    return Examples(str(inputs), str(labels), len(np.load(inputs, mmap_mode="r")))


def _sha256(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


@remembered
def _readers() -> list[str]:
    """Arrays prepared by another release's code are not reused."""
    return [_sha256(file) for file in sorted(Path(__file__).parent.glob("*.py"))]
