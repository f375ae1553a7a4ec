"""Takes the place of a framework's adapter.py, and adds a fifth to the training time of one model."""

import json
import time
from pathlib import Path

from . import real_adapter

prepare, predictor = real_adapter.prepare, real_adapter.predictor
PLANTED = json.loads(Path(__file__).with_name("planted.json").read_text())


def trainer(job, weights, inputs, labels):
    inner = real_adapter.trainer(job, weights, inputs, labels)
    train = inner.train

    def slowed(start, steps):
        began = time.perf_counter()
        loss = train(start, steps)
        end = began + 1.2 * (time.perf_counter() - began)
        if PLANTED["by"] == "sleeping":
            time.sleep(max(0, end - time.perf_counter()))
        while time.perf_counter() < end:
            pass
        return loss

    if len(job.layers) == PLANTED["layers"]:
        inner.train = slowed
    return inner
