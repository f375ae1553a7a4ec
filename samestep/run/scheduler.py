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
from samestep.errors import Failed, NoTiming, Unsupported
from samestep.launch.cores import usable_cores
from samestep.launch.diagnosis import OutOfMemory
from samestep.launch.launchers import Launcher
from samestep.measure.case import Case
from samestep.measure.measuring import Measurement
from samestep.results.privacy import scrub
from samestep.results.records import Result
from samestep.results.table import grids
from samestep.run.journal import Journal
from samestep.run.launching import launcher_for
from samestep.run.memory_advice import advice
from samestep.run.placements import Placements
from samestep.run.plan import Plan
from samestep.run.recipes import take_best

WAITING_SHARE = 0.15  # of the time spent measuring, for cores that have moved
PAUSE_SECONDS = 1.0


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
        self.placements = Placements(plan)

    def run(self) -> None:
        for result in self.journal.earlier().values() if self.plan.resume else ():
            self._record(result)
        self._prepare()
        passes = [
            [case for case in self.plan.cases if case.name in self._launchers and self._processes(case) <= done]
            for done in range(self.plan.repeat)
        ]
        queue, patience = [case for cases in passes for case in _shuffled(cases)], 0.0
        self.observer.expect(queue)
        while queue:
            began = time.monotonic()
            case = self.first_ready(queue, patience) or queue[0]
            patience -= time.monotonic() - began
            queue.remove(case)
            self.measure(case)
            patience += WAITING_SHARE * self.lengths.get(case.name, 0)

    def first_ready(self, cases: Sequence[Case], patience: float) -> Case | None:
        """A case whose cores are as far apart as they should be, after waiting so many seconds at most for one."""
        end, ready = time.monotonic() + patience, self._ready(cases, remember=True)
        if not ready and patience > PAUSE_SECONDS:
            self.observer.announce("the cores have moved; waiting for them to return")
        while not ready and time.monotonic() + PAUSE_SECONDS < end:
            time.sleep(PAUSE_SECONDS)
            ready = self._ready(cases, remember=False)  # or waiting for a state would make it seem rare
        return ready[0] if ready else None

    def measure(self, case: Case) -> None:
        """In one more process. A case that once had no timing gets none."""
        earlier = self.results.get(case.name)
        self.observer.begin(case)
        if earlier is None or earlier.status == "ok":
            with self._cores():
                began = time.monotonic()
                latest = self._attempt(case, earlier.recipe if earlier else self.plan.recipe)
                self.lengths[case.name] = time.monotonic() - began
            self._record(self.placements.joined(earlier, latest) if earlier and latest.status == "ok" else latest)
        self.observer.end(self.results[case.name])

    def ordered_results(self) -> list[Result]:
        return [self.results[case.name] for case in self.plan.cases if case.name in self.results]

    def misplaced_results(self) -> list[Result]:
        return self.placements.misplaced(self.ordered_results())

    def note_misplaced(self) -> None:
        """Once no more processes are to come. A table's cases share one note, which it shows once."""
        self.placements.aim_at([])
        for grid in grids(self.misplaced_results()):
            cases = ", ".join(f"{each.framework_name} {each.style} on {each.threads}" for each in grid.results)
            note = f"Timed while the cores were not as far apart as usual, which can halve or double a time: {cases}."
            for result in grid.results:
                self._record(msgspec.structs.replace(result, notes=[*result.notes, note]))

    def _ready(self, cases: Sequence[Case], remember: bool) -> list[Case]:
        with self._cores():
            return self.placements.ready(cases, remember)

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
        measurement = Measurement(case, self._launchers[case.name], self.plan, self.observer.announce)
        try:
            return take_best(measurement, self.plan.mode, recipe)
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


def check_support(case: Case) -> None:
    manifest = case.framework.manifest
    precisions = manifest.precisions.get(case.device)  # type: ignore[call-overload]
    if case.style not in manifest.styles:
        raise Unsupported(f"{manifest.title} has no {case.style} style")
    if not precisions:
        raise Unsupported(f"{manifest.title} doesn't run on a {case.device.upper()}")
    if case.precision not in precisions:
        raise Unsupported(f"{manifest.title} has no {case.precision} on a {case.device.upper()}")


def _shuffled(cases: list[Case]) -> list[Case]:
    """Within each workload, whose cases are compared with each other and share a reference."""
    groups = [list(group) for _, group in itertools.groupby(cases, lambda case: case.workload)]
    return [case for group in groups for case in random.sample(group, len(group))]


def _refused(case: Case, error: NoTiming) -> Result:
    return msgspec.structs.replace(case.blank_result(), status=error.status, reason=str(error))
