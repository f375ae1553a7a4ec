"""Generated examples with labels that can be learnt. The test part is a tenth of the training part's size."""

import math
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np

from samestep.data.schema import PADDING, Schema
from samestep.data.source import Contents, Source, Wanted, save_part
from samestep.errors import BadInput
from samestep.graph.records import Array
from samestep.reading import Count

MAX_VALUES = 4_000_000_000
MAX_URN = 2**26
ZIPF_EXPONENT = 1.1  # a batch of 6,400 tokens then holds about 2,100 distinct ones


class Synthetic(Source, frozen=True, kw_only=True):
    examples: Count
    classes: Annotated[int, msgspec.Meta(ge=2, le=1_000_000)]

    def schema(self) -> Schema:
        raise NotImplementedError

    def inputs(self, random: np.random.Generator, labels: Array) -> Array:
        raise NotImplementedError

    def targets(self, random: np.random.Generator, inputs: Array, labels: Array) -> Array:
        """Numbers to predict: each example's class, on a scale from −1 to 1."""
        return np.linspace(-1, 1, self.classes)[labels]

    def narrow(self, wanted: Wanted) -> Wanted:
        return Wanted(self.schema().input, regression=wanted.regression)

    def write(self, folder: Path, wanted: Wanted) -> Contents:
        if (values := max(self.examples, self.classes) * math.prod(self.schema().shape)) > MAX_VALUES:
            raise BadInput(
                f"{values:,} values are more than the limit of {MAX_VALUES:,}; "
                "ask for fewer examples or classes, or smaller ones"
            )
        random = np.random.default_rng(self.seed)
        labels = random.integers(self.classes, size=self.examples + math.ceil(self.examples / 10))
        inputs, schema = self.inputs(random, labels), self.schema()
        if wanted.regression:
            labels, schema = self.targets(random, inputs, labels), msgspec.structs.replace(schema, classes=0)
        save_part(folder, "train", inputs[: self.examples], labels[: self.examples])
        save_part(folder, "test", inputs[self.examples :], labels[self.examples :])
        return Contents(schema)


class SyntheticTable(Synthetic, frozen=True, kw_only=True):
    """Unit noise around one centre for each class."""

    features: Count

    def schema(self) -> Schema:
        return Schema("table", (self.features,), self.classes)

    def inputs(self, random: np.random.Generator, labels: Array) -> Array:
        centres = random.standard_normal((self.classes, self.features), np.float32) * (2 / self.features**0.5)
        rows = random.standard_normal((len(labels), self.features), np.float32)
        for start in range(0, len(rows), 4096):
            rows[start : start + 4096] += centres[labels[start : start + 4096]]
        return rows

    def targets(self, random: np.random.Generator, inputs: Array, labels: Array) -> Array:
        """A weighted sum of the first features, and a little noise. A matrix product would vary by machine."""
        used = inputs[:, :16]
        weights = random.choice([-1, 1], used.shape[1]) / used.shape[1] ** 0.5
        return (used * weights).sum(axis=1) + random.normal(0, 0.1, len(used))


class SyntheticText(Synthetic, frozen=True, kw_only=True):
    """Zipf-distributed words. The classes differ in which of the hundred commonest are commonest."""

    tokens: Count
    vocabulary: Annotated[int, msgspec.Meta(ge=3, le=10_000_000)]
    shortest: Count | None = None  # lengths are uniform from here to `tokens`

    def __post_init__(self) -> None:
        if self.shortest and self.shortest > self.tokens:
            raise ValueError(f"`shortest` is {self.shortest}, more than `tokens`, {self.tokens}")

    def schema(self) -> Schema:
        padded = (self.shortest or self.tokens) < self.tokens
        return Schema("text", (self.tokens,), self.classes, self.vocabulary, padded)

    def inputs(self, random: np.random.Generator, labels: Array) -> Array:
        frequencies = np.arange(1, self.vocabulary) ** -ZIPF_EXPONENT
        # Drawing from an urn is ten times faster than searching the distribution for each token.
        copies = np.ceil(frequencies / frequencies.sum() * min(64 * self.vocabulary, MAX_URN)).astype(int)
        urn = np.repeat(np.arange(len(copies), dtype=np.int32), copies)
        ranks = urn[random.integers(len(urn), size=(len(labels), self.tokens), dtype=np.int32)]
        common = min(100, len(copies))
        rotated = (ranks + 7 * labels[:, None].astype(np.int32)) % common
        texts = 1 + np.where(ranks < common, rotated, ranks)
        if self.shortest and self.schema().padded:
            lengths = random.integers(self.shortest, self.tokens + 1, size=len(labels))
            texts[np.arange(self.tokens) >= lengths[:, None]] = PADDING
        return texts


class SyntheticImages(Synthetic, frozen=True, kw_only=True):
    """A coarse pattern for each class, under noise."""

    shape: tuple[Count, Count, Count]

    def schema(self) -> Schema:
        return Schema("image", self.shape, self.classes)

    def inputs(self, random: np.random.Generator, labels: Array) -> Array:
        height, width, channels = self.shape
        coarse = random.integers(32, size=(self.classes, 7, 7, channels), dtype=np.uint8)[labels]
        images = random.integers(128, size=(len(labels), *self.shape), dtype=np.uint8)
        images += coarse[:, np.arange(height) * 7 // height][:, :, np.arange(width) * 7 // width]
        return images
