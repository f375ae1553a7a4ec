"""The geometry of the two kinds of chart, which templates/charts.svg.jinja draws.

Not matplotlib's figures: a large report has hundreds of panels, and these follow the reader's colour scheme and link
each mark to its evidence.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from matplotlib.ticker import LogLocator, MaxNLocator

from samestep.compare.intervals import Estimate

WIDTH = 340
TOP = 48  # below the title and subtitle
LONGEST_NAME = 20  # in letters; enough for a framework and its version


def _room(names: list[str], letter: float) -> int:
    """At least that of the longest bundled name, so that neighbouring panels line up."""
    return round(letter * min(LONGEST_NAME, max(12, *map(len, names))))


@dataclass(frozen=True)
class Bar:
    estimate: Estimate
    text: str
    anchor: str
    pale: bool = False


@dataclass(frozen=True)
class Group:
    name: str
    paint: str
    bars: Sequence[Bar]


@dataclass(frozen=True)
class Bars:
    title: str
    subtitle: str
    groups: Sequence[Group]
    mark: float = 0  # where to draw a line, such as at a ratio of 1

    kind: ClassVar = "bars"
    pitch: ClassVar = 15
    gap: ClassVar = 10

    @cached_property
    def left(self) -> int:
        return 6 + _room([group.name for group in self.groups], 7)

    def top(self, group: int) -> int:
        return TOP + sum(len(each.bars) * self.pitch + self.gap for each in self.groups[:group])

    @property
    def height(self) -> int:
        return self.top(len(self.groups))

    @cached_property
    def _scale(self) -> float:
        bars = [bar for group in self.groups for bar in group.bars]
        room = WIDTH - self.left - 8 - 6.5 * max(len(bar.text) for bar in bars)
        return room / (max(self.mark, *(bar.estimate.high for bar in bars)) or 1)

    def x(self, value: float) -> float:
        return round(self.left + value * self._scale, 1)


@dataclass(frozen=True)
class Point:
    x: float
    y: Estimate
    text: str
    anchor: str


@dataclass(frozen=True)
class Series:
    name: str
    paint: str
    points: Sequence[Point]
    dashed: bool = False


def _label(tick: float) -> str:
    return f"{tick / 1e6:g}M" if tick >= 1e6 else f"{tick / 1e3:g}k" if tick >= 1e3 else f"{tick:g}"


@dataclass(frozen=True)
class Axis:
    """Reaches from its first tick to its last."""

    name: str
    ticks: dict[float, str]
    warp: Callable[[float], float] = float

    @classmethod
    def linear(cls, name: str, values: Sequence[float], whole: bool = False) -> "Axis":
        ends = values if min(values) < max(values) else [0, *values]
        ticks = MaxNLocator(4, steps=[1, 2, 5, 10], integer=whole).tick_values(min(ends), max(ends))
        return cls(name, {float(tick): _label(tick) for tick in ticks})

    @classmethod
    def logarithmic(cls, name: str, values: Sequence[float]) -> "Axis":
        low, high = min(values), max(values)
        steps = (1, 1.5, 2, 3, 5, 7) if high < 6 * low else (1, 2, 5) if high < 60 * low else (1,)
        ticks = [float(tick) for tick in LogLocator(subs=steps, numticks=99).tick_values(low / 10, high * 10)]
        first, last = max(tick for tick in ticks if tick <= low), min(tick for tick in ticks if tick >= high)
        return cls(name, {tick: _label(tick) for tick in ticks if first <= tick <= last}, math.log)

    def share(self, value: float) -> float:
        first, last = self.warp(min(self.ticks)), self.warp(max(self.ticks))
        return (self.warp(value) - first) / (last - first) if last > first else 0.5


@dataclass(frozen=True)
class Lines:
    title: str
    subtitle: str
    series: Sequence[Series]
    across: Axis
    up: Axis

    kind: ClassVar = "lines"
    left: ClassVar = 58
    pitch: ClassVar = 13

    @cached_property
    def right(self) -> int:
        return WIDTH - 34 - _room([series.name for series in self.series], 6.3)

    @property
    def bottom(self) -> int:
        return TOP + 6 + max(150, self.pitch * len(self.series))

    @property
    def height(self) -> int:
        return self.bottom + 42

    def x(self, value: float) -> float:
        return round(self.left + self.across.share(value) * (self.right - self.left), 1)

    def y(self, value: float) -> float:
        return round(self.bottom - self.up.share(value) * (self.bottom - TOP - 6), 1)

    def names(self) -> list[tuple[Series, float]]:
        """Where each line is named: beside its end, or as near as the others allow."""
        ordered = sorted(self.series, key=lambda series: -series.points[-1].y.value)
        placed, free = [], 0.0
        for index, series in enumerate(ordered, start=1):
            lowest = self.bottom - self.pitch * (len(ordered) - index)
            y = min(lowest, max(free, self.y(series.points[-1].y.value)))
            placed.append((series, y))
            free = y + self.pitch
        return placed


Panel = Bars | Lines


def reach(series: Sequence[Series]) -> list[float]:
    """The values that an upright axis must hold."""
    return [end for each in series for point in each.points for end in _ends(point.y)]


def _ends(estimate: Estimate) -> tuple[float, ...]:
    return (estimate.value,) if estimate.noisy else (estimate.low, estimate.high)
