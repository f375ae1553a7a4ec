"""Spends extra processes, within a budget, on the cases where they could change what a run says."""

import time
from collections.abc import Callable, Iterable, Sequence

from samestep.compare.comparison import Change
from samestep.compare.drift import crowding, too_crowded
from samestep.compare.intervals import tied, training_time
from samestep.compare.thresholds import Check
from samestep.results.records import Result
from samestep.results.table import tables
from samestep.run.scheduler import Scheduler

SECONDS = 40
MOST_PROCESSES = 3
WITNESSES = 3  # for a change: a disturbance that no probe sees seldom slows so many processes alike
MOST_PROCESSES_AT_A_GATE = 6
PATIENCE = 4  # after so many crowded processes in a row, the neighbour has come to stay


class Settler:
    def __init__(self, scheduler: Scheduler) -> None:
        self.scheduler = scheduler
        self.crowded_in_a_row = 0

    def settle(self, doubtful: Callable[[], Iterable[Result]], most: int, seconds: float) -> float:
        """Measure in passes over what is still `doubtful`, the most pressing first. Returns the seconds left."""
        scheduler, end = self.scheduler, time.monotonic() + seconds
        if scheduler.plan.mode != "sample":  # a whole training is too long to repeat unasked
            return seconds
        cases = {case.name: case for case in scheduler.plan.cases}
        while self.crowded_in_a_row < PATIENCE:
            left = end - time.monotonic()
            fitting = [each for each in doubtful() if scheduler.lengths.get(each.name, 0) < left]
            fewest_first = sorted(fitting, key=lambda each: len(each.samples))
            wanted = [cases[each.name] for each in fewest_first if len(each.samples) < most]
            if not (case := next(iter(wanted), None)):
                break
            scheduler.observer.expect([case])
            scheduler.measure(case)
            latest = crowding(scheduler.results[case.name])[-1:]
            self.crowded_in_a_row = self.crowded_in_a_row + 1 if too_crowded(latest) else 0
        return end - time.monotonic()


def disturbed(results: Sequence[Result]) -> list[Result]:
    """Cases that never had their cores to themselves. They would make a poor baseline, too."""
    return [result for result in results if too_crowded(crowding(result))]


def close_winners(results: Sequence[Result]) -> list[Result]:
    """The fastest of each column, with the other frameworks' cases that tie with it."""
    close = []
    for ranking in (table.ranking(place) for table in tables(results) for place in table.places):
        rivals = [each for each in ranking if each.label != ranking[0].label]
        if ties := [each for each in rivals if tied(training_time(each), training_time(ranking[0]))]:
            close += [ranking[0], *ties]
    return close


def unconfirmed(changes: Sequence[Change]) -> list[Result]:
    return [each.case for each in changes if each.verdict in ("faster", "slower") and _few_witnesses(each)]


def open_verdicts(changes: Sequence[Change]) -> list[Result]:
    """Inconclusive cases that more processes could settle."""
    return [
        each.case
        for each in changes
        if each.verdict == "inconclusive" and (ratio := each.ratio()) and ratio.could_settle
    ]


def suspects(checks: Sequence[Check]) -> list[Result]:
    """Cases near a limit or over it on the word of few processes, the slowest first."""
    slowest = sorted(checks, key=lambda each: each.ratio.value, reverse=True)
    return [each.change.case for each in slowest if each.close or (each.over and _few_witnesses(each.change))]


def _few_witnesses(change: Change) -> bool:
    return len(change.case.samples) < WITNESSES
