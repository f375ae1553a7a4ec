"""Keras as its guide trains: compile, then fit on NumPy arrays."""

from typing import Any

from samestep.worker.contract import Job, State, Tensors

from .backends import device_of
from .model import Model
from .optimizers import SGD, Adam


class Stock:
    def __init__(self, job: Job, model: Model, examples: Tensors, **settings: Any) -> None:
        """`settings` are those of `compile`."""
        self.job, self.model = job, model
        self.optimizer = (SGD if job.optimizer.kind == "sgd" else Adam)(job.optimizer)
        self.optimizer.build(model.trainable_variables)
        model.compile(self.optimizer, **settings)
        names = {id(variable): name for name, variable in model.named.items()}
        parameters = [names[id(variable)] for variable in model.trainable_variables]
        self.moments = [dict(zip(parameters, each, strict=True)) for each in self.optimizer.moments()]
        self.feed(examples)

    def feed(self, examples: Tensors) -> None:
        self.examples = [examples[name] for name in self.job.graph.inputs]

    def train(self, start: int, steps: int) -> float:
        return self.model.fit(**self.block(start, steps), shuffle=False, verbose=0).history["loss"][0]

    def block(self, start: int, steps: int) -> dict[str, Any]:
        """The arguments that give `fit` those batches."""
        rows = self.job.rows(start, steps)
        return {"x": tuple(each[rows] for each in self.examples), "batch_size": self.job.batch_size}

    def state(self) -> State:
        scale = self.optimizer.moment_scale
        moments = ({name: each.numpy() / scale for name, each in moment.items()} for moment in self.moments)
        return State({name: each.numpy().copy() for name, each in self.model.named.items()}, tuple(moments))

    def load(self, state: State) -> None:
        for name, variable in self.model.named.items():
            variable.assign(state.weights[name])
        for variables, arrays in zip(self.moments, state.moments, strict=True):
            for name, variable in variables.items():
                variable.assign(arrays[name] * self.optimizer.moment_scale)
        self.optimizer.iterations.assign(state.steps)
        draws = sum(node.operator == "dropout" for node in self.model.program.graph.nodes)  # in each step
        self.model.seeds.state.assign([0, state.steps * draws])

    def use_dropout(self, on: bool) -> None:
        self.model.dropping.assign(float(on))

    def device(self) -> str:
        return device_of(self.model.trainable_variables[0].value)
