"""The calls that a worker answers. Every clock in samestep's timings is read here."""

from __future__ import annotations

import contextlib
import gc
import importlib
import importlib.metadata
import os
import platform
import re
import resource
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from samestep.worker.boot import load_package
from samestep.worker.contract import Adapter, Array, Cluster, Engine, MakeTrainer, Predictor, Trainer
from samestep.worker.cpu_time import cpu_seconds
from samestep.worker.files import Examples, job_from_json, load_weights, save_weights


class Session:
    adapter: Adapter
    make_trainer: MakeTrainer
    trainer: Trainer | None = None
    predictor: Predictor

    def start(self, folder: str, job: dict[str, Any]) -> dict[str, Any]:
        """Import the framework."""
        began = time.perf_counter()
        self.adapter = load_package("_samestep_adapter", Path(folder, "adapter.py"))
        self.make_trainer = self.adapter.trainer
        versions = self.adapter.prepare(job_from_json(job))
        return {
            "seconds": time.perf_counter() - began,
            "versions": {"python": platform.python_version(), **versions},
        }

    def join(self, job: dict[str, Any], cluster: dict[str, Any]) -> None:
        """Train together with the other nodes from now on."""
        # Or a network thread that wakes takes the core from the holder of a lock, and spins for it a whole time slice.
        with contextlib.suppress(OSError):  # some sandboxes have one policy only
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
        engine: Engine = importlib.import_module("_samestep_adapter.distributed")
        self.make_trainer = engine.join(job_from_json(job), Cluster(**cluster))

    def packages(self) -> list[str]:
        return sorted({f"{each.name}=={each.version}" for each in importlib.metadata.distributions()})

    def build(self, job: dict[str, Any], weights: str, examples: dict[str, Any], head: list[int]) -> float:
        """Make the trainer. The examples numbered in `head` take the place of the first ones."""
        self.trainer = None
        gc.collect()
        source, task = Examples(**examples), job_from_json(job)
        whole = source.count - source.count % task.batch_size
        inputs, labels, initial = source.read(0, whole), source.read_labels()[:whole], load_weights(weights)
        inputs[: len(head)], labels[: len(head)] = inputs[head], labels[head]
        began = time.perf_counter()
        self.trainer = self.make_trainer(task, initial, inputs, labels)
        return time.perf_counter() - began

    def train(self, start: int, steps: int) -> dict[str, float]:
        assert self.trainer
        busy, began = cpu_seconds(), time.perf_counter()
        loss = self.trainer.train(start, steps)
        seconds = time.perf_counter() - began
        return {"steps": steps, "loss": float(loss), "seconds": seconds, "busy": cpu_seconds() - busy}

    def save(self, path: str) -> str:
        """Write the trainer's weights, and say on which device they were."""
        assert self.trainer
        save_weights(path, self.trainer.weights())
        return self.trainer.device()

    def build_predictor(self, job: dict[str, Any], weights: str) -> None:
        self.predictor = self.adapter.predictor(job_from_json(job), load_weights(weights))

    def predict(self, examples: dict[str, Any], batch_size: int, path: str) -> dict[str, float]:
        """Stream the examples through the predictor into a .npy file, reading one batch ahead.

        Returns the seconds spent computing and waiting for input, after a first batch that may compile.
        """
        source = Examples(**examples)
        batches = (_filled(batch, batch_size) for batch in source.batches(batch_size))
        shape = self.predictor(_filled(source.read(0, batch_size), batch_size)).shape[1:]
        outputs = []
        computing = 0.0
        began = time.perf_counter()
        with ThreadPoolExecutor(1) as reader:
            ahead = reader.submit(next, batches, None)
            while (batch := ahead.result()) is not None:
                ahead = reader.submit(next, batches, None)
                mark = time.perf_counter()
                outputs.append(np.array(self.predictor(batch)))
                computing += time.perf_counter() - mark
        waiting = time.perf_counter() - began - computing
        np.save(path, np.concatenate(outputs)[: source.count].reshape(-1, *shape))
        return {"examples": len(outputs) * batch_size, "computing": computing, "waiting": waiting}

    def latencies(self, examples: dict[str, Any], seconds: float) -> list[float]:
        """Predict one example at a time, for about `seconds` after two calls that may compile."""
        example = Examples(**examples).read(0, 1)
        times: list[float] = []
        while len(times) < 5 or (sum(times[2:]) < seconds and len(times) < 1000):
            began = time.perf_counter()
            self.predictor(example)
            times.append(time.perf_counter() - began)
        return times[2:]

    def peak_rss_bytes(self) -> int:
        if platform.system() != "Linux":
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        # Linux's ru_maxrss starts from the parent's peak.
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def _filled(batch: Array, size: int) -> Array:
    """A short last batch, repeated up to the one shape that the framework has compiled."""
    return batch if len(batch) == size else np.resize(batch, (size, *batch.shape[1:]))
