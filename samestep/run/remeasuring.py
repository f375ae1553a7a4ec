"""Spends more processes on the cases where they could change what a run says."""

import time
from collections.abc import Callable
from functools import cache

from samestep.compare.comparison import Change, verdict_of
from samestep.compare.intervals import ratio
from samestep.compare.thresholds import Gate
from samestep.environments.manifest import STOCK
from samestep.errors import NoTiming
from samestep.measure.case import Case
from samestep.measure.turns import Side
from samestep.results.records import Result
from samestep.results.table import Place, tables
from samestep.run.revival import revive
from samestep.run.scheduler import Scheduler
from samestep.tether import scratch_folder

SECONDS = 40  # for all of a run's disturbed cases, and again for its close leaders
SECONDS_A_COMPARISON = 120  # for each case
MOST_PROCESSES = 3  # timed apart, or pairs of close leaders
FEWEST_PAIRS, MOST_PAIRS = 2, 8
PATIENCE = 3  # after so many disturbed pairs, the neighbour has come to stay


def measure_disturbed_again(scheduler: Scheduler) -> None:
    end = time.monotonic() + SECONDS
    for case in [case for case in scheduler.plan.cases if case.name in scheduler.lengths] * (MOST_PROCESSES - 1):
        if scheduler.results[case.name].noisy and time.monotonic() + scheduler.lengths[case.name] < end:
            scheduler.measure(case, expected=False)


def fall_back_to_stock(scheduler: Scheduler) -> None:
    """The stock code is a candidate for `tuned` too. Its own case is its trial, so that no run pays for a second."""
    for table in tables(scheduler.ordered_results()):
        for tuned in (each for each in table.timed if each.style == "tuned" and each.recipe != STOCK):
            stock, case = table.cell(tuned.label, Place.of(tuned), STOCK), scheduler.case(tuned)
            if stock and stock.samples and case.takes(STOCK) and ratio(tuned, stock).value > 1:
                _compare_cases(scheduler, tuned, stock, MOST_PROCESSES)
                if not (tuned := scheduler.results[case.name]).samples or (slowdown := ratio(tuned, stock)).noisy:
                    continue
                if slowdown.low > 1 and scheduler.switch_recipe(case, STOCK):
                    scheduler.remember_recipe(case)


def compare_with_baseline(scheduler: Scheduler, gate: Callable[[], Gate]) -> dict[str, str]:
    """Returns why cases couldn't be timed in turns, by their names."""
    compared = [scheduler.case(each.case) for each in gate().changes if each.ratio() and each.verdict != "unchanged"]
    return {case.name: why for case in compared if (why := _compare(scheduler, case, gate))}


def _compare(scheduler: Scheduler, case: Case, gate: Callable[[], Gate]) -> str:
    def change() -> Change:
        return next(each for each in gate().changes if each.after and each.after.name == case.name)

    def decided() -> bool:
        checks = [each for each in gate().checks if each.change.case.name == case.name]
        return all(each.settled for each in checks) if checks else change().verdict != "inconclusive"

    old, end = change().before, time.monotonic() + SECONDS_A_COMPARISON
    assert old
    try:
        scheduler.check_turns(case)
        with scratch_folder() as scratch:
            revived = cache(lambda: revive(scheduler, case, old, scratch))
            _take_pairs(scheduler, case, old, revived, decided, MOST_PAIRS)
            # The trial among the recipes is short, and its poor choice must not pass for a slowdown of the code.
            chosen, slowdown = scheduler.results[case.name], change().ratio()
            if slowdown and slowdown.low > 1 and scheduler.switch_recipe(case, old.recipe):
                _take_pairs(scheduler, case, old, revived, decided, MOST_PAIRS)
                if (switched := change().ratio()) and switched.value > slowdown.value:
                    scheduler.record(chosen)
                scheduler.remember_recipe(case)
        return ""
    except NoTiming as error:
        why = str(error)
    while (now := change()).ratio() and len(now.case.samples) < MOST_PROCESSES and time.monotonic() < end:
        if now.pairs or (decided() and now.verdict != "slower"):  # a slowdown needs several witnesses
            break
        scheduler.measure(case, expected=False)
    return why


def compare_within_tables(scheduler: Scheduler) -> None:
    """Versions of one framework, and then, unless the user has chosen the number of processes, close leaders."""
    for table in tables(scheduler.ordered_results()):
        for result, first in table.versions:
            _compare_cases(scheduler, result, first, MOST_PAIRS)
    end = time.monotonic() + (SECONDS if scheduler.plan.repeat == 1 else 0)
    for table in tables(scheduler.ordered_results()):
        for best, *rivals in filter(None, map(table.leaders, table.places)):
            originals = [each for each in table.ranking(Place.of(best))[1:] if each.style == "original"]
            for rival in originals or rivals:  # the question about a user's model is whether anything beats it
                seconds = 2 * sum(scheduler.lengths.get(each.name, SECONDS) for each in (rival, best))
                if not rival.turns_with(best) and ratio(rival, best).tie and time.monotonic() + seconds < end:
                    _compare_cases(scheduler, rival, best, MOST_PROCESSES)


def _compare_cases(scheduler: Scheduler, result: Result, other: Result, most: int) -> None:
    case, rival = map(scheduler.case, (result, other))

    def decided() -> bool:
        return verdict_of(ratio(scheduler.results[case.name], other)) != "inconclusive"

    try:
        scheduler.check_turns(case)
        _take_pairs(scheduler, case, other, lambda: scheduler.side(rival), decided, most)
    except NoTiming:  # their own timings are compared instead
        return


def _take_pairs(
    scheduler: Scheduler, case: Case, other: Result, start: Callable[[], Side], decided: Callable[[], bool], most: int
) -> None:
    side, end = None, time.monotonic() + SECONDS_A_COMPARISON
    while (result := scheduler.results[case.name]).samples and time.monotonic() < end:
        pairs = result.turns_with(other)
        quiet = sum(bool(pair.quiet_rounds) for pair in pairs)
        if len(pairs) >= most or len(pairs) - quiet >= PATIENCE or (quiet >= FEWEST_PAIRS and decided()):
            break
        if not side:  # installing the old side takes none of the time
            side, end = start(), time.monotonic() + SECONDS_A_COMPARISON
        scheduler.take_turns(case, side, other)
