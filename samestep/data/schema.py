"""What a model must know of its data."""

from typing import Literal

import msgspec

from samestep.graph.records import Shape

Input = Literal["table", "image", "text"]

PADDING = 0
"""The token that fills a text on the right. Every text has at least one other token."""


class Schema(msgspec.Struct, frozen=True):
    input: Input
    shape: Shape
    classes: int  # 0 where the label is a number to predict
    vocabulary: int = 0  # the padding token included
    padded: bool = False
