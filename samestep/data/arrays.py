"""Writing a part piece by piece, so that it is never in memory whole."""

import math
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from samestep.data.source import part_files, save_labels
from samestep.errors import BadInput
from samestep.graph.records import Array, Shape

MAX_BYTES = 32 * 2**30
PIECE_BYTES = 2**21  # which stay in the processor's cache


def check_size(count: int, shape: Shape, dtype: DTypeLike, fix: str) -> None:
    if (size := count * math.prod(shape) * np.dtype(dtype).itemsize) > MAX_BYTES:
        raise BadInput(
            f"{count:,} examples of {' × '.join(f'{side:,}' for side in shape)} values take "
            f"{size / 2**30:,.0f} GiB, more than the limit of {MAX_BYTES >> 30} GiB; {fix}"
        )


def slices(order: Array, example_bytes: int, most: int = 2**16) -> list[Array]:
    step = min(max(PIECE_BYTES // max(example_bytes, 1), 1), most)
    return [order[start : start + step] for start in range(0, len(order), step)]


def stream_part(folder: Path, part: str, pieces: Iterable[Array], labels: Array) -> None:
    """Like `save_part`, for inputs that arrive some examples at a time."""
    # Written, not mapped: on a full disk a mapped page kills the process instead of raising an error.
    with part_files(folder, part)[0].open("wb") as stream:
        for number, piece in enumerate(map(np.ascontiguousarray, pieces)):
            if number == 0:
                header = np.lib.format.header_data_from_array_1_0(piece)
                np.lib.format.write_array_header_1_0(stream, header | {"shape": (len(labels), *piece.shape[1:])})
            stream.write(piece.data)
    save_labels(folder, part, labels)
