"""What a model must know of its data."""

from typing import Literal

import msgspec

from samestep.worker.contract import Shape

Input = Literal["table", "image", "text"]


class Schema(msgspec.Struct, frozen=True):
    input: Input
    shape: Shape
    classes: int  # 0 where the label is a number to predict
    vocabulary: int = 0  # the padding token included
    padded: bool = False
