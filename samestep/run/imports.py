"""An import is proved by the user's own object, which must take the graph's steps. Without that, nothing is timed."""

from dataclasses import replace
from pathlib import Path

from samestep import cache
from samestep.errors import Failed, NoTiming
from samestep.launch.launchers import Announce, Places
from samestep.launch.nodes.settings import Settings
from samestep.measure.case import Case, Workload
from samestep.measure.measuring import Measurement
from samestep.measure.training import tested
from samestep.results.records import Result
from samestep.verify.proof import prove
from samestep.verify.reference import first_steps


class ImportProofs:
    """For one run. A proof that holds is also kept in the cache, until the model's code or its data changes."""

    def __init__(self, places: Places, announce: Announce, predicting: bool) -> None:
        """When `predicting`, the object in its `eval` mode must give the graph's outputs too."""
        self.places, self.announce, self.predicting = replace(places, cluster=Settings()), announce, predicting
        self.doubts: dict[Workload, str] = {}

    def note(self, case: Case, result: Result) -> None:
        """A case of the style `original` is such a proof."""
        if case.style != "original" or case.workload in self.doubts:
            return
        if result.status == "ok":
            self._holds(case.workload)
        elif (result.status, case.device, case.nodes, case.precision) == ("failed", "cpu", 1, "fp32"):
            self.doubts[case.workload] = "the original failed"

    def require(self, case: Case) -> None:
        """Raises Failed."""
        workload = case.workload
        if not workload.network.original or case.style == "original":
            return
        if workload not in self.doubts and not self._record(workload).exists():
            try:
                self._prove(workload)
                self._holds(workload)
            except NoTiming as error:
                self.doubts[workload] = f"the original failed: {error}"
        if doubt := self.doubts.get(workload):
            raise Failed(f"the import is not proved to be your model, since {doubt}")

    def _prove(self, workload: Workload) -> None:
        original, problem = workload.network.original, workload.problem
        assert original
        self.announce("proving the import")
        launcher = self.places.launcher(original.framework, self.announce)
        case = Case(original.framework, workload, "original")
        if workload.task == "infer":
            Measurement(case, launcher, self.announce).take("", "verify")
            return
        with launcher.start(case.setup("")) as worker:
            proof = prove(worker, problem)
            if self.predicting:
                few = replace(problem.examples, count=problem.batch_size)
                tested(worker, workload.network, problem, few, first_steps(proof.reference, 0).weights)

    def _holds(self, workload: Workload) -> None:
        self.doubts[workload] = ""
        self._record(workload).parent.mkdir(parents=True, exist_ok=True)
        self._record(workload).touch()

    def _record(self, workload: Workload) -> Path:
        return (
            cache.root()
            / "proofs"
            / cache.digest(workload.problem.digest, workload.network.pretrained, self.predicting)
        )
