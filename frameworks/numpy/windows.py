"""A window that slides over images: (batch, height, width, channels).

That is the order of the axes. In memory the batch may come last, and padding keeps the order that it gets.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .arrays import Array

Pair = Sequence[int]
Pads = Sequence[Pair]


def batch_last(x: Array) -> Array:
    """A contiguous (height, width, channels, batch)."""
    return np.ascontiguousarray(x.transpose(1, 2, 3, 0))


def batch_first(x: Array) -> Array:
    """The view that undoes `batch_last`."""
    return x.transpose(3, 0, 1, 2)


class Window(NamedTuple):
    size: Pair
    strides: Pair
    pads: Pads
    dilations: Pair = (1, 1)

    @property
    def reach(self) -> list[int]:
        return [(size - 1) * dilation + 1 for size, dilation in zip(self.size, self.dilations, strict=True)]

    def frame(self, like: Array, shape: Sequence[int], value: float = 0.0) -> tuple[Array, Array]:
        """An array of `value` for padded images of this shape, and the view of it without the padding."""
        (batch, height, width, channels), ((top, bottom), (left, right)) = shape, self.pads
        padded = np.full_like(like, value, shape=(batch, top + height + bottom, left + width + right, channels))
        return padded, padded[:, top : top + height, left : left + width]

    def padded(self, x: Array, value: float = 0.0) -> Array:
        if not any(map(any, self.pads)):
            return x
        padded, inside = self.frame(x, x.shape, value)
        inside[...] = x
        return padded

    def views(self, x: Array) -> Array:
        """What each output pixel sees: (batch, rows, columns, window height, window width, channels)."""
        rows, columns, down, across = (slice(None, None, step) for step in (*self.strides, *self.dilations))
        views = sliding_window_view(self.padded(x), self.reach, (1, 2))
        return views[:, rows, columns, :, down, across].transpose(0, 1, 2, 4, 5, 3)

    def batch_last_views(self, x: Array) -> Array:
        """(rows, columns, window height, window width, channels, batch), with the batch last in memory too."""
        return self.views(batch_first(batch_last(x))).transpose(1, 2, 3, 4, 5, 0)

    def taps(self, padded: Array) -> Iterator[Array]:
        """For each place in the window, in reading order, a view of the pixels that it sees."""
        sides = zip(padded.shape[1:3], self.size, self.strides, self.dilations, strict=True)
        slices = (
            [slice(i * dilation, side - (size - 1 - i) * dilation, stride) for i in range(size)]
            for side, size, stride, dilation in sides
        )
        return (padded[:, rows, columns] for rows, columns in itertools.product(*slices))
