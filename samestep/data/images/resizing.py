"""Pictures of any size and kind to arrays of one shape."""

import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import Image, ImageOps

from samestep.data.arrays import check_size, slices, stream_part
from samestep.data.parallel import in_parallel
from samestep.data.schema import Schema
from samestep.data.source import Contents, Wanted, save_part
from samestep.data.splitting import Split
from samestep.graph.records import Array, Shape

Fit = Literal["crop", "stretch"]
AT_ONCE = 16  # pictures for a thread


def fitted(picture: Image.Image, shape: Shape, fit: Fit = "crop") -> Array:
    """The picture as a viewer shows it on white, as (height, width, channels) bytes."""
    height, width, channels = shape
    if picture.mode.startswith("I"):  # Pillow's own conversion clips 16 bits instead of scaling them
        picture = Image.fromarray((np.asarray(picture).clip(0, 65535) >> 8).astype(np.uint8))
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    picture = picture.convert("L" if channels == 1 else "RGB")
    resize = ImageOps.fit if fit == "crop" else Image.Image.resize
    return np.asarray(resize(picture, (width, height), Image.Resampling.BICUBIC)).reshape(shape)


def save_pictures(folder: Path, decode: Callable[[int], Array], shape: Shape, labels: Array, split: Split) -> float:
    """Write both parts. Returns the seconds it took."""
    check_size(len(labels), shape, np.uint8, "use fewer or smaller pictures")

    def piece(numbers: Array) -> Array:
        return np.stack([decode(number) for number in numbers])

    start = time.perf_counter()
    for part, order in split.parts().items():
        stream_part(folder, part, in_parallel(piece, slices(order, math.prod(shape), AT_ONCE)), labels[order])
    return time.perf_counter() - start


def save_pixels(
    folder: Path, pixels: Array, labels: Array, class_names: tuple[str, ...], split: Split, wanted: Wanted
) -> Contents:
    """Write pictures that are already an array of bytes, (count, height, width, channels)."""
    if not wanted.size:
        for part, order in split.parts().items():
            save_part(folder, part, pixels[order], labels[order])
        return Contents(Schema("image", pixels.shape[1:], len(class_names)), class_names)
    shape = (wanted.size, wanted.size, 3)
    plain = pixels[..., 0] if pixels.shape[-1] == 1 else pixels
    seconds = save_pictures(folder, lambda number: fitted(Image.fromarray(plain[number]), shape), shape, labels, split)
    note = f"pictures scaled to {describe(shape)}"
    return Contents(Schema("image", shape, len(class_names)), class_names, (note,), seconds)


def describe(shape: Shape) -> str:
    height, width, channels = shape
    return f"{height}×{width} " + {1: "grey", 3: "RGB"}.get(channels, f"with {channels} channels")
