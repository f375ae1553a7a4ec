"""After running out of memory: which batch size would fit."""

from dataclasses import replace

from samestep.errors import NoTiming
from samestep.graph.rewriting import for_predicting
from samestep.launch.diagnosis import OutOfMemory
from samestep.measure.measuring import Measurement


def advice(measurement: Measurement) -> str:
    """Halve the batch until the case takes two steps, each try in a fresh worker."""
    size = measurement.case.workload.batch_size
    while size := size // 2:
        measurement.announce(f"out of memory; trying a batch of {size:,}")
        try:
            _take_steps(measurement, size)
        except OutOfMemory:
            continue
        except NoTiming as error:
            return f"a batch of {size:,} ends otherwise: {error}"
        return f"--batch-size {size} fits"
    return "no batch size fits, so use a smaller model or fewer examples"


def _take_steps(measurement: Measurement, size: int) -> None:
    case = replace(measurement.case, workload=replace(measurement.case.workload, batch_size=size))
    problem = case.workload.problem
    # Even at a lower precision, the steps are first verified at fp32, which needs more.
    with measurement.launcher.start(replace(case.setup(case.recipes()[0]), precision="fp32")) as worker:
        if case.workload.network.frozen or case.workload.task == "infer":
            worker.build_predictor(for_predicting(problem.graph_for(size)), problem.own_weights())
            worker.predict(replace(problem.examples, count=size))
        else:
            worker.build(problem, problem.own_weights())
            worker.train(0, 2)
