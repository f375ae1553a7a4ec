"""The calls that a worker answers. Every clock in samestep's timings is read here, or in requests.py."""

from __future__ import annotations

import contextlib
import gc
import importlib
import importlib.metadata
import json
import os
import platform
import re
import resource
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from samestep.errors import BadInput, Failed
from samestep.graph import source
from samestep.graph.records import Graph, frozen
from samestep.worker.boot import load_package
from samestep.worker.contract import (
    Adapter,
    Cluster,
    Engine,
    Importer,
    Job,
    MakeTrainer,
    Optimizer,
    Origin,
    Predictor,
    Setup,
    State,
    Tensors,
    Trainer,
)
from samestep.worker.cpu_time import cpu_seconds
from samestep.worker.files import Examples, load_state, load_tensors, save_state, save_tensors, whole_batches
from samestep.worker.requests import Requests
from samestep.worker.user_code import Reads


class Session:
    """Files hold tensors as the model has them. An adapter gets them as its rewritten graph stores them."""

    adapter: Adapter
    setup: Setup
    make_trainer: MakeTrainer | None = None  # on several nodes
    trainer: Trainer
    graph: Graph  # the trainer's
    examples: Examples
    steps: int
    predictor: Predictor
    predicted: Graph
    requests: Requests
    importer: Importer
    imported: object = None  # its origin
    reads: Any = None

    def start(self, folder: str, setup: dict[str, Any]) -> dict[str, Any]:
        """Import the framework."""
        began, self.setup = time.perf_counter(), Setup(**setup)
        self.adapter = load_package("_samestep_adapter", Path(folder, "adapter.py"))
        versions = self.adapter.prepare(self.setup)
        return {
            "seconds": time.perf_counter() - began,
            "versions": {"python": platform.python_version(), **versions},
        }

    def join(self, cluster: dict[str, Any]) -> None:
        """Train together with the other nodes from now on."""
        # Or a network thread that wakes takes the core from the holder of a lock, and spins for it a whole time slice.
        with contextlib.suppress(OSError):  # some sandboxes have one policy only
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
        engine: Engine = importlib.import_module("_samestep_adapter.distributed")
        self.make_trainer = engine.join(self.setup, Cluster(**cluster))

    def import_model(self, origin: dict[str, Any], size: int | None, folder: str) -> list[str] | str:
        """Write the graph at this batch size, or else at its own with all that describes the model.

        Returns the files that were read on the way, or a complaint about the model.
        """
        try:
            if origin != self.imported:
                self.reads = self.reads or Reads()
                self.importer = importlib.import_module("_samestep_adapter.importing").Importer(
                    Origin(**frozen(origin))
                )
                self.imported = origin
            importer, into = self.importer, Path(folder)
            (into / "graph.json").write_text(json.dumps(importer.graph(size or importer.batch_size).to_json()))
        except BadInput as error:
            return str(error)
        if size:
            return []
        save_tensors(into / "weights", importer.weights())
        save_tensors(into / "batch", importer.inputs)
        save_tensors(into / "targets", {} if importer.targets is None else {"targets": importer.targets})
        fields = "batch_size", "loss", "channels_last", "aliases", "notes"
        (into / "description.json").write_text(json.dumps({name: getattr(importer, name) for name in fields}))
        return [origin["file"], *self.reads.files()]

    def packages(self) -> list[str]:
        return sorted({f"{each.name}=={each.version}" for each in importlib.metadata.distributions()})

    def build(self, job: dict[str, Any], weights: str, examples: dict[str, Any], order: str) -> float:
        """Make the trainer, on the examples whose numbers the file `order` lists."""
        vars(self).pop("trainer", None)
        gc.collect()
        task = self._job(**job)
        self.graph, self.examples, self.steps = task.graph, Examples(**examples), 0
        initial, batches = self.graph.stored(load_tensors(weights)), self.examples.read(self.graph, np.load(order))
        began = time.perf_counter()
        self.trainer = (self.make_trainer or self.adapter.trainer)(task, initial, batches)
        return time.perf_counter() - began

    def train(self, start: int, steps: int) -> dict[str, float]:
        busy, began = cpu_seconds(), time.perf_counter()
        loss = self.trainer.train(start, steps)
        seconds = time.perf_counter() - began
        self.steps += steps
        return {"steps": steps, "loss": float(loss), "seconds": seconds, "busy": cpu_seconds() - busy}

    def feed(self, order: str) -> float:
        began = time.perf_counter()
        self.trainer.feed(self.examples.read(self.graph, np.load(order)))
        return time.perf_counter() - began

    def use_dropout(self, on: bool) -> None:
        self.trainer.use_dropout(on)

    def save(self, path: str) -> str:
        """Write the trainer's state, and say on which device it was."""
        state, graph = self.trainer.state(), self.graph
        moments = tuple(_as_in_model(graph, graph.parameters, each) for each in state.moments)
        save_state(path, State(_as_in_model(graph, graph.weights, state.weights), moments, self.steps))
        return self.trainer.device()

    def load(self, path: str) -> None:
        state = load_state(path)
        moments = tuple(map(self.graph.stored, state.moments))
        self.trainer.load(replace(state, weights=self.graph.stored(state.weights), moments=moments))
        self.steps = state.steps

    def build_predictor(self, job: dict[str, Any], weights: str, onnx: bool) -> float:
        """If `onnx`, the weights are those of an ONNX file of the graph."""
        for name in ("predictor", "requests"):
            vars(self).pop(name, None)
        gc.collect()
        task, began = replace(self._job(**job), onnx_file=weights if onnx else ""), time.perf_counter()
        self.predicted = task.graph
        self.predictor = self.adapter.predictor(task, {} if onnx else task.graph.stored(load_tensors(weights)))
        return time.perf_counter() - began

    def expect_requests(self, examples: dict[str, Any], rows: list[int] | None) -> None:
        self.requests = Requests(self.predictor, self.predicted, Examples(**examples), rows)

    def serve(self, seconds: float) -> dict[str, object]:
        return self.requests.serve(seconds)

    def save_calls(self, path: str) -> None:
        save_state(path, State({}, tuple(self.requests.take_kept())))

    def predict(self, examples: dict[str, Any], path: str, class_axis: int | None) -> dict[str, float]:
        """Stream the examples through the predictor into a file, reading one batch ahead.

        Returns the seconds spent computing and waiting for input, after a first batch that may compile.
        """
        graph, read = self.predicted, partial(Examples(**examples).read, self.predicted)
        batches = whole_batches(np.arange(examples["count"]), graph.batch_size).reshape(-1, graph.batch_size)
        self.predictor(read(batches[0]))
        outputs, computing, began = [], 0.0, time.perf_counter()
        with ThreadPoolExecutor(1) as reader:
            reading, upcoming = reader.submit(read, batches[0]), iter(batches[1:])
            for _ in batches:
                batch = reading.result()
                if (rows := next(upcoming, None)) is not None:
                    reading = reader.submit(read, rows)
                mark = time.perf_counter()
                outputs.append([np.array(each, ndmin=1) for each in self.predictor(batch)])
                computing += time.perf_counter() - mark
                if class_axis:
                    outputs[-1] = [each.argmax(class_axis) for each in outputs[-1]]
        waiting = time.perf_counter() - began - computing
        joined = (np.concatenate(each)[: examples["count"]] for each in zip(*outputs, strict=True))
        save_tensors(path, {str(number): each for number, each in enumerate(joined)})
        return {"examples": batches.size, "computing": computing, "waiting": waiting}

    def programs(self) -> list[dict[str, Any]]:
        """What the adapter had written for the newest trainer and for the newest predictor."""
        return [
            {
                "given": given.to_json(),
                "written": each.graph.to_json(),
                "source": each.source,
                "constants": [*each.constants],
            }
            for _, (given, each) in sorted(source.NEWEST.items(), reverse=True)
        ]

    def peak_rss_bytes(self) -> int:
        if platform.system() != "Linux":
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        # Linux's ru_maxrss starts from the parent's peak.
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])

    def _job(self, graph: dict[str, Any], optimizer: dict[str, Any], batch_size: int, origin: Any) -> Job:
        record, own = Optimizer(**frozen(optimizer)), origin and Origin(**frozen(origin))
        return Job(
            **vars(self.setup), graph=Graph.from_json(graph), optimizer=record, batch_size=batch_size, origin=own
        )


def _as_in_model(graph: Graph, names: tuple[str, ...], tensors: Tensors) -> Tensors:
    for name in names:
        if name not in tensors:
            raise Failed(f"the adapter's state lacks {name}")
        if tensors[name].shape != graph.shape(name):
            raise Failed(f"the adapter returned {name} in shape {tensors[name].shape}, not {graph.shape(name)}")
    return graph.as_in_model({name: tensors[name] for name in names})
