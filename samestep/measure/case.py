"""What is measured: a workload, and the framework and settings that compute it."""

import math
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from samestep.cache import digest
from samestep.data.dataset import Dataset
from samestep.environments.manifest import Framework
from samestep.errors import BadInput, Unsupported
from samestep.graph.cost import parameters, training_flops
from samestep.graph.optimizer import Optimizer
from samestep.graph.records import Graph
from samestep.importers.network import Model, Network
from samestep.launch.problem import Problem
from samestep.results.records import Result
from samestep.worker.contract import Setup
from samestep.worker.files import Examples, whole_batches


@dataclass(frozen=True, eq=False)
class Workload:
    model: Model
    dataset: Dataset
    network: Network
    optimizer: Optimizer
    batch_size: int
    epochs: int
    seed: int = 0

    @cached_property
    def problem(self) -> Problem:
        network, optimizer, examples = self.network, self.optimizer, self.dataset.train
        # Saved baselines match on this, so a field of the optimizer that is left at its default is not in it.
        basic = optimizer.kind, optimizer.learning_rate, optimizer.momentum
        data = self.dataset.digest, examples.mean, examples.deviation
        computed = basic if optimizer == Optimizer(*basic) else optimizer, self.batch_size, data, bool(network.frozen)
        return Problem(
            self._graph_for,
            partial(network.weights_for, self.seed),
            optimizer,
            self.batch_size,
            examples,
            whole_batches(np.arange(examples.count), self.batch_size),
            digest(network.identity, *computed),
            network.original.origin if network.original else None,
            divisible=not network.fixed_batch,
        )

    def _graph_for(self, size: int) -> Graph:
        """A model that can't be imported at some other batch size costs only the cases that need that one."""
        try:
            return self.network.graph_for(size)
        except BadInput as error:
            raise Unsupported(str(error)) from None

    @cached_property
    def trained_graph(self) -> Graph:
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
        return Setup(
            style=self.style, recipe=recipe, device=self.device, precision=self.precision, threads=self.threads
        )

    def recipes(self, graph: Graph | None = None) -> list[str]:
        """The ways to run this case, or another graph with its settings, the preferred one first."""
        operators = (graph or self.workload.trained_graph).operators
        fitting = [name for name, each in self.framework.manifest.recipes.items() if each.fits(self.device, operators)]
        return fitting if self.style == "tuned" and fitting else [""]

    def blank_result(self) -> Result:
        workload, trained = self.workload, self.workload.trained_graph
        return Result(
            framework=self.framework.name,
            title=self.framework.manifest.title,
            asked_version=self.framework.version,
            model=workload.model.name,
            data=workload.dataset.name,
            style=self.style,
            device=self.device,
            threads=self.threads,
            nodes=self.nodes,
            precision=self.precision,
            batch_size=workload.batch_size,
            digest=workload.problem.digest,
            parameters=parameters(workload.problem.graph),
            flops_per_step=training_flops(trained),
            input_bytes_per_step=sum(4 * math.prod(trained.shape(name)) for name in trained.inputs),
            steps_per_epoch=workload.problem.batches,
            learning_rate=workload.optimizer.learning_rate,
            seed=workload.seed,
            epochs=workload.epochs,
        )

    @cached_property
    def name(self) -> str:
        return self.blank_result().name
