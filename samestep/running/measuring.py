"""One case in one worker: verified first, and only then timed."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from samestep.contract import walk
from samestep.results.records import Result
from samestep.running.case import Case
from samestep.running.plan import Plan
from samestep.running.sampling import Epochs, Sample
from samestep.running.workers import Problem, Worker, start_worker
from samestep.verification.proof import Proof, prove
from samestep.verification.reference import reference
from samestep.verification.weights import verification_weights
from samestep.worker.files import save_weights

Fields = dict[str, Any]
"""Part of a Result."""


@dataclass(frozen=True)
class Measurement:
    case: Case
    recipe: str
    python: Path
    plan: Plan
    announce: Callable[[str], None]

    def take(self) -> Result:
        """Raises NoTiming."""
        case, problem = self.case, self.case.workload.problem
        if case.precision != "fp32":  # honest rounding at a lower precision is larger than a small fault
            replace(self, case=replace(case, precision="fp32"), plan=replace(self.plan, mode="verify")).take()
        reference(problem, 0)  # before the worker, so that the two never share the memory
        with self.worker() as worker:
            proof = prove(worker, problem)
            fields = self._identity(worker) | _evidence(proof)
            if self.plan.mode != "verify":
                fields |= _timing(self._time(worker, problem, proof)) | {
                    "projected": self.plan.mode == "sample"
                }
            fields["peak_rss_bytes"] = worker.peak_rss_bytes()
        return msgspec.structs.replace(case.blank_result(), **fields)

    def worker(self) -> AbstractContextManager[Worker]:
        return start_worker(self.case.framework, self.python, self.case.job(self.recipe), self.plan.deadline)

    def _time(self, worker: Worker, problem: Problem, proof: Proof) -> Sample:
        epochs, warm = Epochs(worker, problem.steps_per_epoch), proof.blocks[-1]
        if any(
            layer.kind == "dropout" for layer in walk(problem.job.layers)
        ):  # now with the framework's own masks
            save_weights(worker.scratch / "unmasked.npz", verification_weights(problem.job))
            worker.build(problem, worker.scratch / "unmasked.npz")
            epochs.block(1)
            warm = epochs.block(min(2, problem.steps_per_epoch))
        if self.plan.mode == "full":
            total = self.case.workload.epochs
            return epochs.whole(total, lambda epoch, _: self.announce(f"epoch {epoch} of {total}"))
        return epochs.sample(warm)

    def _identity(self, worker: Worker) -> Fields:
        versions = dict(worker.versions)
        return {
            "version": versions.pop("version"),
            "versions": versions,
            "packages": worker.packages(),
            "recipe": self.recipe,
            "recipe_about": self.case.framework.manifest.recipes[self.recipe].about if self.recipe else "",
            "import_seconds": worker.import_seconds,
        }


def _evidence(proof: Proof) -> Fields:
    names = "update_error", "worst_tensor", "loss_error", "tolerance", "attempts", "build_seconds"
    return {name: getattr(proof, name) for name in names} | {"first_step_seconds": proof.blocks[0].seconds}


def _timing(sample: Sample) -> Fields:
    return {
        "samples": [sample.step_seconds],
        "steps_per_round": sample.blocks[0].steps,
        "cores_busy": sample.cores_busy,
    }
