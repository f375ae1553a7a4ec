"""After running out of memory: which batch size would fit."""

from dataclasses import replace

from samestep.errors import NoTiming
from samestep.launch.diagnosis import OutOfMemory
from samestep.measure.measuring import Measurement
from samestep.verify.weights import initial_weights
from samestep.worker.files import save_weights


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
        weights = worker.scratch / "initial.npz"
        save_weights(weights, initial_weights(problem.job))
        if case.workload.model.frozen:
            worker.build_predictor(problem.job, weights)
            worker.predict(replace(problem.examples, count=size))
        else:
            worker.build(problem, weights)
            worker.train(0, 2)
