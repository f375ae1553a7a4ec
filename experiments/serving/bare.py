"""ONNX Runtime with default settings in a plain loop: `bare.py FILE THREADS` prints the median seconds of a call."""

import os
import statistics
import sys
import time

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime as ort

options, random = ort.SessionOptions(), np.random.default_rng(0)
options.intra_op_num_threads = int(sys.argv[2])
session = ort.InferenceSession(sys.argv[1], options)
MAKERS = {
    "tensor(float)": lambda shape: random.random(shape, np.float32),
    "tensor(int32)": lambda shape: np.ones(shape, np.int32),
    "tensor(int64)": lambda shape: np.ones(shape, np.int64),
}
batches = [{each.name: MAKERS[each.type](each.shape) for each in session.get_inputs()} for _ in range(64)]
times, end = [], time.perf_counter() + 1.2
while time.perf_counter() < end:
    batch, began = batches[len(times) % len(batches)], time.perf_counter()
    session.run(None, batch)
    times.append(time.perf_counter() - began)
print(statistics.median(times[len(times) // 5 :]))
