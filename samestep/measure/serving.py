"""A predictor in a worker: its first answer is verified, then it is timed, and timed calls are verified too."""

import statistics
from functools import cache as remembered
from functools import lru_cache

import numpy as np

from samestep.launch.worker import Worker
from samestep.measure.case import Goals, Workload
from samestep.measure.conditions import Watch
from samestep.measure.sampling import BUDGETS, FEWEST_ROUNDS, Sample
from samestep.results.records import Fields
from samestep.verify.serving import Judges
from samestep.verify.tolerance import tolerance

WARM_UP_CALLS = 3  # a compiler that profiles takes its second and third
WANTED_CALLS = {1000: 2.0, 100: 5.0}  # and the seconds that reaching each may take
DECIDING_CALLS = 300  # however long they take, for a case that may meet the limit on the latency
FAINT = (
    "The model's own weights give outputs that vanish or hardly depend on the input, as untrained ones can. So it is "
    "served with the verification weights, which take the same arithmetic."
)


@lru_cache(maxsize=1)
def _judges(workload: Workload) -> Judges:
    return Judges(workload.problem, remembered(workload.served))


class Serving:
    """Making this builds the predictor, and verifies its first answer. Its methods raise NoTiming."""

    def __init__(self, worker: Worker, workload: Workload, watch: Watch, round_seconds: float) -> None:
        self.worker, self.workload, self.watch, self.round_seconds = worker, workload, watch, round_seconds
        self.judges, self.sample, self.latencies = _judges(workload), Sample([], []), list[float]()
        worker.origin = workload.problem.origin
        self.untouched = bool(workload.network.onnx) and worker.setup.style == "original"
        has_own = bool(workload.network.pretrained or workload.final_weights)
        own = self.untouched or (has_own and self.judges.own.is_telling)
        self.judge = self.judges.own if own else self.judges.derived
        build_seconds, first = self._build(), worker.serve(0)[1][0]
        self.fields: Fields = {
            "build_seconds": build_seconds,
            "first_step_seconds": first,
            "first_answer_seconds": worker.import_seconds + build_seconds + first,
            "tolerance": tolerance(workload.timed_graph, worker.setup.precision).output,
            "notes": [FAINT] * (has_own and not own),
        }
        self.errors = [self._error("in the first call")]
        self._warm = False

    def wake(self) -> None:
        """Unclocked calls."""
        for _ in range(0 if self._warm else WARM_UP_CALLS):
            self.worker.serve(0)
        self.worker.serve(0 if self._warm else self.round_seconds)
        self._warm = True

    def round(self) -> None:
        """Its figure is the median of its calls."""
        with self.watch.round():
            block, latencies = self.worker.serve(self.round_seconds)
        self.latencies += latencies
        self.sample.blocks.append(block)
        self.sample.step_seconds.append(statistics.median(latencies))

    def take_enough(self, goals: Goals) -> None:
        self.wake()
        while len(self.sample.blocks) < FEWEST_ROUNDS or self._wants_more(goals):
            self.round()

    def _wants_more(self, goals: Goals) -> bool:
        spent, calls = sum(each.seconds for each in self.sample.blocks), len(self.latencies)
        deciding = goals.max_latency and statistics.median(self.sample.step_seconds) <= goals.max_latency
        return (
            spent < BUDGETS[self.worker.setup.device][0]
            or calls < max(goals.calls, DECIDING_CALLS if deciding else 0)
            or any(calls < wanted and spent < seconds for wanted, seconds in WANTED_CALLS.items())
        )

    def timing(self) -> Fields:
        if not self.latencies:
            return {}
        p95, p99 = np.quantile(self.latencies, [0.95, 0.99], method="inverted_cdf").tolist()
        tails = {"p95_seconds": p95, "p99_seconds": p99, "calls": len(self.latencies)}
        return self.sample.fields() | tails | {"conditions": self.watch.conditions(self.sample.blocks)}

    def audit(self) -> float:
        """The worst error of all the verified calls. There are no more rounds after it."""
        if not self.latencies:
            self.wake()
        self.errors.append(self._error("in a timed call"))
        if self.judge is not self.judges.derived and not self.untouched:
            self.judge = self.judges.derived
            self._build()
            self.worker.serve(0)
            self.errors.append(self._error("with the verification weights"))
        return max(self.errors)

    def _build(self) -> float:
        seconds = self.worker.build_predictor(self.workload.timed_graph, self.judge.weights)
        self.worker.expect_requests(self.workload.problem.examples, self.judges.rows)
        return seconds

    def _error(self, when: str) -> float:
        return self.judge.error(self.worker.answered(), self.worker.setup.precision, when)
