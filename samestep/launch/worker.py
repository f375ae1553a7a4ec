"""A worker as the driver sees it: a typed front for the calls of samestep.worker.session."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from samestep.environments.manifest import Framework
from samestep.environments.pins import is_version
from samestep.errors import BadInput, Failed
from samestep.graph.cost import training_flops
from samestep.graph.optimizer import Optimizer, State
from samestep.graph.records import Array, Graph, Tensors
from samestep.graph.rewrites import rewritten
from samestep.graph.rewrites.predicting import frozen
from samestep.graph.rewriting import for_training
from samestep.launch.channel import Caller
from samestep.launch.problem import Problem
from samestep.worker.contract import OWN_STYLES, Origin, Setup
from samestep.worker.files import Examples, load_state, load_tensors, save_state, save_tensors

SLOWEST_FLOPS = 1e9  # a deadline grows by the time that the arithmetic takes at this rate


@dataclass(frozen=True)
class Timed:
    """A block of steps."""

    steps: int
    loss: float
    seconds: float
    busy: float  # CPU seconds, over all threads
    sent: int | None = None  # bytes from one node to the others


@dataclass(frozen=True)
class Answered:
    """One call of a predictor, or some of its rows."""

    inputs: Tensors
    outputs: list[Array]


@dataclass(frozen=True)
class Streamed:
    """A pass of a predictor over examples."""

    outputs: list[Array]
    examples: int
    computing: float
    waiting: float  # seconds without input


class Worker:
    def __init__(self, channel: Caller, framework: Framework, setup: Setup, scratch: Path, deadline: float) -> None:
        self.channel, self.framework, self.setup, self.scratch, self.deadline = (
            channel,
            framework,
            setup,
            scratch,
            deadline,
        )
        self.recipe = framework.manifest.recipes.get(setup.recipe)
        self._flops = self._batch_size = 0  # of the newest trainer or predictor
        self.origin: Origin | None = None  # of the newest trainer's problem, and of the predictors after it
        started = self._call("start", folder=str(framework.folder), setup=setup)
        self.import_seconds: float = started["seconds"]
        self.versions: dict[str, str] = started["versions"]
        if framework.version and not is_version(found := self.versions["version"], framework.version):
            raise Failed(f"{framework.label} was asked for, but the worker's interpreter has {found}")

    def build(self, problem: Problem, weights: Tensors) -> float:
        """Make a new trainer, and return the seconds that the adapter took."""
        self.origin = problem.origin
        share = problem.batch_size // self.setup.nodes
        most = self.setup.threads if self.recipe and self.recipe.sharded and problem.divisible else 1
        shards = max(count for count in range(1, most + 1) if share % count == 0)
        job = self._job(self._rewritten(for_training(problem.graph_for(share // shards))), problem.optimizer, share)
        files = {"weights": self._written(weights), "order": self._order(problem.order)}
        return self._call("build", 1, job=job, examples=problem.examples, **files)

    def train(self, start: int, steps: int) -> Timed:
        return Timed(**self._call("train", steps, start=start, steps=steps))

    def feed(self, order: Array) -> float:
        """Put the examples into another order of the same length, and return the seconds that this took."""
        return self._call("feed", order=self._order(order))

    def use_dropout(self, on: bool) -> None:
        self._call("use_dropout", 1, on=on)

    def state(self) -> State:
        device = self._call("save", path=str(self.scratch / "state"))
        if device != self.setup.device:
            raise Failed(f"the {self.setup.device.upper()} was asked for, but the weights are on the {device.upper()}")
        return load_state(self.scratch / "state")

    def load(self, state: State) -> None:
        save_state(self.scratch / "state", state)
        self._call("load", path=str(self.scratch / "state"))

    def build_predictor(self, graph: Graph, weights: Tensors) -> float:
        """Make a new predictor, and return the seconds that the adapter took."""
        graph, onnx = self._rewritten(graph), self.framework.manifest.reads_onnx
        if self.recipe and self.recipe.task == "infer":
            graph, weights = frozen(graph, weights)
        file = str(self.scratch / "model.onnx") if onnx else self._written(weights)
        if onnx and not self._own_origin:
            from samestep.to_onnx import write_onnx

            write_onnx(graph, weights, Path(file))
        job = self._job(graph, Optimizer("sgd", 0), graph.batch_size)
        return self._call("build_predictor", 1, job=job, weights=file, onnx=onnx)

    def expect_requests(self, examples: Examples, rows: list[int] | None) -> None:
        """Before `serve`. Those `rows` of a call are kept for `answered`, or else all."""
        self._call("expect_requests", examples=examples, rows=rows)

    def serve(self, seconds: float) -> tuple[Timed, list[float]]:
        """Call the predictor once, or for about so long. Returns them all as a block, and each one's seconds."""
        served = self._call("serve", 2, seconds=seconds)
        return Timed(len(served["latencies"]), 0, served["seconds"], served["busy"]), served["latencies"]

    def answered(self) -> list[Answered]:
        """The fastest call since this was last asked, and a random one."""
        self._call("save_calls", path=str(self.scratch / "outputs"))
        kept = load_state(self.scratch / "outputs").moments
        return [Answered(inputs, [*outputs.values()]) for inputs, outputs in zip(kept[::2], kept[1::2], strict=True)]

    def predict(self, examples: Examples, class_axis: int | None = None) -> Streamed:
        """With a `class_axis`, each output is reduced to the likeliest class along it."""
        path, batches = self.scratch / "outputs", math.ceil(examples.count / self._batch_size)
        seconds = self._call("predict", 1 + batches, examples=examples, path=str(path), class_axis=class_axis)
        return Streamed(list(load_tensors(path).values()), **seconds)

    def import_model(self, origin: Origin, size: int | None, folder: Path) -> list[str]:
        """Fill the folder, and return the files that the worker read. Raises BadInput."""
        if isinstance(answer := self._call("import_model", origin=origin, size=size, folder=str(folder)), str):
            raise BadInput(answer)
        return answer

    def programs(self) -> list[dict[str, Any]]:
        return self._call("programs")

    def packages(self) -> list[str]:
        return self._call("packages")

    def peak_rss_bytes(self) -> int:
        return self._call("peak_rss_bytes")

    @property
    def _own_origin(self) -> Origin | None:
        return self.origin if self.setup.style in OWN_STYLES else None

    def _rewritten(self, graph: Graph) -> Graph:
        return graph if self._own_origin else rewritten(graph, self.framework.manifest.rewrites_for(self.setup.recipe))

    def _job(self, graph: Graph, optimizer: Optimizer, batch_size: int) -> dict[str, Any]:
        self._flops, self._batch_size = training_flops(graph) * batch_size // graph.batch_size, batch_size
        return {"graph": graph.to_json(), "optimizer": optimizer, "batch_size": batch_size, "origin": self._own_origin}

    def _written(self, weights: Tensors) -> str:
        save_tensors(self.scratch / "state", weights)
        return str(self.scratch / "state")

    def _order(self, order: Array) -> str:
        np.save(self.scratch / "order.npy", order)
        return str(self.scratch / "order.npy")

    def _call(self, name: str, batches: int = 0, /, **arguments: object) -> Any:
        try:
            return self.channel.call(name, self.deadline + batches * (0.1 + self._flops / SLOWEST_FLOPS), **arguments)
        except Failed as error:
            if self.framework.version and re.match(r"\w+(Error|Exception): ", str(error)):  # raised in the worker
                raise Failed(f"the adapter can't drive {self.framework.label}: {error}") from None
            raise
