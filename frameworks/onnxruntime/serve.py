"""Serves model.onnx with ONNX Runtime."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # before the import, or it reports to its maker

import numpy as np
import onnxruntime as ort

MODEL = Path(__file__).with_name("model.onnx")
THREADS = 1


def load(file: Path | str = MODEL, threads: int = THREADS) -> Callable[[dict[str, np.ndarray]], list[np.ndarray]]:
    """A function from the inputs by name to the outputs."""
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    session = ort.InferenceSession(file, options, ["CPUExecutionProvider"])
    return partial(session.run, [each.name for each in session.get_outputs()])
