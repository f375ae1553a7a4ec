"""One case in one worker: proved first, then timed, and audited before its result counts."""

import statistics
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from samestep.launch.launchers import Announce, Launcher
from samestep.launch.problem import Problem
from samestep.launch.worker import Timed, Worker
from samestep.measure.case import Case
from samestep.measure.conditions import Watch
from samestep.measure.epochs import Pass, Schedule, passes
from samestep.measure.gpu import Meter
from samestep.measure.sampling import ROUND_SECONDS, Rounds, Sample, Walk
from samestep.measure.training import Training
from samestep.measure.transfer import extract
from samestep.results.records import Fields, Mode, Result
from samestep.verify.audit import Audit
from samestep.verify.proof import Proof, prove
from samestep.worker.files import Examples

MOST_NAMED = 3


@dataclass(frozen=True)
class Verified:
    """A worker whose trainer has computed the reference's first steps."""

    case: Case
    worker: Worker
    problem: Problem  # with one epoch's order; under a frozen body, the classifier on its features
    test: Examples
    proof: Proof
    meter: Meter
    fields: Fields

    def result(self, timing: Fields) -> Result:
        fields: Fields = self.fields | _evidence(self.proof) | timing | {"peak_rss_bytes": self.worker.peak_rss_bytes()}
        if timing:
            fields["gpu"] = self.meter.use(statistics.median(timing["samples"][0]))
        blank = self.case.blank_result()
        notes = [*blank.notes, *fields.get("notes", []), *_notes(blank, self.proof)]
        return msgspec.structs.replace(blank, **fields | {"notes": notes})


@dataclass(frozen=True)
class Live:
    """A verified and warmed-up worker, which times a round whenever it is asked."""

    verified: Verified
    rounds: Rounds
    watch: Watch

    @property
    def worker(self) -> Worker:
        return self.verified.worker

    def wake(self) -> None:
        """Unclocked steps, for a worker that has been stopped."""
        self.rounds.wake()

    def round(self) -> float:
        """Seconds per step."""
        return self.rounds.take()

    def result(self) -> Result:
        """With the rounds so far, if they pass the audit. There are no more after it. Raises NoTiming."""
        rounds, sample, audit = self.rounds, self.rounds.sample, Audit(self.worker, self.verified.proof)
        timing = sample.fields() | {"conditions": self.watch.conditions(sample.blocks)} if sample.blocks else {}
        result = self.verified.result(timing)  # first, because the audit's memory is not the case's
        seconds = statistics.median([each.seconds for each in sample.blocks] or [float("inf")])
        audit.block(audit.step(self.verified.problem.order), rounds.steps, seconds, rounds.single)
        return result


@dataclass(frozen=True)
class Measurement:
    case: Case
    launcher: Launcher
    announce: Announce
    cores: tuple[int, ...] = ()  # to watch for other programs: none unless this machine's cores set the pace
    target: float | None = None  # of a training
    output: Path | None = None  # for its final weights

    def take(self, recipe: str, mode: Mode) -> Result:
        """Raises NoTiming."""
        if mode in ("full", "train"):
            with self._verified(recipe, mode) as verified:
                return verified.result(self._every_epoch(verified, mode) | {"projected": False})
        with self.live(recipe) as live:
            if mode == "sample":
                with live.verified.meter.watching():
                    live.rounds.take_enough()
            return live.result()

    @contextmanager
    def live(self, recipe: str, round_seconds: float = ROUND_SECONDS) -> Iterator[Live]:
        """Raises NoTiming."""
        with self._verified(recipe, "sample") as verified:
            watch = Watch(self.cores)
            walk = Walk(verified.worker, verified.problem.batches, watch.round)
            yield Live(verified, Rounds(walk, verified.proof.warm, round_seconds), watch)

    @contextmanager
    def _verified(self, recipe: str, mode: Mode) -> Iterator[Verified]:
        case, workload = self.case, self.case.workload
        if case.precision != "fp32":  # honest rounding at a lower precision is larger than a small fault
            replace(self, case=replace(case, precision="fp32")).take(recipe, "verify")
        problem, test, meter = workload.problem, workload.test, Meter(case.device)
        with self.launcher.start(case.setup(recipe)) as worker:
            fields = self.launcher.fields() | self._identity(worker, recipe)
            if workload.network.frozen:
                features = extract(worker, workload, mode, self.announce)
                problem, test, fields["extraction"] = features.problem, features.test or test, features.extraction
            proof = prove(worker, problem if mode == "sample" else self._schedule(problem).first_pass)
            yield Verified(case, worker, problem, test, proof, meter, fields)

    def _schedule(self, problem: Problem) -> Schedule:
        return Schedule(problem, self.case.workload.epochs, self.case.workload.seed)

    def _every_epoch(self, verified: Verified, mode: Mode) -> Fields:
        worker, proof, watch, blocks = verified.worker, verified.proof, Watch(self.cores), list[Timed]()

        @contextmanager
        def watching() -> Iterator[None]:
            with verified.meter.watching(), watch.round():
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
            fields = training.follow(timed_passes(), set_up_seconds, self.target, file)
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
            "recipe_about": self.case.framework.manifest.recipes[recipe].about if recipe else "",
            "import_seconds": worker.import_seconds,
        }


def _evidence(proof: Proof) -> Fields:
    return {name: value for name, value in vars(proof).items() if name in Result.__struct_fields__}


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
