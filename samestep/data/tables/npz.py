"""NumPy archives of examples and their labels."""

import math
import zipfile
from pathlib import Path

import numpy as np
import polars as pl

from samestep.data.blocks import DAMAGE, check_expanded
from samestep.data.messages import listed
from samestep.data.tables.columns import Columns, as_float32, check_shape
from samestep.data.tables.source import Table
from samestep.errors import BadInput
from samestep.graph.records import Array

INPUT_NAMES = ("x", "data", "features", "inputs", "images", "texts", "arr_0")
LABEL_NAMES = ("y", "labels", "label", "target", "targets", "class", "arr_1")


def read_npz(file: Path, options: Table) -> Columns:
    label_names = LABEL_NAMES if options.label is None else (str(options.label).lower(),)
    try:
        with zipfile.ZipFile(file) as archive:
            check_expanded(sum(member.file_size for member in archive.infolist()), file)
        with np.load(file, allow_pickle=False) as arrays:
            keys = {key.lower(): key for key in arrays}
            if "indptr" in keys:
                raise BadInput("it is a SciPy sparse matrix, which has no labels; save both in LIBSVM's format")
            parts = ("train", "test") if _key(keys, INPUT_NAMES, "test") else ("train",)
            wanted = [(_key(keys, INPUT_NAMES, part), _key(keys, label_names, part)) for part in parts]
            if not all(map(all, wanted)):
                raise BadInput(
                    f"it holds {listed(arrays) or 'nothing'}; name the examples x and their labels {label_names[0]}"
                )
            pairs = [_checked(np.asarray(arrays[inputs]), np.asarray(arrays[labels])) for inputs, labels in wanted]
    except (*DAMAGE, ValueError) as error:
        raise BadInput(f"this is not a whole .npz file of numbers or text, without Python objects ({error})") from None
    if len({(inputs.shape[1:], inputs.dtype.kind == "U") for inputs, _ in pairs}) > 1:
        raise BadInput("its training and test examples differ in shape or type")
    inputs = np.concatenate([each for each, _ in pairs])
    texts = {"label": pl.Series(np.concatenate([labels for _, labels in pairs]))}
    tested = np.arange(len(inputs)) >= len(pairs[0][0]) if len(pairs) > 1 else None
    if inputs.dtype.kind == "U":
        texts["text"] = pl.Series(inputs)
        return Columns(["text", "label"], np.empty((len(inputs), 0), np.float32), texts, tested=tested, label="label")
    if inputs.ndim == 4 and inputs.shape[1] in (1, 3) and inputs.shape[3] not in (1, 3):
        inputs = inputs.transpose(0, 2, 3, 1)
    picture = (*inputs.shape[1:], 1)[:3] if inputs.ndim > 2 else None
    numbers = as_float32(inputs.reshape(len(inputs), -1))
    names = [f"column {place + 1}" for place in range(numbers.shape[1])]
    return Columns([*names, "label"], numbers, texts, picture=picture, tested=tested, label="label")


def _key(keys: dict[str, str], names: tuple[str, ...], part: str) -> str:
    forms = ["{}_" + part, part + "_{}", *(["{}"] if part == "train" else [])]
    return next((keys[key] for form in forms for key in map(form.format, names) if key in keys), "")


def _checked(inputs: Array, labels: Array) -> tuple[Array, Array]:
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    elif labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all():
        labels = labels.argmax(axis=1)
    if labels.ndim != 1 or not inputs.size or inputs.shape[:1] != labels.shape:
        raise BadInput(f"examples of shape {inputs.shape} need one label each, not labels of shape {labels.shape}")
    if inputs.ndim > 4 or inputs.dtype.kind not in ("biufU" if inputs.ndim == 1 else "biuf"):
        raise BadInput(f"examples of shape {inputs.shape} and type {inputs.dtype} are not rows, pictures or texts")
    check_shape(len(inputs), math.prod(inputs.shape[1:]))
    return inputs, labels.astype(str)
