"""The training loop."""

from typing import Any

import numpy as np

from samestep.graph.source import program
from samestep.worker.contract import Job, State, Tensors

from .backward import Tape
from .fused import Fused, takes_whole
from .training import descend, update


class Tuned:
    rank = 0  # among the nodes, each of which has dropout masks of its own

    def __init__(self, job: Job, weights: Tensors, examples: Tensors) -> None:
        self.job, self.table = job, Fused()
        self.model = program(job.graph, self.table, takes_whole)
        self.tape = Tape(self.model.graph, self.table)
        self.feed(examples)
        self.load(State.initial(weights, job.graph.parameters, job.optimizer))

    def train(self, start: int, steps: int) -> float:
        optimizer, weights, total = self.job.optimizer, self.weights, 0.0
        forward, stateless = self.model.forward, optimizer.stateless
        for batch in range(start, start + steps):
            rows = self.job.rows(batch)
            loss, statistics = forward(self.tape, weights, *[each[rows] for each in self.examples])
            self.steps += 1
            if stateless:
                descend(optimizer, weights, self.gradients())
            else:
                update(optimizer, weights, self.gradients(), self.moments, self.steps)
            weights.update(statistics)
            total += float(loss)
        return total / steps

    def gradients(self) -> dict[str, Any]:
        gradients = self.tape.gradients()
        if len(gradients) < len(self.job.graph.parameters):  # decay and momentum still move the others
            gradients = {name: np.zeros_like(self.weights[name]) for name in self.job.graph.parameters} | gradients
        return gradients

    def state(self) -> State:
        return State({name: self.weights[name] for name in self.job.graph.weights}, self.moments, self.steps)

    def load(self, state: State) -> None:
        self.weights, self.moments, self.steps = state.weights | self.model.constants, state.moments, state.steps
        self.table.random = np.random.default_rng([state.steps, self.rank])

    def feed(self, examples: Tensors) -> None:
        self.examples = [examples[name] for name in self.model.graph.inputs]

    def use_dropout(self, on: bool) -> None:
        self.table.dropping = on

    def device(self) -> str:
        return "cpu"
