"""Datasets with an array for each of an imported model's inputs, by name."""

import itertools
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
import xxhash

from samestep import cache
from samestep.data.dataset import Dataset
from samestep.data.schema import Input, Schema
from samestep.data.source import Contents
from samestep.graph.records import Tensors
from samestep.worker.files import Examples

LABELS = "labels"

Part = tuple[int, Iterable[Tensors]]
"""The number of examples, and the examples a few at a time."""


@dataclass(frozen=True)
class Intake:
    """What a model takes."""

    batch: Tensors  # one of each input, with the targets under LABELS, as float32, int32 or bool
    limits: Mapping[str, int]  # for the inputs that index a table: its rows
    classes: int  # 0 unless the targets are classes
    channels_last: bool = False

    @property
    def first(self) -> str:
        return next(iter(self.batch))

    @property
    def kind(self) -> Input:
        x = self.batch[self.first]
        return "image" if x.ndim == 4 else "text" if self.first in self.limits and x.ndim == 2 else "table"

    @property
    def schema(self) -> Schema:
        return Schema(self.kind, self.batch[self.first].shape[1:], self.classes)

    @property
    def digest(self) -> str:
        arrays = [(name, each.shape, each.dtype.str, each.tobytes()) for name, each in self.batch.items()]
        return cache.digest(arrays, dict(self.limits), self.classes, self.channels_last)


class _Prepared(msgspec.Struct):
    contents: Contents
    digest: str
    counts: tuple[int, ...]


def prepare_named(name: str, intake: Intake, key: object, make: Callable[[], tuple[Contents, Part, Part]]) -> Dataset:
    """`make` gives the training and the test part. It is called once for each `key`."""

    def files(folder: Path, part: str) -> dict[str, str]:
        return {each: str(folder / f"{part}-{number}.npy") for number, each in enumerate(intake.batch)}

    def build(folder: Path) -> None:
        folder.chmod(0o700)  # the source may be private
        contents, train, test = make()
        digest, _ = _write(files(folder, "train"), *train), _write(files(folder, "test"), *test)
        (folder / "dataset.json").write_bytes(msgspec.json.encode(_Prepared(contents, digest, (train[0], test[0]))))

    code = [Path(__file__).with_name(f"{each}.py").read_bytes() for each in ("named", "generated", "adapting")]
    folder = cache.built(cache.root() / "data" / cache.digest(key, intake.digest, code), build)
    prepared = msgspec.json.decode((folder / "dataset.json").read_bytes(), type=_Prepared)
    train, test = map(Examples, (files(folder, "train"), files(folder, "test")), prepared.counts)
    return Dataset(name, prepared.contents, prepared.digest, train, test)


def _write(files: Mapping[str, str], count: int, pieces: Iterable[Tensors]) -> str:
    hashes = {name: xxhash.xxh3_64() for name in files}
    with ExitStack() as stack:
        streams = {name: stack.enter_context(Path(file).open("wb")) for name, file in files.items()}
        for (number, piece), name in ((each, name) for each in zip(itertools.count(), pieces) for name in files):
            array = np.ascontiguousarray(piece[name])
            if not number:
                header = np.lib.format.header_data_from_array_1_0(array) | {"shape": (count, *array.shape[1:])}
                np.lib.format.write_array_header_1_0(streams[name], header)
            streams[name].write(array.data)
            hashes[name].update(array.data)
    return cache.digest([each.hexdigest() for each in hashes.values()])
