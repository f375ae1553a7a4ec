"""A whole training in a verified worker: curves, test scores, prediction speed and the final weights."""

import itertools
import statistics
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from samestep.graph.records import Graph, Tensors
from samestep.graph.rewriting import for_predicting
from samestep.importers.losses import CLASS_LOSSES
from samestep.launch.launchers import Announce
from samestep.launch.problem import Problem
from samestep.launch.worker import Worker
from samestep.measure import scores
from samestep.measure.case import Workload
from samestep.measure.epochs import Pass
from samestep.results.records import Curves, Fields
from samestep.results.writing import write_whole
from samestep.verify.predictions import output_error
from samestep.worker.files import Examples

LATENCY_SECONDS = 0.3


@dataclass
class Training:
    """Tests the model after each pass."""

    worker: Worker
    workload: Workload
    problem: Problem  # under a frozen body: the classifier on its features
    test: Examples
    announce: Announce

    def follow(self, passes: Iterable[Pass], set_up_seconds: float, target: float | None, file: Path) -> Fields:
        worker, loss, labels = self.worker, self.workload.network.loss, np.load(self.test.files["labels"])
        regression = loss not in CLASS_LOSSES
        score, graph = "error" if regression else "accuracy", self._predicting(self.problem.batch_size)
        done, values, weights = [], [], self.problem.own_weights()
        for each in passes:
            weights = weights | worker.state().weights
            worker.build_predictor(graph, weights)
            outputs = worker.predict(self.test).outputs
            output_error(self._predicting, weights, self.test, outputs, worker.setup.precision)
            done.append(each)
            values.append(scores.error(outputs[0], labels, loss) if regression else scores.accuracy(outputs[0], labels))
            self.announce(
                f"epoch {each.epochs} of {self.workload.epochs}: loss {each.timed.loss:.4f}, {score} {values[-1]:.4f}"
            )
        _save_safetensors(file, weights)

        spent = (each.feeding_seconds + each.timed.seconds for each in done)
        seconds = list(itertools.accumulate(spent, initial=set_up_seconds))[1:]
        epochs = [each.epochs for each in done] if len(done) < self.workload.epochs else []
        curves: Fields = {f"test_{score}": values, "epochs": epochs}
        reached = (at for at, value in zip(seconds, values, strict=True) if target and value >= target)
        return {
            "curves": Curves(seconds=seconds, loss=[each.timed.loss for each in done], **curves),
            f"test_{score}": values[-1],
            "guessing": scores.guessing(np.load(self.problem.examples.files["labels"]), labels, loss),
            **({} if regression else {"target": target, "seconds_to_target": next(reached, None)}),
            "predictions_per_second": self.problem.batch_size / self._latency(self.problem.batch_size, weights),
            "latency_seconds": self._latency(1, weights),
        }

    def _predicting(self, size: int) -> Graph:
        return for_predicting(self.problem.graph_for(size))

    def _latency(self, size: int, weights: Tensors) -> float:
        """Of the whole model on a batch, from inputs in host memory to outputs there."""
        self.worker.build_predictor(for_predicting(self.workload.problem.graph_for(size)), weights)
        return statistics.median(self.worker.latencies(self.workload.test, LATENCY_SECONDS))


def _save_safetensors(file: Path, weights: Tensors) -> None:
    from safetensors.numpy import save

    tensors = {name: np.asarray(tensor, order="C") for name, tensor in weights.items()}
    write_whole(file, save(tensors, {"samestep_weights_format": "1"}))
