"""What every kind of data source has in common."""

from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np

from samestep.data.schema import Input, Schema
from samestep.graph.records import Array
from samestep.reading import Record


class Wanted(msgspec.Struct, frozen=True):
    """What the model takes. Some files can be read either way: rows of pixels are a table or images."""

    input: Input
    size: int | None = None  # a pretrained model's square RGB input
    regression: bool = False  # the loss is a squared or absolute error, so the label is a number


class Contents(msgspec.Struct, frozen=True):
    """What a source found, beside the arrays."""

    schema: Schema
    class_names: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()  # what was done to the data. They name classes and columns: never save them in a run
    decode_seconds: float = 0.0  # to decode and resize every picture
    label_doubt: str = ""  # a sentence, where the label was guessed and other columns could be it
    misfit: str = ""  # why a table could not be read as the pictures or texts that were wanted


class Source(Record, frozen=True):
    """A dataset file's fields, apart from `source`, which names the subclass."""

    about: str = ""
    seed: Annotated[int, msgspec.Meta(ge=0)] = 0

    def files(self) -> list[Path]:
        """The files whose change makes the cached arrays stale."""
        return []

    def narrow(self, wanted: Wanted) -> Wanted:
        """As much of `wanted` as changes the arrays, so that models that differ in the rest share them."""
        return wanted

    def write(self, folder: Path, wanted: Wanted) -> Contents:
        """Write the parts "train", shuffled, and "test" at `part_files`.

        Inputs are float32 features, int32 tokens or uint8 pixels (height, width, channels).
        Labels are int32 classes, or float32 numbers as given, for regression.
        """
        raise NotImplementedError


def part_files(folder: Path, part: str) -> tuple[Path, Path]:
    return folder / f"{part}-inputs.npy", folder / f"{part}-labels.npy"


def save_part(folder: Path, part: str, inputs: Array, labels: Array) -> None:
    np.save(part_files(folder, part)[0], np.ascontiguousarray(inputs))
    save_labels(folder, part, labels)


def save_labels(folder: Path, part: str, labels: Array) -> None:
    np.save(part_files(folder, part)[1], labels.astype(np.float32 if labels.dtype.kind == "f" else np.int32))
