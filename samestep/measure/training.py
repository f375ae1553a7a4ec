"""A whole training in a verified worker: curves, test scores and the final weights."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from samestep.graph.records import Graph, Tensors
from samestep.graph.rewriting import for_predicting
from samestep.importers.network import Network
from samestep.launch.launchers import Announce
from samestep.launch.problem import Problem
from samestep.launch.worker import Worker
from samestep.measure import scores
from samestep.measure.case import Workload
from samestep.measure.epochs import Pass
from samestep.results.records import Curves, Fields
from samestep.results.writing import write_whole
from samestep.verify.predictions import loss_error, output_error
from samestep.worker.files import Examples


@dataclass
class Training:
    """Tests the model after each pass."""

    worker: Worker
    workload: Workload
    problem: Problem  # under a frozen body: the classifier on its features
    test: Examples
    announce: Announce

    def follow(self, passes: Iterable[Pass], set_up_seconds: float, target: float | None, file: Path) -> Fields:
        worker, network = self.worker, self.workload.network
        score, done, values, weights = scores.name_of(network.loss), [], [], self.problem.own_weights()
        for each in passes:
            weights = weights | worker.state().weights
            done.append(each)
            values.append(tested(worker, network, self.problem, self.test, weights))
            self.announce(
                f"epoch {each.epochs} of {self.workload.epochs}: loss {each.timed.loss:.4f}, "
                f"test {score} {values[-1]:.4f}"
            )
        _save_safetensors(file, weights | {alias: weights[name] for alias, name in network.aliases.items()})

        spent = (each.feeding_seconds + each.timed.seconds for each in done)
        seconds = list(itertools.accumulate(spent, initial=set_up_seconds))[1:]
        epochs = [each.epochs for each in done] if len(done) < self.workload.epochs else []
        curves: Fields = {f"test_{score}": values, "epochs": epochs}
        reached = (at for at, value in zip(seconds, values, strict=True) if target and value >= target)
        return {
            "curves": Curves(seconds=seconds, loss=[each.timed.loss for each in done], **curves),
            f"test_{score}": values[-1],
            "guessing": self._guessing(network.loss) if network.loss else None,
            **({"target": target, "seconds_to_target": next(reached, None)} if score == "accuracy" else {}),
        }

    def _guessing(self, loss: str) -> float:
        training_labels, labels = (np.load(each.files["labels"]) for each in (self.problem.examples, self.test))
        return scores.guessing(training_labels, labels, loss)


def tested(worker: Worker, network: Network, problem: Problem, test: Examples, weights: Tensors) -> float:
    """The score on the test examples, from predictions that are verified."""

    def predicting(size: int) -> Graph:
        graph = problem.graph_for(size)
        return for_predicting(graph, () if network.loss else [graph.loss])

    graph, precision = predicting(problem.batch_size), worker.setup.precision
    worker.build_predictor(graph, weights)
    if not network.loss:
        (losses,) = worker.predict(test).outputs
        loss_error(graph, weights, test, float(losses[0]), precision)
        return float(losses.mean())
    # Logits for each token or pixel of a whole test set would not fit in memory.
    many = network.loss == "cross_entropy" and len(graph.shape(graph.outputs[0])) > 2
    verified = replace(test, count=min(test.count, problem.batch_size)) if many else test
    outputs, labels = worker.predict(verified).outputs, np.load(test.files["labels"])[: test.count]
    output_error(predicting, weights, verified, outputs, precision)
    if scores.name_of(network.loss) == "error":
        return scores.error(outputs[0], labels, network.loss)
    return scores.accuracy(worker.predict(test, network.class_axis).outputs[0] if many else outputs[0], labels)


def _save_safetensors(file: Path, weights: Tensors) -> None:
    from safetensors.numpy import save

    tensors = {name: np.asarray(tensor, order="C") for name, tensor in weights.items()}
    write_whole(file, save(tensors, {"samestep_weights_format": "1"}))
