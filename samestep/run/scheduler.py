"""The way of one case: a launcher is made ready, a worker is verified and timed, and its result is recorded."""

import itertools
import random
import socket
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.pool import ThreadPool
from pathlib import Path

import psutil
from filelock import Timeout
from msgspec.structs import replace

from samestep import cache
from samestep.errors import Failed, NoTiming, Unavailable
from samestep.launch.cores import CAN_PIN, usable_cores
from samestep.launch.diagnosis import OutOfMemory
from samestep.launch.launchers import Launcher
from samestep.launch.local import failure_log
from samestep.measure.case import Case
from samestep.measure.measuring import Measurement
from samestep.measure.roofline import roofline
from samestep.measure.turns import Side, SideFailed, take_turns
from samestep.results.privacy import scrub
from samestep.results.records import Fingerprint, Pair, Result, merged
from samestep.results.writing import new_folder
from samestep.run.fingerprints import Fingerprints
from samestep.run.imports import ImportProofs
from samestep.run.journal import Journal
from samestep.run.launching import check_support, launcher_for
from samestep.run.memory_advice import advice
from samestep.run.plan import TRAININGS, Plan
from samestep.run.recipes import changes, remember, take_best
from samestep.run.trained import with_serving

MEMORY_MARGIN = 5  # a case, with the states that the driver compares, takes up to so many times another's worker


class Observer:
    """Is told how a run goes. This one shows nothing."""

    def expect(self, cases: Sequence[Case]) -> None:
        """These measurements are to come, beside those expected before."""

    def begin(self, case: Case) -> None: ...

    def announce(self, text: str) -> None: ...

    def end(self, result: Result) -> None: ...


class Scheduler:
    """Its mappings go by the cases' names, and fill as the run goes, so they hold whatever finished before Ctrl-C."""

    def __init__(self, plan: Plan, observer: Observer) -> None:
        self.plan, self.observer, self.journal, self.output = plan, observer, Journal(plan), plan.output
        self.results: dict[str, Result] = {}
        self.lengths: dict[str, float] = {}  # the seconds that the last measurement took
        self.fingerprints: dict[str, Fingerprint | None] = {}
        self._launchers: dict[str, Launcher] = {}
        self._imports = ImportProofs(plan.places, observer.announce, predicting=plan.mode == "train")

    def run(self) -> None:
        self.prepare()
        self.measure_all()

    def prepare(self) -> None:
        """Install everything first, so that no installation runs beside or between timings."""
        earlier, fingerprints = self.journal.earlier() if self.plan.resume else [], Fingerprints(self.plan.places)
        broken: dict[tuple[object, ...], Failed] = {}
        refused = []
        for case in self.plan.cases:
            key = case.framework.label, case.framework.packages, case.device, case.nodes
            try:
                with _contained(case):
                    check_support(case)
                    if key in broken:
                        raise broken[key]
                    launcher = launcher_for(case, self.plan, self.observer.announce)
                    self.fingerprints[case.name] = (
                        None if self.plan.mode == "verify" else fingerprints.of(case, launcher)
                    )
                    self._launchers[case.name] = launcher
            except NoTiming as error:
                if isinstance(error, Failed):
                    broken[key] = error
                refused.append(_refused(case, error))
        if self.plan.mode == "train" and not self.output:
            self.output = Path(earlier[0].output) if earlier else new_folder(TRAININGS)
        for result in refused + [entry.result for entry in earlier if self._still_holds(entry.result)]:
            self.record(result)

    def measure_all(self) -> None:
        """One case after another, in an order that gives drift no favourite."""
        passes = [
            [case for case in self.plan.cases if case.name in self._launchers and self._processes(case) <= done]
            for done in range(self.plan.repeat)
        ]
        queue = [case for cases in passes for case in _shuffled(cases)]
        self.observer.expect(queue)
        if self.plan.mode == "verify" and all(map(self._on_own_cores, queue)):
            for _, cases in itertools.groupby(queue, lambda case: case.workload):
                self._verify_side_by_side(*cases)
        else:
            for case in queue:
                self.measure(case)

    def _verify_side_by_side(self, first: Case, *others: Case) -> None:
        """Importing and compiling take one core each. The first case proves the import, and shows the memory needed."""
        self.measure(first)
        peak = self.results[first.name].peak_rss_bytes  # none if it failed
        fitting = psutil.virtual_memory().available // (MEMORY_MARGIN * max(peak, 2**29)) if peak else 1
        lanes = max(1, min(len(usable_cores()), len(others), fitting))
        with self.cores(), ThreadPool(lanes) as pool:  # whose threads don't hold up Ctrl-C
            verified = pool.imap(lambda case: self._attempt(case, self.plan.recipe), others)
            for case in others:
                self.observer.begin(case)
                self.record(result := next(verified))
                self.observer.end(result)

    def measure(self, case: Case, expected: bool = True) -> None:
        """In one more process. A case that once had no timing gets none."""
        earlier = self.results.get(case.name)
        self.observer.expect([] if expected else [case])
        self.observer.begin(case)
        if earlier is None or earlier.status == "ok":
            with self.cores():
                began = time.monotonic()
                latest = self._attempt(case, earlier.recipe if earlier else self.plan.recipe)
                self.lengths[case.name] = time.monotonic() - began
            self._imports.note(case, latest)
            self.record(merged(earlier, latest) if earlier and latest.status == "ok" else latest)
        self.observer.end(self.results[case.name])

    def _attempt(self, case: Case, recipe: str) -> Result:
        measurement = self.measurement(case)
        try:
            with _contained(case):
                self._imports.require(case)
                try:
                    result = take_best(measurement, self.plan.mode, recipe)
                except OutOfMemory as error:
                    raise Failed(f"{error} at a batch of {case.workload.batch_size:,}; {advice(measurement)}") from None
                if self.output:
                    result = with_serving(result, measurement, self.output / f"{case.name}.safetensors")
        except NoTiming as error:
            return _refused(case, error)
        hosts = self.plan.places.cluster.hosts[: case.nodes]
        return replace(
            result,
            changes=[each.about for each in changes(case, result.recipe)] if result.samples else [],
            fingerprint=self.fingerprints[case.name],
            hosts=cache.digest(sorted(hosts)) if hosts else "",
            roofline=roofline(case.threads) if result.samples and self._on_own_cores(case) else None,
        )

    def measurement(self, case: Case, launcher: Launcher | None = None) -> Measurement:
        """With the case's own launcher, unless it is not one of the plan's."""
        launcher = launcher or self._launchers[case.name]
        cores = tuple(usable_cores()[: case.threads]) if CAN_PIN and self._on_own_cores(case) else ()
        return Measurement(case, launcher, self.observer.announce, cores, self.plan.goals, self.output)

    def switch_recipe(self, case: Case, recipe: str) -> bool:
        """Start the case anew with this recipe, if that is another, fits and works, and the user has named none."""
        if self.plan.recipe or recipe == self.results[case.name].recipe or not case.takes(recipe):
            return False
        with self.cores():
            result = self._attempt(case, recipe)
        if result.samples:
            self.record(result)
        return bool(result.samples)

    def remember_recipe(self, case: Case) -> None:
        remember(self.side(case).measurement, self.results[case.name].recipe)

    def check_turns(self, case: Case) -> None:
        if self.plan.places.engine or self.plan.places.cluster.hosts or case.nodes > 1:
            raise Unavailable("workers in containers or on nodes can't be stopped between their turns")

    def side(self, case: Case) -> Side:
        if not (result := self.results[case.name]).samples or not result.identity:
            raise Unavailable(f"{case.name} can't take turns")
        return Side(self.measurement(case), result.recipe)

    def take_turns(self, case: Case, side: Side, other: Result) -> None:
        """One more pair of processes: the case's own, and that of `side`, which computes what `other` timed.

        Raises NoTiming. A case of this run that fails here has failed, unless only the two didn't fit in memory.
        """
        rival = side.measurement.case
        self.observer.expect([case])
        self.observer.begin(case)
        try:
            with self.cores(), _contained(case):
                self.observer.announce(f"in turns with {other.label if rival in self.plan.cases else 'its baseline'}")
                own, theirs = take_turns(self.side(case), side)
            pair, result = Pair.of(own, theirs, other.identity), merged(self.results[case.name], own)
            self.record(replace(result, turns=[*result.turns, pair]))
            if rival in self.plan.cases:
                result = merged(self.results[rival.name], theirs)
                self.record(
                    replace(result, turns=[*result.turns, Pair.of(theirs, own, self.results[case.name].identity)])
                )
        except SideFailed as error:
            if (failed := error.side.measurement.case) in self.plan.cases and not isinstance(error.cause, OutOfMemory):
                self.record(_refused(failed, error.cause))
            raise
        finally:
            self.observer.end(self.results[case.name])

    def record(self, result: Result) -> None:
        result = replace(result, reason=scrub(result.reason), notes=list(map(scrub, result.notes)))
        self.results[result.name] = result
        self.journal.add(result, self.output)

    def case(self, result: Result) -> Case:
        return next(case for case in self.plan.cases if case.name == result.name)

    def ordered_results(self) -> list[Result]:
        return [self.results[case.name] for case in self.plan.cases if case.name in self.results]

    def _still_holds(self, result: Result) -> bool:
        """Whether --resume may keep it. The journal's key covers all but the interpreter and the system."""
        if result.name not in self._launchers:
            return False
        if self.output and not (self.output / f"{result.name}.safetensors").exists():
            return False
        then, now = result.fingerprint, self.fingerprints[result.name]
        return (then and (then.system, then.interpreter)) == (now and (now.system, now.interpreter))

    def _on_own_cores(self, case: Case) -> bool:
        """Whether this machine's cores set the pace, and not a GPU, a network or other hosts."""
        return (case.device, case.nodes) == ("cpu", 1) and not self.plan.places.cluster.hosts

    def _processes(self, case: Case) -> int:
        return len(self.results[case.name].samples) if case.name in self.results else 0

    @contextmanager
    def cores(self) -> Iterator[None]:
        """Two runs on the same cores wait for each other, case by case. Hosts may share a home, and so the cache."""
        with ExitStack() as held:
            for core in usable_cores():
                lock = cache.lock(cache.root() / "cores" / socket.gethostname() / str(core))
                try:
                    held.enter_context(lock.acquire(blocking=False))
                except Timeout:
                    self.observer.announce("waiting for another samestep run on these cores")
                    held.enter_context(lock.acquire(poll_interval=0.5))
            yield


@contextmanager
def _contained(case: Case) -> Iterator[None]:
    """Whatever goes wrong in the driver costs only this case."""
    try:
        yield
    except NoTiming:
        raise
    except OSError as error:  # a full disk, above all
        raise Failed(f"a file couldn't be written or read: {error}") from None
    except Exception as error:
        with suppress(OSError):
            failure_log(case.framework.label).write_text(traceback.format_exc(), "utf-8", "replace")
        what = "ran out of memory" if isinstance(error, MemoryError) else "failed"
        raise Failed(f"samestep itself {what} on this case: {type(error).__name__}: {error}") from None


def _shuffled(cases: list[Case]) -> list[Case]:
    """Within each workload, whose cases are compared with each other and share a reference.

    The user's own object comes first, because it proves the import.
    """
    groups = [list(group) for _, group in itertools.groupby(cases, lambda case: case.workload)]
    return [
        case for group in groups for case in sorted(group, key=lambda each: (each.style != "original", random.random()))
    ]


def _refused(case: Case, error: NoTiming) -> Result:
    return replace(case.blank_result(), status=error.status, reason=str(error))
