"""What is measured: a workload, and the framework and settings that compute it."""

from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from samestep import catalog
from samestep.cache import digest
from samestep.data.dataset import Dataset
from samestep.environments.manifest import STOCK, Framework
from samestep.errors import BadInput, Unsupported
from samestep.graph.cost import input_bytes, parameters, training_flops
from samestep.graph.optimizer import Optimizer
from samestep.graph.records import Graph
from samestep.graph.rewriting import for_predicting
from samestep.importers.network import Model, Network
from samestep.launch.problem import Problem
from samestep.results.records import Result, Task
from samestep.worker.contract import Setup
from samestep.worker.files import Examples, whole_batches


@dataclass(frozen=True)
class Goals:
    """What the user has asked of the measurements."""

    accuracy: float | None = None  # to which a training is timed
    max_latency: float | None = None  # in seconds, for the p99 of a served case
    calls: int = 0  # of a served case, at least


@dataclass(frozen=True, eq=False)
class Workload:
    model: Model
    dataset: Dataset
    network: Network
    optimizer: Optimizer
    batch_size: int
    epochs: int
    seed: int = 0
    task: Task = "train"
    final_weights: Path | None = None  # of a training, to be served in the place of the model's own

    @cached_property
    def problem(self) -> Problem:
        network, optimizer, examples = self.network, self.optimizer, self.dataset.train
        # Saved baselines match on this, so a field of the optimizer that is left at its default is not in it.
        basic = optimizer.kind, optimizer.learning_rate, optimizer.momentum
        data = self.dataset.digest, examples.mean, examples.deviation
        computed = basic if optimizer == Optimizer(*basic) else optimizer, self.batch_size, data, bool(network.frozen)
        return Problem(
            self._graph_for,
            partial(load_file, self.final_weights) if self.final_weights else partial(network.weights_for, self.seed),
            optimizer,
            self.batch_size,
            examples,
            whole_batches(np.arange(examples.count), self.batch_size),
            digest(network.identity, *computed, *[self.task] * (self.task != "train")),
            network.original.origin if network.original else network.onnx,
            divisible=not network.fixed_batch,
        )

    def _graph_for(self, size: int) -> Graph:
        """A model that can't be imported at some other batch size costs only the cases that need that one."""
        try:
            return self.network.graph_for(size)
        except BadInput as error:
            raise Unsupported(str(error)) from None

    def served(self, size: int) -> Graph:
        """For predicting. An ONNX file gives its own outputs, without the logits that were added for a loss."""
        graph, file = self.problem.graph_for(size), self.network.onnx
        return for_predicting(graph, graph.outputs[-len(file.outputs) :] if file else ())

    @cached_property
    def timed_graph(self) -> Graph:
        if self.task == "infer":
            return self.served(self.batch_size)
        frozen = self.network.frozen
        return frozen.head.graph_for(self.batch_size) if frozen else self.problem.graph

    @property
    def test(self) -> Examples:
        return self.dataset.test


@dataclass(frozen=True, eq=False)
class Case:
    framework: Framework
    workload: Workload
    style: str
    device: str = "cpu"
    threads: int = 1
    precision: str = "fp32"
    nodes: int = 1

    def setup(self, recipe: str) -> Setup:
        style, recipe = (STOCK, "") if recipe == STOCK else (self.style, recipe)
        return Setup(style=style, recipe=recipe, device=self.device, precision=self.precision, threads=self.threads)

    def recipes(self, graph: Graph | None = None) -> list[str]:
        """The ways to run this case, or another graph with its settings, the preferred one first."""
        manifest, case = self.framework.manifest, (self.workload.task, self.device, graph or self.workload.timed_graph)
        return [name for name in manifest.recipes if self.style == "tuned" and manifest.fits(name, *case)] or [""]

    def takes(self, recipe: str) -> bool:
        if recipe == STOCK:
            return (self.workload.task, self.style) == ("train", "tuned") and STOCK in self.framework.manifest.styles
        return recipe in self.recipes()

    def about(self, recipe: str) -> str:
        if recipe == STOCK:
            return "the stock code, since no other recipe does better here"
        return self.framework.manifest.recipes[recipe].about if recipe else ""

    def blank_result(self) -> Result:
        workload, timed, trains = self.workload, self.workload.timed_graph, self.workload.task == "train"
        model, original = workload.model, workload.network.original
        source = "" if model.file.is_relative_to(catalog.ROOT / "models") else model.place
        source = model.file.name if source and model.file.suffix.lower() == ".toml" else source
        packages = original.framework.packages if original else ()
        return Result(
            task=workload.task,
            framework=self.framework.name,
            title=self.framework.manifest.title,
            asked_version=self.framework.version,
            model=workload.model.name,
            model_source=source,
            added_packages=[each for each in packages if "://" not in each],
            data=workload.dataset.name,
            style=self.style,
            device=self.device,
            threads=self.threads,
            nodes=self.nodes,
            precision=self.precision,
            batch_size=workload.batch_size,
            digest=workload.problem.digest,
            parameters=parameters(workload.problem.graph),
            flops_per_step=training_flops(timed),
            input_bytes_per_step=input_bytes(timed),
            steps_per_epoch=workload.problem.batches if trains else 1,
            learning_rate=workload.optimizer.learning_rate if trains else None,
            seed=workload.seed,
            epochs=workload.epochs if trains else 1,
        )

    @cached_property
    def name(self) -> str:
        return self.blank_result().name
