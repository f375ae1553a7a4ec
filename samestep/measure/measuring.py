"""One case in one worker: verified first, and only then timed."""

import statistics
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from samestep.launch.launchers import Announce, Launcher
from samestep.launch.problem import Problem
from samestep.launch.worker import Timed
from samestep.launch.worker import Worker
from samestep.measure.case import Case
from samestep.measure.conditions import Watch
from samestep.measure.gpu import Meter
from samestep.measure.sampling import ROUND_SECONDS, Epochs, Rounds, Sample
from samestep.measure.training import Training
from samestep.measure.transfer import extract
from samestep.results.records import Fields, Mode, Result
from samestep.verify.proof import Proof, prove
from samestep.verify.reference import reference
from samestep.verify.weights import verification_weights
from samestep.worker.contract import walk
from samestep.worker.files import Examples, save_weights


@dataclass(frozen=True)
class Verified:
    """A worker whose trainer has computed the reference's steps."""

    case: Case
    worker: Worker
    problem: Problem  # under a frozen body: the classifier on its features
    test: Examples
    warm: Timed  # the last block that it took
    meter: Meter
    fields: Fields

    def result(self, timing: Fields) -> Result:
        fields: Fields = self.fields | timing | {"peak_rss_bytes": self.worker.peak_rss_bytes()}
        if timing:
            fields["gpu"] = self.meter.use(statistics.median(timing["samples"][0]))
        blank = self.case.blank_result()
        return msgspec.structs.replace(blank, **fields | {"notes": blank.notes + fields.get("notes", [])})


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
        """With the rounds so far, after which there are no more. Raises NoTiming."""
        sample = self.rounds.sample
        return self.verified.result(sample.fields() | {"conditions": self.watch.conditions(sample.blocks)})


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
        if mode == "sample":
            with self.live(recipe) as live:
                with live.verified.meter.watching():
                    live.rounds.take_enough()
                return live.result()
        with self._verified(recipe, mode) as verified:
            if mode == "verify":
                return verified.result({})
            timing = self._train(verified) if mode == "train" else self._every_epoch(verified)
            return verified.result(timing | {"projected": False})

    @contextmanager
    def live(self, recipe: str, round_seconds: float = ROUND_SECONDS) -> Iterator[Live]:
        """Raises NoTiming."""
        with self._verified(recipe, "sample") as verified:
            watch = Watch(self.cores)
            yield Live(verified, Rounds(*self._epochs(verified, watch), round_seconds), watch)

    @contextmanager
    def _verified(self, recipe: str, mode: Mode) -> Iterator[Verified]:
        case, workload = self.case, self.case.workload
        if case.precision != "fp32":  # honest rounding at a lower precision is larger than a small fault
            replace(self, case=replace(case, precision="fp32")).take(recipe, "verify")
        problem, test = workload.problem, workload.test
        if not workload.model.frozen:
            reference(problem, 0)  # before the worker, so that the two never need memory at once
        meter = Meter(case.device)
        with self.launcher.start(case.setup(recipe)) as worker:
            fields = self.launcher.fields() | self._identity(worker, recipe)
            if workload.model.frozen:
                features = extract(worker, workload, mode, self.announce)
                problem, test, fields["extraction"] = features.problem, features.test or test, features.extraction
            proof = prove(worker, problem)
            yield Verified(case, worker, problem, test, proof.blocks[-1], meter, fields | _evidence(proof))

    def _epochs(self, verified: Verified, watch: Watch) -> tuple[Epochs, Timed]:
        """The trainer as it is timed, and a block that it has taken."""
        worker, problem = verified.worker, verified.problem
        epochs = Epochs(worker, problem.steps_per_epoch, watch.round)
        if not any(layer.kind == "dropout" for layer in walk(problem.job.layers)):
            return epochs, verified.warm
        save_weights(worker.scratch / "unmasked.npz", verification_weights(problem.job))
        worker.build(problem, worker.scratch / "unmasked.npz")  # now with the framework's own masks
        epochs.block(1)
        return epochs, epochs.block(min(2, problem.steps_per_epoch))

    def _every_epoch(self, verified: Verified) -> Fields:
        watch, count = Watch(self.cores), self.case.workload.epochs
        epochs, warm = self._epochs(verified, watch)
        epochs.position, blocks = 0, []
        with verified.meter.watching():
            for epoch in range(1, count + 1):
                self.announce(f"epoch {epoch} of {count}")
                blocks.append(epochs.epoch(warm, self.announce))
        return Sample.of(blocks).fields() | {"conditions": watch.conditions(blocks)}

    def _train(self, verified: Verified) -> Fields:
        assert self.output
        worker, problem, test, meter = verified.worker, verified.problem, verified.test, verified.meter
        training = Training(worker, self.case.workload, problem, test, meter, self.announce)
        return training.run(verified.warm, self.target, self.output / f"{self.case.name}.safetensors")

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
    names = "update_error", "worst_tensor", "loss_error", "tolerance", "attempts", "build_seconds"
    return {name: getattr(proof, name) for name in names} | {"first_step_seconds": proof.blocks[0].seconds}
