"""A case against its baseline, and the verdict."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from samestep.compare.intervals import PROCESS_SPREAD, Estimate, Statistic, ratio
from samestep.results.records import Result, Verdict

MARGIN = 1.15
"""Cases are the same when the interval of their ratio lies within this factor of 1."""
NOTICEABLE = 1.05
"""A smaller change is not called faster or slower."""


def verdict_of(estimate: Estimate) -> Verdict:
    if not estimate.tie and not 1 / NOTICEABLE <= estimate.value <= NOTICEABLE:
        return "slower" if estimate.value > 1 else "faster"
    return "same" if estimate.low >= 1 / MARGIN and estimate.high <= MARGIN else "inconclusive"


@dataclass(frozen=True)
class Change:
    before: Result | None
    after: Result | None
    gone: str = ""  # why a case of the baseline couldn't even be selected

    @property
    def case(self) -> Result:
        case = self.after or self.before
        assert case
        return case

    @property
    def pairs(self) -> int:
        """Of processes that took turns."""
        return len(self.after.turns_with(self.before)) if self.before and self.after else 0

    def ratio(self, statistic: Statistic = statistics.median) -> Estimate | None:
        """Now over before."""
        before, after = self.before, self.after
        if not (before and after and after.samples and before.fullname == after.fullname):
            return None
        # Between two runs the machine itself changes, however many processes each has.
        return ratio(after, before, statistic) / Estimate(1, 0 if self.pairs else PROCESS_SPREAD)

    @property
    def verdict(self) -> Verdict:
        if not self.before:
            return "new"
        if not self.after:
            return "vanished" if self.gone else "not selected"
        if not (estimate := self.ratio()):
            return "changed" if self.after.samples else "vanished"
        if self.after.identity and self.after.identity == self.before.identity:
            return "unchanged"
        # Threads that spin for each other can take a hundred times as long beside a neighbour.
        return "inconclusive" if estimate.noisy and not self.pairs else verdict_of(estimate)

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
    place = result.device, result.threads, result.nodes
    return result.task, result.model, result.label, result.style, place, result.precision


def compare(before: Sequence[Result], after: Sequence[Result]) -> list[Change]:
    """Every case that has a timing on either side."""
    left = {result.fullname: result for result in before if result.samples}
    matches = [left.pop(result.fullname, None) for result in after]
    changes = []
    for match, result in zip(matches, after, strict=True):
        if not match and (rivals := [each for each in left.values() if slot(each) == slot(result)]):
            match = left.pop(max(rivals, key=lambda each: each.name == result.name).fullname)
        if match or result.samples:
            changes.append(Change(match, result))
    return changes + [Change(result, None) for result in left.values()]
