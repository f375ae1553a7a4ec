"""What a model must know of its data."""

from typing import Literal

import msgspec

from samestep.worker.contract import Shape

Input = Literal["table", "image", "text"]


class Schema(msgspec.Struct, frozen=True):
    input: Input
    shape: Shape
    classes: int
    vocabulary: int = 0  # the padding token included
    padded: bool = False
