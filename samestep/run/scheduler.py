"""Runs a plan's cases one after another, in an order that gives drift no favourite."""

import itertools
import random
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Protocol

import msgspec
from filelock import Timeout

from samestep import cache
from samestep.errors import Failed, NoTiming
from samestep.launch.cores import CAN_PIN, usable_cores
from samestep.launch.diagnosis import OutOfMemory
from samestep.launch.launchers import Launcher
from samestep.measure.case import Case
from samestep.measure.measuring import Measurement
from samestep.measure.roofline import roofline
from samestep.results.privacy import scrub
from samestep.results.records import Result, merged
from samestep.run.journal import Journal
from samestep.run.launching import check_support, launcher_for
from samestep.run.memory_advice import advice
from samestep.run.plan import Plan
from samestep.run.recipes import take_best


class Observer(Protocol):
    def expect(self, cases: Sequence[Case]) -> None:
        """These measurements are to come, beside those expected before."""

    def begin(self, case: Case) -> None: ...

    def announce(self, text: str) -> None: ...

    def end(self, result: Result) -> None: ...


class Scheduler:
    def __init__(self, plan: Plan, observer: Observer) -> None:
        self.plan, self.observer = plan, observer
        self.journal = Journal(plan)
        self.results: dict[str, Result] = {}
        """By the case's name. It fills as the run goes, so it holds whatever finished before Ctrl-C."""
        self.lengths: dict[str, float] = {}
        """The seconds that each case's last measurement took."""
        self._launchers: dict[str, Launcher] = {}

    def run(self) -> None:
        for result in self.journal.earlier().values() if self.plan.resume else ():
            self._record(result)
        self._prepare()
        passes = [
            [case for case in self.plan.cases if case.name in self._launchers and self._processes(case) <= done]
            for done in range(self.plan.repeat)
        ]
        queue = [case for cases in passes for case in _shuffled(cases)]
        self.observer.expect(queue)
        for case in queue:
            self.measure(case)

    def measure(self, case: Case) -> None:
        """In one more process. A case that once had no timing gets none."""
        earlier = self.results.get(case.name)
        self.observer.begin(case)
        if earlier is None or earlier.status == "ok":
            with self._cores():
                began = time.monotonic()
                latest = self._attempt(case, earlier.recipe if earlier else self.plan.recipe)
                self.lengths[case.name] = time.monotonic() - began
            self._record(merged(earlier, latest) if earlier and latest.status == "ok" else latest)
        self.observer.end(self.results[case.name])

    def ordered_results(self) -> list[Result]:
        return [self.results[case.name] for case in self.plan.cases if case.name in self.results]

    def _prepare(self) -> None:
        """Install everything first, so that no installation runs beside or between timings."""
        broken: dict[tuple[str, str, int], Failed] = {}
        for case in self.plan.cases:
            key = case.framework.label, case.device, case.nodes
            try:
                check_support(case)
                if key in broken:
                    raise broken[key]
                self._launchers[case.name] = launcher_for(case, self.plan, self.observer.announce)
            except NoTiming as error:
                if isinstance(error, Failed):
                    broken[key] = error
                self._record(_refused(case, error))

    def _attempt(self, case: Case, recipe: str) -> Result:
        plan = self.plan
        here = (case.device, case.nodes) == ("cpu", 1) and not plan.places.cluster.hosts  # these cores set the pace
        cores = tuple(usable_cores()[: case.threads]) if here and CAN_PIN else ()
        measurement = Measurement(
            case, self._launchers[case.name], self.observer.announce, cores, plan.target, plan.output
        )
        try:
            result = take_best(measurement, plan.mode, recipe)
            return msgspec.structs.replace(result, roofline=roofline(case.threads) if here and result.samples else None)
        except OutOfMemory as error:
            return _refused(case, Failed(f"{error} at a batch of {case.workload.batch_size:,}; {advice(measurement)}"))
        except NoTiming as error:
            return _refused(case, error)
        except OSError as error:  # a full disk, above all
            return _refused(case, Failed(f"a file couldn't be written or read: {error}"))

    def _record(self, result: Result) -> None:
        result = msgspec.structs.replace(result, reason=scrub(result.reason), notes=list(map(scrub, result.notes)))
        self.results[result.name] = result
        self.journal.add(result)

    def _processes(self, case: Case) -> int:
        return len(self.results[case.name].samples) if case.name in self.results else 0

    @contextmanager
    def _cores(self) -> Iterator[None]:
        """Two runs on the same cores take turns, case by case."""
        with ExitStack() as held:
            for core in usable_cores():
                lock = cache.lock(cache.root() / "cores" / str(core))
                try:
                    held.enter_context(lock.acquire(blocking=False))
                except Timeout:
                    self.observer.announce("waiting for another samestep run on these cores")
                    held.enter_context(lock.acquire(poll_interval=0.5))
            yield


def _shuffled(cases: list[Case]) -> list[Case]:
    """Within each workload, whose cases are compared with each other and share a reference."""
    groups = [list(group) for _, group in itertools.groupby(cases, lambda case: case.workload)]
    return [case for group in groups for case in random.sample(group, len(group))]


def _refused(case: Case, error: NoTiming) -> Result:
    return msgspec.structs.replace(case.blank_result(), status=error.status, reason=str(error))
