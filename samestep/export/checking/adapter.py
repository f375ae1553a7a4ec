"""An exported folder as a framework, so that it is verified like one. The job's origin names the folder."""

import importlib
import sys
from dataclasses import replace
from functools import cache as remembered
from typing import Any

from samestep.worker.contract import Job, Predictor, Setup, State, Tensors


def prepare(setup: Setup) -> dict[str, str]:
    return {}


@remembered
def _exported(folder: str, name: str) -> Any:
    sys.path.insert(0, folder)
    module = importlib.import_module(name)
    if name == "train":
        module.adapter.prepare(module.Setup(**module.settings.SETUP))
    return module


class _Trainer:
    """It takes and gives tensors as the model has them."""

    def __init__(self, script: Any, weights: Tensors, examples: Tensors) -> None:
        self.script, self.graph, self.inner = script, script.TRAINING, script.make_trainer(weights, examples)
        self.train, self.use_dropout, self.device = self.inner.train, self.inner.use_dropout, self.inner.device

    def state(self) -> State:
        state = self.inner.state()
        return State(self.graph.as_in_model(state.weights), tuple(map(self.graph.as_in_model, state.moments)))

    def load(self, state: State) -> None:
        moments = tuple(map(self.graph.stored, state.moments))
        self.inner.load(replace(state, weights=self.graph.stored(state.weights), moments=moments))

    def feed(self, examples: Tensors) -> None:
        self.inner.feed(self.script.arranged(examples))


def trainer(job: Job, weights: Tensors, examples: Tensors) -> _Trainer:
    assert job.origin
    return _Trainer(_exported(job.origin.folder, "train"), weights, examples)


def predictor(job: Job, weights: Tensors) -> Predictor:
    assert job.origin
    if job.origin.file == "serve.py":
        return _exported(job.origin.folder, "serve").load()
    return _exported(job.origin.folder, "train").make_predictor(weights)
