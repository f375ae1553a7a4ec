"""OpenVINO, which only predicts."""

# ruff: noqa: E402
import sys

sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # or the import itself reports to its maker

import numpy as np
import openvino as ov

from samestep.errors import Unavailable, Unsupported
from samestep.worker.contract import Array, Job, Predictor, Setup, Tensors

PRECISIONS = {"fp32": "f32", "bf16": "bf16"}


def prepare(setup: Setup) -> dict[str, str]:
    if setup.precision == "bf16" and "BF16" not in ov.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
        raise Unavailable("OpenVINO has no bf16 on this processor")
    return {"version": ov.__version__.partition("-")[0]}


def predictor(job: Job, weights: Tensors) -> Predictor:
    # Unless it is told, it lowers the precision wherever the processor has a lower one.
    settings = {"INFERENCE_NUM_THREADS": job.threads, "INFERENCE_PRECISION_HINT": PRECISIONS[job.precision]}
    if job.style == "tuned":
        settings["CPU_DENORMALS_OPTIMIZATION"] = True
    try:
        model = ov.compile_model(job.origin.file if job.origin else job.onnx_file, "CPU", settings)
    except RuntimeError as error:
        raise Unsupported(f"OpenVINO can't load the model: {' '.join(str(error).split())[-300:]}") from None
    if job.style == "tuned":
        return _in_place(model, job)
    outputs = [model.output(name) for name in job.origin.outputs] if job.origin else model.outputs

    def predict(batch: Tensors) -> list[Array]:
        results = model(batch)
        return [results[each] for each in outputs]

    return predict


def _in_place(model: ov.CompiledModel, job: Job) -> Predictor:
    """Without the dictionaries of a call, which take longer than a small model."""
    request = model.create_infer_request()
    inputs = {name: request.get_tensor(name).data for name in job.graph.inputs}
    outputs = [each.data for each in request.output_tensors]

    def predict(batch: Tensors) -> list[Array]:
        for name, place in inputs.items():
            np.copyto(place, batch[name])
        request.infer(share_outputs=True)
        return [each.copy() for each in outputs]

    return predict
