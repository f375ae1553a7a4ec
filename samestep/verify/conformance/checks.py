"""Each check takes a started worker and a problem, and raises Failed."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from samestep.errors import Failed
from samestep.graph.records import Graph
from samestep.graph.rewriting import for_predicting
from samestep.launch.problem import Problem
from samestep.launch.worker import Worker
from samestep.verify.audit import Audit
from samestep.verify.predictions import output_error
from samestep.verify.proof import prove
from samestep.verify.reference import Reference, first_steps

MODELS = Path(__file__).with_name("models")


def steps_and_predictions(worker: Worker, problem: Problem, steps: int = 0) -> None:
    """All that a case goes through, on examples in a new order, and then a pass of the predictor.

    The audited block has so many `steps`, or else nearly all.
    """
    proof = prove(worker, problem)
    worker.feed(order := np.random.default_rng(0).permutation(problem.order))
    timed, audit = worker.train(0, steps or problem.batches), Audit(worker, proof)
    audit.block(audit.step(order), steps or problem.batches - 1, 100 * timed.seconds, proof.warm.seconds)
    predictions(worker, problem)


def predictions(worker: Worker, problem: Problem) -> None:
    """A pass of the predictor, with the verification weights."""

    def graph_for(size: int) -> Graph:
        return for_predicting(problem.graph_for(size))

    weights = first_steps(Reference(problem, worker.setup.nodes, worker.setup.precision), 0).weights
    examples = replace(problem.examples, count=problem.batch_size + 1)
    worker.build_predictor(graph_for(problem.batch_size), weights)
    output_error(graph_for, weights, examples, worker.predict(examples).outputs, worker.setup.precision)


def own_dropout(worker: Worker, problem: Problem) -> None:
    """On dropout before a linear layer, at a batch of one: each step drops a fresh share, and scales up the rest."""
    graph, before = problem.graph, problem.own_weights()
    rate = next(node.settings["rate"] for node in graph.nodes if node.operator == "dropout")
    worker.build(problem, before)
    masks = []
    for batch, example in enumerate(problem.examples.read(graph, problem.order[:2])["inputs"]):
        worker.train(batch, 1)
        after = worker.state().weights
        kernel, bias = (after[name] - before[name] for name in graph.parameters)
        masks.append(kernel[:, 0] / (bias * example))  # that is what the inputs were multiplied by
        before = after
    kept = np.array(masks) != 0
    if abs(kept.mean() - (1 - rate)) > 0.05:  # seven standard deviations
        raise Failed(f"dropout at rate {rate} dropped {1 - kept.mean():.2f} of its inputs")
    if abs(np.median(np.array(masks)[kept]) * (1 - rate) - 1) > 0.02:
        raise Failed("dropout doesn't divide what it keeps by 1 - rate")
    if (kept[0] == kept[1]).all():
        raise Failed("dropout used the same mask in two steps")
