"""The user's data as an imported model takes it: an .npz file by name, or a table, pictures or texts."""

import math
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec
import numpy as np
from PIL import Image

from samestep.data.arrays import check_size, slices
from samestep.data.blocks import DAMAGE, check_expanded
from samestep.data.choosing import choose
from samestep.data.dataset import Dataset, Misfit, prepare
from samestep.data.generated import is_mask
from samestep.data.images.resizing import describe, fitted
from samestep.data.messages import listed
from samestep.data.named import LABELS, Intake, Part, prepare_named
from samestep.data.schema import PADDING, Schema
from samestep.data.source import Contents, Source, Wanted
from samestep.data.tables.source import Table
from samestep.errors import BadInput
from samestep.graph.operators import IGNORED
from samestep.graph.records import Array, Tensors
from samestep.reading import at
from samestep.worker.files import Examples

TARGET_NAMES = ("targets", "labels", "y")
TEST_SHARE = 0.1

Convert = Callable[[Array, Array], Tensors]
"""From some examples and their labels to the model's inputs and targets."""


def adapted(intake: Intake, choice: str, label: str | None) -> Dataset:
    name, source = choose(choice, label)
    if isinstance(source, Table) and (file := Path(source.path)).suffix.lower() == ".npz":
        with at(name):
            if _has_names(file, intake):
                key = bytes(file), file.stat().st_size, file.stat().st_mtime_ns, source.seed
                return prepare_named(name, intake, key, lambda: _by_name(file, intake, source.seed))
    others = [each for each in intake.batch if each not in (intake.first, LABELS)]
    if LABELS not in intake.batch or (others and (intake.kind != "text" or not _all_masks(intake, others))):
        raise Misfit(f"takes {listed(intake.batch)}; give it an .npz file with arrays of those names")
    per_token = intake.kind == "text" and intake.batch[LABELS].shape == intake.batch[intake.first].shape
    if intake.batch[LABELS][0].size > 1 and not (per_token and intake.classes):
        raise Misfit(f"has several targets for each example; give it an .npz file with {listed(intake.batch)}")
    dataset = prepare(name, _sized(source, intake, per_token), Wanted(intake.kind, regression=not intake.classes))
    dataset.expect(intake.kind)
    contents, schema = dataset.contents, dataset.contents.schema
    if not per_token and schema.classes > intake.classes:
        raise Misfit(f"tells {intake.classes:,} classes apart, but {name} has {schema.classes:,}")
    convert, notes = {"table": _rows, "image": _pictures, "text": _tokens}[intake.kind](intake, schema, name)

    def part(examples: Examples) -> Part:
        inputs, labels = (np.load(examples.files[each], mmap_mode="r") for each in ("inputs", LABELS))
        runs = slices(np.arange(examples.count), 4 * intake.batch[intake.first][0].size)
        return examples.count, (convert(inputs[rows], labels[rows]) for rows in runs)

    def make() -> tuple[Contents, Part, Part]:
        size, shape = dataset.train.count + dataset.test.count, intake.batch[intake.first].shape[1:]
        check_size(size, shape, np.uint8 if intake.kind == "image" else np.float32, "use fewer examples")
        doubt = "" if per_token else contents.label_doubt
        changed = msgspec.structs.replace(contents, notes=(*contents.notes, *notes), label_doubt=doubt)
        return changed, part(dataset.train), part(dataset.test)

    return prepare_named(name, intake, dataset.train.files, make)


def _all_masks(intake: Intake, names: list[str]) -> bool:
    shape = intake.batch[intake.first].shape
    return all(intake.batch[name].shape == shape and is_mask(intake.batch[name]) for name in names)


def _sized(source: Source, intake: Intake, per_token: bool) -> Source:
    """With texts as long as the model's, in a vocabulary that it has room for."""
    if intake.kind != "text" or not {"tokens", "vocabulary"} <= set(source.__struct_fields__):
        return source
    room = min(source.vocabulary, intake.limits[intake.first], *[intake.classes] * per_token)  # type: ignore[attr-defined]
    return msgspec.structs.replace(source, tokens=intake.batch[intake.first].shape[1] + per_token, vocabulary=room)


def _rows(intake: Intake, schema: Schema, name: str) -> tuple[Convert, list[str]]:
    x = intake.batch[intake.first]
    if x.dtype.kind != "f":
        raise Misfit(f"takes whole numbers; give it an .npz file with {listed(intake.batch)}")
    if x[0].size != math.prod(schema.shape):
        raise Misfit(f"takes {x[0].size:,} features, but {name} has {math.prod(schema.shape):,}")
    return lambda rows, labels: {intake.first: rows, LABELS: labels}, []


def _pictures(intake: Intake, schema: Schema, name: str) -> tuple[Convert, list[str]]:
    x = intake.batch[intake.first]
    shape = x.shape[1:] if intake.channels_last else (*x.shape[2:], x.shape[1])
    if x.dtype.kind != "f" or (shape != schema.shape and not {shape[2], schema.shape[2]} <= {1, 3}):
        raise Misfit(
            f"takes pictures of {describe(shape)} as {x.dtype}; give it an .npz file with {listed(intake.batch)}"
        )

    def convert(pixels: Array, labels: Array) -> Tensors:
        if shape != schema.shape:
            plain = pixels[..., 0] if pixels.shape[-1] == 1 else pixels
            pixels = np.stack([fitted(Image.fromarray(each), shape) for each in plain])
        return {intake.first: pixels if intake.channels_last else pixels.transpose(0, 3, 1, 2), LABELS: labels}

    return convert, [f"the model gets pictures of {describe(shape)}, with values from 0 to 1"]


def _tokens(intake: Intake, schema: Schema, name: str) -> tuple[Convert, list[str]]:
    length = intake.batch[intake.first].shape[1]
    masks = {each: bool(intake.batch[each].mean() > 0.5 or "mask" in each) for each in intake.batch}

    def convert(tokens: Array, labels: Array) -> Tensors:
        own = tokens[:, :length]
        if schema.shape[0] > length:
            labels = np.where(tokens[:, 1:] == PADDING, IGNORED, tokens[:, 1:])
        # A mask marks the real tokens, and any other input is a segment's number.
        return {each: (own != PADDING) & masks[each] for each in masks} | {intake.first: own, LABELS: labels}

    note = "the tokens are samestep's own words; for your tokenizer's, give an .npz file"
    return convert, [note, *["the targets are each token's successor"] * (schema.shape[0] > length)]


def _has_names(file: Path, intake: Intake) -> bool:
    """A file of x and y for a model of one input is read like any table, unless its targets are no single labels."""
    try:
        with zipfile.ZipFile(file) as archive:
            check_expanded(sum(member.file_size for member in archive.infolist()), file)
            names = {each.removesuffix(".npy") for each in archive.namelist()}
    except DAMAGE:
        return False  # the table's reader says what is wrong with it
    return intake.first in names


def _by_name(file: Path, intake: Intake, seed: int) -> tuple[Contents, Part, Part]:
    try:
        with np.load(file, allow_pickle=False) as archive:
            train = _arrays(archive, intake, "")
            test = _arrays(archive, intake, "test_") if f"test_{intake.first}" in archive else None
    except (*DAMAGE, ValueError) as error:
        raise BadInput(f"this is not a whole .npz file of numbers, without Python objects ({error})") from None
    order = np.random.default_rng(seed).permutation(len(train[intake.first]))
    if not test and len(order) < 2:
        raise BadInput("it needs at least two examples, one of them to test on")
    held = 0 if test else math.ceil(TEST_SHARE * len(order))
    tested = np.arange(len(test[intake.first])) if test else order[:held]

    def pieces(arrays: Tensors, rows: Array) -> Iterator[Tensors]:
        for own in slices(rows, sum(each[0].nbytes for each in arrays.values())):
            yield {name: each[own] for name, each in arrays.items()}

    notes = "arrays by name, as they are", f"{held:,} random examples held out" if held else "its own test arrays"
    return (
        Contents(intake.schema, notes=notes),
        (len(order) - held, pieces(train, order[held:])),
        (len(tested), pieces(test or train, tested)),
    )


def _arrays(archive: np.lib.npyio.NpzFile, intake: Intake, prefix: str) -> Tensors:
    arrays = {}
    for name, given in intake.batch.items():
        keys = [prefix + each for each in (TARGET_NAMES if name == LABELS else [name])]
        if not (key := next((each for each in keys if each in archive), "")):
            raise BadInput(f"it has no array called {' or '.join(keys)}; it holds {listed(archive)}")
        with at(key):
            limit = intake.classes if name == LABELS else intake.limits.get(name, 0)
            arrays[name] = _checked(archive[key], given, limit, ignorable=name == LABELS)
    if len(counts := {len(each) for each in arrays.values()}) > 1:
        raise BadInput(f"its arrays have {' and '.join(map(str, sorted(counts)))} examples; give equally many of each")
    return arrays


def _checked(array: Array, given: Array, limit: int, ignorable: bool) -> Array:
    sizes = [[size for size in each.shape[1:] if size != 1] for each in (array, given)]
    if not array.ndim or not len(array) or sizes[0] != sizes[1]:
        raise BadInput(f"the model takes examples of shape {given.shape[1:]}, not an array of {array.shape}")
    if array.dtype.kind not in "biuf":
        raise BadInput(f"it holds {array.dtype}, not numbers")
    with np.errstate(all="ignore"):
        converted = array.astype(given.dtype)
    if given.dtype.kind != "f" and (converted != array).any():
        raise BadInput(f"the model takes {given.dtype}, which can't hold all its values")
    if np.isfinite(given).all() and not np.isfinite(converted).all():
        raise BadInput("it holds NaN, infinity or values too large for float32; replace them")
    counted = converted[converted != IGNORED] if ignorable else converted
    if limit and (not counted.size or counted.min() < 0 or counted.max() >= limit):
        raise BadInput(f"its values must be from 0 to {limit - 1:,}, which is what the model has room for")
    return converted
