"""What is measured: a workload, and the framework and settings that compute it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from samestep.cache import digest
from samestep.data.dataset import Dataset
from samestep.environments.manifest import Framework
from samestep.importers.model_file import Model
from samestep.launch.problem import Problem
from samestep.results.records import Result
from samestep.worker.contract import Job, Layer, walk
from samestep.worker.cost import parameters, training_flops
from samestep.worker.files import Examples


@dataclass(frozen=True, eq=False)
class Workload:
    model: Model
    dataset: Dataset
    layers: tuple[Layer, ...]
    batch_size: int
    epochs: int
    pretrained: Path | None = None  # the pretrained weights, in the harness's layout

    @cached_property
    def problem(self) -> Problem:
        job = Job(self.layers, self.model.optimizer, self.batch_size, self.dataset.contents.schema.padded)
        examples = self._normalised(self.dataset.train)
        # Saved baselines match on this, so it names its parts instead of following every new field of a record.
        layers = [_settings(layer) for layer in walk(self.layers)]
        optimizer = job.optimizer.kind, job.optimizer.learning_rate, job.optimizer.momentum
        data = self.dataset.digest, examples.mean, examples.deviation
        return Problem(job, examples, digest(layers, optimizer, job.batch_size, data, self.model.frozen))

    @property
    def trained_layers(self) -> tuple[Layer, ...]:
        return self.layers[-1:] if self.model.frozen else self.layers

    @property
    def test(self) -> Examples:
        return self._normalised(self.dataset.test)

    def _normalised(self, examples: Examples) -> Examples:
        given = self.model.pretrained
        return replace(examples, mean=given.mean, deviation=given.deviation) if given else examples


def _settings(layer: Layer) -> dict[str, object]:
    inside = {"layers": len(layer.layers), "shortcut": len(layer.shortcut)}
    return {name: value for name, value in (vars(layer) | inside).items() if value}


@dataclass(frozen=True, eq=False)
class Case:
    framework: Framework
    workload: Workload
    style: str
    device: str = "cpu"
    threads: int = 1
    precision: str = "fp32"
    nodes: int = 1

    def job(self, recipe: str) -> Job:
        settings = {"style": self.style, "device": self.device, "precision": self.precision, "recipe": recipe}
        return replace(self.workload.problem.job, threads=self.threads, **settings)  # type: ignore[arg-type]

    def recipes(self) -> list[str]:
        """The ways to run this case, the preferred one first."""
        kinds = {layer.kind for layer in walk(self.workload.trained_layers)}
        fitting = [name for name, recipe in self.framework.manifest.recipes.items() if recipe.fits(self.device, kinds)]
        return fitting if self.style == "tuned" and fitting else [""]

    def blank_result(self) -> Result:
        workload, trained = self.workload, self.workload.trained_layers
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
            parameters=parameters(workload.layers),
            flops_per_step=workload.batch_size * training_flops(trained),
            input_bytes_per_step=workload.batch_size * 4 * math.prod(trained[0].input),
            steps_per_epoch=workload.problem.steps_per_epoch,
            epochs=workload.epochs,
        )

    @cached_property
    def name(self) -> str:
        return self.blank_result().name
