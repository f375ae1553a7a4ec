"""The prediction figures of a whole training, measured as `infer` measures them."""

from dataclasses import replace
from pathlib import Path

import msgspec

from samestep.errors import NoTiming
from samestep.measure.measuring import Measurement
from samestep.results.records import Result
from samestep.run.recipes import remembered


def with_serving(result: Result, measurement: Measurement, weights: Path) -> Result:
    """Its final weights are served at a batch of one, and at its own. A failure there doesn't cost the training."""
    case, served = measurement.case, {}
    try:
        for size in {case.workload.network.fixed_batch or 1, case.workload.batch_size}:
            workload = replace(case.workload, batch_size=size, task="infer", final_weights=weights)
            own = replace(measurement, case=replace(case, workload=workload))
            measurement.announce(f"serving batches of {size:,}")
            served[size] = own.take(remembered(own) or own.case.recipes()[0], "infer")
    except NoTiming as error:
        note = f"{result.framework_name} {result.style} has no prediction figures ({error.status}): {error}"
        return msgspec.structs.replace(result, notes=[*result.notes, note])
    rate, latency = served[max(served)].predictions_per_second, served[min(served)].latency_seconds
    return msgspec.structs.replace(result, predictions_per_second=rate, latency_seconds=latency)
