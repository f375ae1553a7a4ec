"""Serves model.onnx with OpenVINO."""

# ruff: noqa: E402
import sys
from collections.abc import Callable
from pathlib import Path

sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # or the import itself reports to its maker

import numpy as np
import openvino as ov

MODEL = Path(__file__).with_name("model.onnx")
THREADS = 1
PRECISION = "fp32"


def settings(threads: int, precision: str) -> dict[str, object]:
    """Unless it is told, OpenVINO lowers the precision wherever the processor has a lower one."""
    return {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": precision.replace("fp", "f")}


def load(
    file: Path | str = MODEL, threads: int = THREADS, precision: str = PRECISION
) -> Callable[[dict[str, np.ndarray]], list[np.ndarray]]:
    """A function from the inputs by name to the outputs. It reuses one request and its buffers."""
    model = ov.compile_model(file, "CPU", settings(threads, precision) | {"CPU_DENORMALS_OPTIMIZATION": True})
    request = model.create_infer_request()
    inputs = {name: request.get_tensor(each).data for each in model.inputs for name in each.names}
    outputs = [each.data for each in request.output_tensors]

    def predict(batch: dict[str, np.ndarray]) -> list[np.ndarray]:
        for name, array in batch.items():
            np.copyto(inputs[name], array)
        request.infer(share_outputs=True)
        return [each.copy() for each in outputs]

    return predict
