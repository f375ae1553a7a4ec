"""A run against its baseline: a verdict for each case."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from samestep.compare.drift import Level, Statistic, level, widening
from samestep.compare.intervals import Estimate
from samestep.results.records import Result, Verdict

MARGIN = 1.15
"""Cases are the same when the interval of their ratio lies within this factor of 1."""
NOTICEABLE = 1.05
"""A smaller change is not called faster or slower."""


@dataclass(frozen=True)
class Ratio:
    """Now over before."""

    before: Level
    after: Level

    @property
    def estimate(self) -> Estimate:
        return self._estimate(self.scatter)

    @property
    def scatter(self) -> float:
        """The part of the standard error that more processes now would shrink."""
        return widening(self.before, self.after) * self.after.scatter

    @property
    def machine(self) -> float:
        """The factor by which the ratio of the timings as they were clocked is larger."""
        return math.exp(self.after.machine - self.before.machine)

    @property
    def could_settle(self) -> bool:
        """Whether more processes now might end an inconclusive verdict: the baseline's error stays."""
        return verdict_of(self._estimate(self.scatter / 2)) != "inconclusive"

    def _estimate(self, scatter: float) -> Estimate:
        before, after = self.before, self.after
        earlier = widening(before, after) * before.scatter
        error = math.hypot(earlier, before.bias, scatter, after.bias)
        return Estimate(math.exp(after.value - before.value), error)


def verdict_of(ratio: Estimate) -> Verdict:
    if not ratio.tie and not 1 / NOTICEABLE <= ratio.value <= NOTICEABLE:
        return "slower" if ratio.value > 1 else "faster"
    return "same" if ratio.low >= 1 / MARGIN and ratio.high <= MARGIN else "inconclusive"


@dataclass(frozen=True)
class Change:
    before: Result | None
    after: Result | None
    same_machine: bool = True  # between two machines, the difference in speed is what is asked for
    gone: str = ""  # why a case of the baseline couldn't even be selected

    @property
    def case(self) -> Result:
        case = self.after or self.before
        assert case
        return case

    def ratio(self, statistic: Statistic = statistics.median) -> Ratio | None:
        before, after = self.before, self.after
        if not (before and after and after.samples and before.fullname == after.fullname):
            return None
        return Ratio(level(before, statistic), level(after, statistic))

    @property
    def verdict(self) -> Verdict:
        if ratio := self.ratio():
            return verdict_of(ratio.estimate)
        if not self.before:
            return "new"
        if not self.after:
            return "vanished" if self.gone else "not selected"
        return "changed" if self.after.samples else "vanished"

    @property
    def reason(self) -> str:
        """Why a changed or vanished case has no ratio."""
        before, after = self.before, self.after
        if not (before and after):
            return self.gone
        if not after.samples:
            return f"{after.status}: {after.reason}"
        if before.batch_size != after.batch_size:
            return f"its batch was {before.batch_size:,} and is {after.batch_size:,}"
        if before.data != after.data:
            return f"its data was {before.data} and is {after.data}"
        return "its layers, optimizer or examples differ"


def slot(result: Result) -> tuple[object, ...]:
    """What stays of a case when its model's file is edited."""
    return result.model, result.label, result.style, result.device, result.threads, result.nodes, result.precision


def compare(before: Sequence[Result], after: Sequence[Result], same_machine: bool = True) -> list[Change]:
    """Every case that has a timing on either side."""
    left = {result.fullname: result for result in before if result.samples}
    matches = [left.pop(result.fullname, None) for result in after]
    changes = []
    for match, result in zip(matches, after, strict=True):
        if not match and (rivals := [each for each in left.values() if slot(each) == slot(result)]):
            match = left.pop(max(rivals, key=lambda each: each.name == result.name).fullname)
        if match or result.samples:
            changes.append(Change(match, result, same_machine))
    return changes + [Change(result, None) for result in left.values()]
