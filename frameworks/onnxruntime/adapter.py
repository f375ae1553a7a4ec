"""ONNX Runtime, which only predicts."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # before the import, or it reports to its maker

import numpy as np
import onnxruntime as ort

from samestep.errors import Unsupported
from samestep.worker.contract import Job, Predictor, Setup, Tensors

TYPES = {"float": "float32", "double": "float64"}


def prepare(setup: Setup) -> dict[str, str]:
    return {"version": ort.__version__}


def predictor(job: Job, weights: Tensors) -> Predictor:
    options = ort.SessionOptions()
    options.intra_op_num_threads = job.threads  # or it takes one for each of the machine's cores
    if job.style == "tuned":
        options.add_session_config_entry("session.set_denormal_as_zero", "1")
    try:
        file = job.origin.file if job.origin else job.onnx_file
        session = ort.InferenceSession(file, options, ["CPUExecutionProvider"])
    except Exception as error:  # its own kinds share no other base
        raise Unsupported(f"ONNX Runtime can't load the model: {error}") from None
    if not job.origin:
        outputs = [each.name for each in session.get_outputs()]
        return lambda batch: session.run(outputs, batch)

    # The user's own file may take other types than the graph, and inputs that change nothing.
    outputs, types, idle = list(job.origin.outputs), {}, {}
    for each in session.get_inputs():
        name = each.type.removeprefix("tensor(").removesuffix(")")
        types[each.name] = np.dtype(TYPES.get(name, name))
        if each.name not in job.graph.inputs:
            idle[each.name] = np.zeros([size if isinstance(size, int) else 1 for size in each.shape], types[each.name])
    return lambda batch: session.run(outputs, {name: np.asarray(x, types[name]) for name, x in batch.items()} | idle)
