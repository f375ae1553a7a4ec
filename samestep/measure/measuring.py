"""One case in one worker: proved first, then timed, and audited before its result counts."""

import statistics
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import msgspec

from samestep.launch.launchers import Announce, Launcher
from samestep.launch.problem import Problem
from samestep.launch.worker import Timed, Worker
from samestep.measure.case import Case, Goals
from samestep.measure.conditions import Watch
from samestep.measure.epochs import Pass, Schedule, passes
from samestep.measure.gpu import Meter
from samestep.measure.sampling import ROUND_SECONDS, Rounds, Sample, Walk
from samestep.measure.serving import Serving
from samestep.measure.training import Training
from samestep.measure.transfer import extract
from samestep.results.records import Fields, Mode, Result
from samestep.verify.audit import Audit
from samestep.verify.proof import Proof, prove
from samestep.worker.files import Examples

MOST_NAMED = 3


@dataclass(frozen=True)
class Started:
    """A fresh worker for a case."""

    case: Case
    worker: Worker
    meter: Meter
    fields: Fields

    def result(self, evidence: Fields, timing: Fields) -> Result:
        fields: Fields = self.fields | evidence | timing | {"peak_rss_bytes": self.worker.peak_rss_bytes()}
        if timing:
            fields["gpu"] = self.meter.use(statistics.median(timing["samples"][0]))
        notes = [*self.fields.get("notes", []), *evidence.get("notes", [])]
        return msgspec.structs.replace(self.case.blank_result(), **fields | {"notes": notes})


@dataclass(frozen=True)
class Verified:
    """A worker whose trainer has computed the reference's first steps."""

    started: Started
    problem: Problem  # with one epoch's order; under a frozen body, the classifier on its features
    test: Examples
    proof: Proof

    def result(self, timing: Fields) -> Result:
        evidence = {name: value for name, value in vars(self.proof).items() if name in Result.__struct_fields__}
        result = self.started.result(evidence, timing)
        return msgspec.structs.replace(result, notes=[*result.notes, *_notes(result, self.proof)])


@dataclass(frozen=True)
class Live:
    """A verified worker, which times a round whenever it is asked. Its methods raise NoTiming."""

    started: Started
    wake: Callable[[], None]  # unclocked work, for a worker that has been stopped
    round: Callable[[], None]
    take_enough: Callable[[], None]  # rounds for a plain sample
    result: Callable[[], Result]  # with the rounds so far, if they pass the audit. There are no more after it


@dataclass(frozen=True)
class Measurement:
    case: Case
    launcher: Launcher
    announce: Announce
    cores: tuple[int, ...] = ()  # to watch for other programs: none unless this machine's cores set the pace
    goals: Goals = field(default_factory=Goals)
    output: Path | None = None  # for a training's final weights

    def take(self, recipe: str, mode: Mode) -> Result:
        """Raises NoTiming."""
        if mode in ("full", "train"):
            with self._started(recipe) as started:
                verified = self._verified(started, mode)
                return verified.result(self._every_epoch(verified, mode) | {"projected": False})
        with self.live(recipe) as live:
            if mode != "verify":
                with live.started.meter.watching():
                    live.take_enough()
            return live.result()

    @contextmanager
    def live(self, recipe: str, round_seconds: float = ROUND_SECONDS) -> Iterator[Live]:
        """Raises NoTiming."""
        with self._started(recipe) as started:
            begin = self._serving if self.case.workload.task == "infer" else self._training
            yield begin(started, Watch(self.cores), round_seconds)

    def _training(self, started: Started, watch: Watch, round_seconds: float) -> Live:
        verified = self._verified(started, "sample")
        walk = Walk(started.worker, verified.problem.batches, watch.round)
        rounds = Rounds(walk, verified.proof.warm, round_seconds)

        def result() -> Result:
            sample, audit = rounds.sample, Audit(started.worker, verified.proof)
            timing = sample.fields() | {"conditions": watch.conditions(sample.blocks)} if sample.blocks else {}
            timed = verified.result(timing)  # first, because the audit's memory is not the case's
            seconds = statistics.median([each.seconds for each in sample.blocks] or [float("inf")])
            audit.block(audit.step(verified.problem.order), rounds.steps, seconds, rounds.single)
            return timed

        return Live(started, rounds.wake, rounds.take, rounds.take_enough, result)

    def _serving(self, started: Started, watch: Watch, round_seconds: float) -> Live:
        serving = Serving(started.worker, self.case.workload, watch, round_seconds)

        def result() -> Result:
            timed = started.result(serving.fields, serving.timing())
            timed = msgspec.structs.replace(timed, output_error=serving.audit(), projected=False)
            return timed.with_latency() if timed.samples else timed

        return Live(started, serving.wake, serving.round, partial(serving.take_enough, self.goals), result)

    @contextmanager
    def _started(self, recipe: str) -> Iterator[Started]:
        case = self.case
        if case.precision != "fp32":  # honest rounding at a lower precision is larger than a small fault
            replace(self, case=replace(case, precision="fp32")).take(recipe, "verify")
        meter = Meter(case.device)
        with self.launcher.start(case.setup(recipe)) as worker:
            yield Started(case, worker, meter, self.launcher.fields() | self._identity(worker, recipe))

    def _verified(self, started: Started, mode: Mode) -> Verified:
        workload = self.case.workload
        problem, test = workload.problem, workload.test
        if workload.network.frozen:
            features = extract(started.worker, workload, mode, self.announce)
            problem, test = features.problem, features.test or test
            started = replace(started, fields=started.fields | {"extraction": features.extraction})
        proof = prove(started.worker, problem if mode == "sample" else self._schedule(problem).first_pass)
        return Verified(started, problem, test, proof)

    def _schedule(self, problem: Problem) -> Schedule:
        return Schedule(problem, self.case.workload.epochs, self.case.workload.seed)

    def _every_epoch(self, verified: Verified, mode: Mode) -> Fields:
        worker, proof, watch, blocks = verified.started.worker, verified.proof, Watch(self.cores), list[Timed]()

        @contextmanager
        def watching() -> Iterator[None]:
            with verified.started.meter.watching(), watch.round():
                yield

        def timed_passes() -> Iterator[Pass]:
            walk = Walk(worker, proof.reference.problem.batches, watching)
            for each in passes(walk, proof, self._schedule(verified.problem), self.announce):
                blocks.append(each.timed)
                yield each

        fields: Fields = {}
        if mode == "train":
            assert self.output
            training = Training(worker, self.case.workload, verified.problem, verified.test, self.announce)
            set_up_seconds = proof.build_seconds + max(0, proof.first_step_seconds - proof.warm.seconds)
            file = self.output / f"{self.case.name}.safetensors"
            fields = training.follow(timed_passes(), set_up_seconds, self.goals.accuracy, file)
        else:
            for each in timed_passes():
                self.announce(f"epoch {each.epochs} of {self.case.workload.epochs}")
        return fields | Sample.of(blocks).fields() | {"conditions": watch.conditions(blocks)}

    def _identity(self, worker: Worker, recipe: str) -> Fields:
        versions = dict(worker.versions)
        return {
            "version": versions.pop("version", "unknown"),
            "versions": versions,
            "packages": worker.packages(),
            "recipe": recipe,
            "recipe_about": self.case.about(recipe),
            "import_seconds": worker.import_seconds,
        }


def _notes(result: Result, proof: Proof) -> Iterator[str]:
    if proof.attempts > 1:
        yield (
            f"{result.framework_name} {result.style} narrowly missed the reference at first, as it does when rounding "
            f"flips a near-tie, and passed from set {proof.attempts} of the verification weights."
        )
    if proof.unchecked:
        more = f" and {len(proof.unchecked) - MOST_NAMED} more" if proof.unchecked[MOST_NAMED:] else ""
        yield (
            f"The gradients of {', '.join(proof.unchecked[:MOST_NAMED])}{more} are zero or lost in rounding, as that "
            "of a bias before a norm is, so they were only checked to be that small."
        )
