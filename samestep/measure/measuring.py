"""One case in one worker: verified first, and only then timed."""

import statistics
from contextlib import nullcontext
from dataclasses import dataclass, replace

import msgspec

from samestep.launch.cores import CAN_PIN, usable_cores
from samestep.launch.launchers import Announce, Launcher
from samestep.launch.workers import Problem, Timed, Worker
from samestep.measure.case import Case
from samestep.measure.conditions import Watch
from samestep.measure.gpu import Meter
from samestep.measure.roofline import limit
from samestep.measure.sampling import Epochs, Sample
from samestep.measure.training import Training
from samestep.measure.transfer import extract
from samestep.results.records import Fields, Result
from samestep.run.plan import Mode, Plan
from samestep.verify.proof import Proof, prove
from samestep.verify.reference import reference
from samestep.verify.weights import verification_weights
from samestep.worker.contract import walk
from samestep.worker.files import save_weights


@dataclass(frozen=True)
class Measurement:
    case: Case
    launcher: Launcher
    plan: Plan
    announce: Announce

    def take(self, recipe: str, mode: Mode) -> Result:
        """Raises NoTiming."""
        case, workload = self.case, self.case.workload
        if case.precision != "fp32":  # honest rounding at a lower precision is larger than a small fault
            replace(self, case=replace(case, precision="fp32")).take(recipe, "verify")
        problem, test = workload.problem, workload.test
        if not workload.model.frozen:
            reference(problem, 0)  # before the worker, so that the two never need memory at once
        meter = Meter(case.device)
        with self.launcher.start(case.job(recipe)) as worker:
            fields = self.launcher.fields() | self._identity(worker, recipe)
            if workload.model.frozen:
                features = extract(worker, workload, mode, self.announce)
                problem, test, fields["extraction"] = features.problem, features.test or test, features.extraction
            proof = prove(worker, problem)
            fields |= _evidence(proof)
            if mode == "train":
                assert self.plan.output
                training = Training(worker, workload, problem, test, meter, self.announce)
                fields |= training.run(
                    proof.blocks[-1], self.plan.target, self.plan.output / f"{case.name}.safetensors"
                )
            elif mode != "verify":
                watch = Watch(cores) if (cores := watched_cores(case, self.plan)) else None
                epochs = Epochs(worker, problem.steps_per_epoch, watch.round if watch else nullcontext)
                sample = self._time(epochs, problem, proof.blocks[-1], mode, meter)
                fields |= sample.fields() | {"conditions": [watch.conditions(sample.blocks)] if watch else []}
            if mode != "verify":
                fields |= {"projected": mode == "sample", "gpu": meter.use(statistics.median(fields["samples"][0]))}
            fields["peak_rss_bytes"] = worker.peak_rss_bytes()
        if mode != "verify" and (case.device, case.nodes) == ("cpu", 1):
            fields["limit"] = limit(case.threads)
        blank = case.blank_result()
        return msgspec.structs.replace(blank, **fields | {"notes": blank.notes + fields.get("notes", [])})

    def _time(self, epochs: Epochs, problem: Problem, warm: Timed, mode: Mode, meter: Meter) -> Sample:
        worker = epochs.worker
        if any(layer.kind == "dropout" for layer in walk(problem.job.layers)):  # now with the framework's own masks
            save_weights(worker.scratch / "unmasked.npz", verification_weights(problem.job))
            worker.build(problem, worker.scratch / "unmasked.npz")
            epochs.block(1)
            warm = epochs.block(min(2, problem.steps_per_epoch))
        with meter.watching():
            if mode == "sample":
                return epochs.sample(warm)
            epochs.position, blocks = 0, []
            for epoch in range(1, self.case.workload.epochs + 1):
                self.announce(f"epoch {epoch} of {self.case.workload.epochs}")
                blocks.append(epochs.epoch(warm, self.announce))
            return Sample.of(blocks)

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


def watched_cores(case: Case, plan: Plan) -> tuple[int, ...]:
    """None unless known cores of this machine set the pace, and not a GPU or a network."""
    on_cores = CAN_PIN and (case.device, case.nodes) == ("cpu", 1) and not plan.places.cluster.hosts
    return tuple(usable_cores()[: case.threads]) if on_cores else ()


def _evidence(proof: Proof) -> Fields:
    names = "update_error", "worst_tensor", "loss_error", "tolerance", "attempts", "build_seconds"
    return {name: getattr(proof, name) for name in names} | {"first_step_seconds": proof.blocks[0].seconds}
