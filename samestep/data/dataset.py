"""A source's examples, prepared once in the cache."""

import hashlib
import inspect
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
import xxhash

from samestep import cache
from samestep.data.source import Contents, Source, Wanted, part_files
from samestep.errors import BadInput
from samestep.reading import at
from samestep.worker.files import Examples


class Misfit(BadInput):
    """A model can't take a dataset, though another may. The message follows the model's name."""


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

    def expect(self, wanted: str) -> None:
        if (kind := self.contents.schema.input) != wanted:
            complaint = f"takes {wanted} data, but {self.name} is {kind} data"
            raise Misfit(": ".join(filter(None, [complaint, self.contents.misfit])))


def prepare(name: str, source: Source, wanted: Wanted) -> Dataset:
    with at(name):
        given = source.narrow(wanted)
        if given.input == wanted.input and wanted.regression and not given.regression:
            raise BadInput(
                "its labels are classes, but the model's loss needs a number to predict; "
                "give a table or an .npz file with such a label, or remove `loss` from the model file"
            )
        try:
            return _prepare(name, source, given)
        except OSError as error:
            place = error.filename or f"preparing it in {cache.root()}"
            raise BadInput(f"{place}: {error.strerror or error}") from None
        except MemoryError:
            raise BadInput("there is too little memory to prepare it; use fewer examples") from None


def _prepare(name: str, source: Source, wanted: Wanted) -> Dataset:
    files = source.files()
    reader = [_hash(file) for file in _reader(source)]  # arrays from another release's code are not reused
    key = cache.digest(type(source).__name__, source, wanted, list(map(bytes, files)), _stamps(files), reader)
    folder = cache.root() / "data" / key

    def build(folder: Path) -> None:
        folder.chmod(0o700)  # the source may be private. A container's worker runs as this user too
        contents = source.write(folder, wanted)
        digest = cache.digest([_hash(file) for file in part_files(folder, "train")])
        prepared = _Prepared(contents, digest)
        (folder / "dataset.json").write_bytes(msgspec.json.encode(prepared))
        for file in folder.iterdir():
            file.chmod(0o600)

    prepared = msgspec.json.decode((cache.built(folder, build) / "dataset.json").read_bytes(), type=_Prepared)
    return Dataset(name, prepared.contents, prepared.digest, _part(folder, "train"), _part(folder, "test"))


def _stamps(files: Iterable[Path]) -> list[tuple[int, int]]:
    return [(status.st_size, status.st_mtime_ns) for status in map(Path.stat, files)]


def _part(folder: Path, part: str) -> Examples:
    inputs, labels = part_files(folder, part)
    return Examples({"inputs": str(inputs), "labels": str(labels)}, len(np.load(inputs, mmap_mode="r")))


def _hash(file: Path) -> str:
    """XXH3, because SHA-256 takes as long as all the rest that follows the parsing of a table."""
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, xxhash.xxh3_128).hexdigest()


def _reader(source: Source) -> list[Path]:
    """The code behind a source: a generator's module and what all sources share, or else the whole package."""
    module, shared = Path(inspect.getfile(type(source))), Path(inspect.getfile(Source))
    return [shared, module] if module.parent == shared.parent else sorted(shared.parent.rglob("*.py"))
