"""Rows of pixels to pictures."""

import math

import numpy as np

from samestep.data.images.resizing import describe
from samestep.errors import BadInput
from samestep.graph.records import Array, Shape

SMALLEST_SIDE = 8


def as_pictures(numbers: Array, train: Array, shape: Shape | None, channels_first: bool) -> tuple[Array, str] | None:
    """The pictures and a note. Without a `shape`, only rows that look like grey squares are pictures."""
    width = numbers.shape[1]
    side = math.isqrt(width)
    if shape is None:
        if side < SMALLEST_SIDE or side**2 != width or not _look_like_pixels(numbers):
            return None
        shape = (side, side, 1)
    if math.prod(shape) != width or shape[2] not in (1, 3):
        raise BadInput(f"rows of {width:,} numbers are not grey or RGB pictures of shape {list(shape)}")
    if not np.isfinite(numbers).all():
        raise BadInput(
            f"row {np.isfinite(numbers).all(axis=1).argmin() + 1:,} of the data lacks a pixel; mend or remove it"
        )
    low, high = min(numbers.min(axis=1)[train].min(), 0), numbers.max(axis=1)[train].max()
    note = f"rows read as pictures, {describe(shape)}"
    if low < 0 or not 127 < high <= 255:
        numbers = (numbers - low) * (255 / (high - low or 1))
        note += f", with {low:g} as black and {high:g} as white"
    pixels = numbers.clip(0, 255).round().astype(np.uint8)
    if channels_first:
        return pixels.reshape(-1, shape[2], *shape[:2]).transpose(0, 2, 3, 1), note
    return pixels.reshape(-1, *shape), note


def _look_like_pixels(numbers: Array) -> bool:
    low, high = numbers.min(), numbers.max()
    return bool(low >= 0 and (high <= 1 or (high <= 255 and not (numbers[:1000] % 1).any())))
