"""OpenVINO, which only predicts."""

from samestep.errors import Unavailable, Unsupported
from samestep.worker.contract import Array, Job, Predictor, Setup, Tensors

from .serve import load, ov, settings  # which switches the telemetry off first


def prepare(setup: Setup) -> dict[str, str]:
    if setup.precision == "bf16" and "BF16" not in ov.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
        raise Unavailable("OpenVINO has no bf16 on this processor")
    return {"version": ov.__version__.partition("-")[0]}


def predictor(job: Job, weights: Tensors) -> Predictor:
    try:
        if job.style == "tuned":
            return load(job.onnx_file, job.threads, job.precision)
        model = ov.compile_model(
            job.origin.file if job.origin else job.onnx_file, "CPU", settings(job.threads, job.precision)
        )
    except RuntimeError as error:
        raise Unsupported(f"OpenVINO can't load the model: {' '.join(str(error).split())[-300:]}") from None
    outputs = [model.output(name) for name in job.origin.outputs] if job.origin else model.outputs

    def predict(batch: Tensors) -> list[Array]:
        results = model(batch)
        return [results[each] for each in outputs]

    return predict
