"""ONNX Runtime, which only predicts."""

from functools import partial

import numpy as np

from samestep.errors import Unsupported
from samestep.worker.contract import Job, Predictor, Setup, Tensors

from .serve import load, ort  # which switches the telemetry off first

TYPES = {"float": "float32", "double": "float64"}


def prepare(setup: Setup) -> dict[str, str]:
    return {"version": ort.__version__}


def predictor(job: Job, weights: Tensors) -> Predictor:
    options = ort.SessionOptions()
    options.intra_op_num_threads = job.threads  # or it takes one for each of the machine's cores
    try:
        if job.style == "tuned":
            return load(job.onnx_file, job.threads)
        session = ort.InferenceSession(
            job.origin.file if job.origin else job.onnx_file, options, ["CPUExecutionProvider"]
        )
    except Exception as error:  # its own kinds share no other base
        raise Unsupported(f"ONNX Runtime can't load the model: {error}") from None
    if not job.origin:
        return partial(session.run, None)

    # The user's own file may take other types than the graph, and inputs that change nothing.
    outputs, types, idle = list(job.origin.outputs), {}, {}
    for each in session.get_inputs():
        name = each.type.removeprefix("tensor(").removesuffix(")")
        types[each.name] = np.dtype(TYPES.get(name, name))
        if each.name not in job.graph.inputs:
            idle[each.name] = np.zeros([size if isinstance(size, int) else 1 for size in each.shape], types[each.name])
    return lambda batch: session.run(outputs, {name: np.asarray(x, types[name]) for name, x in batch.items()} | idle)
