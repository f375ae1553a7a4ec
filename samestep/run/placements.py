"""Keeps a run's cases on several cores at one distance between those cores, as far as their host allows."""

from collections.abc import Iterable, Sequence

import msgspec

from samestep.compare.drift import same_distance
from samestep.measure.case import Case
from samestep.measure.measuring import watched_cores
from samestep.measure.probes import Readings, handover_seconds
from samestep.results.records import Result, merged
from samestep.run.plan import Plan

RESTLESS = 0.1  # the share of unusual readings from which good spells are worth saving


class Placements:
    """Cases go by their names. Only sampled ones are placed, since a whole training outlasts any placement."""

    def __init__(self, plan: Plan) -> None:
        watched = {case.name: watched_cores(case, plan) for case in plan.cases if plan.mode == "sample"}
        self.cores = {name: cores for name, cores in watched.items() if len(cores) > 1}
        self.readings = {cores: Readings("handover", cores) for cores in set(self.cores.values())}
        self.aims: dict[str, float] = {}
        self.keeps_all = plan.repeat > 1  # the user has chosen the number of processes

    def aim_at(self, results: Iterable[Result]) -> None:
        """From now on these cases are to meet the distances that they had there, and the others the usual one."""
        self.aims = {result.name: result.handover_seconds for result in results if result.handover_seconds}

    def ready(self, cases: Sequence[Case], remember: bool) -> list[Case]:
        """Those whose cores are right for them now. Restless cores are used first: the other cases fill bad spells."""
        now = {cores: handover_seconds(cores) for cores in self.readings}
        for cores, handover in now.items():
            if handover and remember:
                self.readings[cores].add(handover)
        restless = {cores for cores, readings in self.readings.items() if _restless(readings)}
        ready = [case for case in cases if self._suits(case.name, now.get(self.cores.get(case.name, ())))]
        return sorted(ready, key=lambda case: self.cores.get(case.name) not in restless)

    def misplaced(self, results: Sequence[Result]) -> list[Result]:
        return [result for result in results if not self._suits(result.name, result.handover_seconds)]

    def joined(self, earlier: Result, latest: Result) -> Result:
        """A process at another distance counts only for want of a better."""
        misplaced = self.misplaced([earlier, latest])
        if self.keeps_all or len(misplaced) != 1:
            return merged(earlier, latest)
        return earlier if latest in misplaced else msgspec.structs.replace(latest, notes=earlier.notes)

    def _suits(self, name: str, handover: float | None) -> bool:
        if not (handover and name in self.cores and (readings := self.readings[self.cores[name]]).seen):
            return True
        return same_distance(handover, self.aims.get(name, readings.usual))


def _restless(readings: Readings) -> bool:
    if not readings.seen:
        return False
    usual = readings.usual
    unusual = [each for each in readings.seen if not same_distance(each, usual)]
    return len(unusual) > RESTLESS * len(readings.seen)
