"""A whole training in a verified worker: curves, accuracy, prediction speed and the final weights."""

import itertools
import statistics
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from samestep.launch.launchers import Announce
from samestep.launch.problem import Problem
from samestep.launch.worker import Streamed
from samestep.launch.worker import Timed
from samestep.launch.worker import Worker
from samestep.measure.case import Workload
from samestep.measure.gpu import Meter
from samestep.measure.sampling import Epochs, Sample
from samestep.results.records import Curves, Fields
from samestep.results.writing import write_whole
from samestep.verify.predictions import output_error
from samestep.verify.weights import initial_weights
from samestep.worker.contract import Array, Weights, walk
from samestep.worker.files import Examples, flatten, load_weights, save_weights

LATENCY_SECONDS = 0.3
THROUGHPUT_BATCHES = 2  # of a frozen body, whose features are already known


@dataclass(frozen=True)
class Training:
    worker: Worker
    workload: Workload
    problem: Problem  # under a frozen body: the classifier on its features
    test: Examples
    meter: Meter
    announce: Announce

    def run(self, warm: Timed, target: float | None, weights_file: Path) -> Fields:
        worker, file = self.worker, self.worker.scratch / "current.npz"
        start = initial_weights(self.workload.problem.job)
        start |= load_weights(self.workload.pretrained) if self.workload.pretrained else {}
        save_weights(file, {layer.name: start[layer.name] for layer in walk(self.problem.job.layers) if layer.weights})
        build_seconds = worker.build(self.problem, file)

        epochs, blocks, accuracies = Epochs(worker, self.problem.steps_per_epoch), [], []
        for epoch in range(1, self.workload.epochs + 1):
            with self.meter.watching():
                blocks.append(epochs.epoch(warm, self.announce))
            worker.save(file)
            worker.build_predictor(self.problem.job, file)
            tested = worker.predict(self.test)
            accuracies.append(accuracy(tested.outputs, self.test.read_labels()))
            self.announce(
                f"epoch {epoch} of {self.workload.epochs}: loss {blocks[-1].loss:.4f}, accuracy {accuracies[-1]:.4f}"
            )
        output_error(worker, replace(self.problem, examples=self.test), file, tested.outputs)

        final = start | load_weights(file)
        _save_safetensors(weights_file, final)
        seconds = list(itertools.accumulate((block.seconds for block in blocks), initial=build_seconds))[1:]
        reached = (at for at, value in zip(seconds, accuracies, strict=True) if target and value >= target)
        return {
            **Sample.of(blocks).fields(),
            "curves": Curves(seconds=seconds, loss=[block.loss for block in blocks], test_accuracy=accuracies),
            "test_accuracy": accuracies[-1],
            "target": target,
            "seconds_to_target": next(reached, None),
            **self._prediction_speed(final, tested),
        }

    def _prediction_speed(self, final: Weights, tested: Streamed) -> Fields:
        """Of the whole model, from inputs in host memory to outputs there."""
        worker, job, file = self.worker, self.workload.problem.job, self.worker.scratch / "final.npz"
        examples = self.workload.test
        save_weights(file, final)
        if self.workload.model.frozen:
            worker.build_predictor(job, file)
            tested = worker.predict(replace(examples, count=min(examples.count, THROUGHPUT_BATCHES * job.batch_size)))
        worker.build_predictor(replace(job, batch_size=1), file)
        return {
            "predictions_per_second": tested.examples / tested.computing,
            "latency_seconds": statistics.median(worker.latencies(examples, LATENCY_SECONDS)),
        }


def accuracy(logits: Array, labels: Array) -> float:
    return float(np.mean((logits[:, 0] > 0 if logits.shape[1] == 1 else logits.argmax(1)) == labels))


def _save_safetensors(file: Path, weights: Weights) -> None:
    from safetensors.numpy import save

    tensors = {name: np.ascontiguousarray(tensor) for name, tensor in flatten(weights).items()}
    write_whole(file, save(tensors, {"samestep_weights_format": "1"}))
