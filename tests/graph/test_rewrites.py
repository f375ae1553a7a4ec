"""Every rewrite leaves the reference's step and predictions as they were."""

import json
from collections import Counter
from functools import cache

import numpy as np
import pytest
from random_graphs import random_problem

from samestep.graph import evaluating
from samestep.graph import operators as op
from samestep.graph.optimizer import Optimizer
from samestep.graph.records import Graph
from samestep.graph.rewrites import REWRITES, rewritten
from samestep.graph.rewrites.predicting import frozen
from samestep.graph.rewriting import for_predicting, for_training, without_dropout
from samestep.run.conformance import checks, workload
from samestep.verify.conformance.graphs import TOKENS, WORDS, sketched

AFTER = {
    "shifted_depthwise": ["channels_last"],
    "batch_last_wider": ["channels_last", "pool_before_activation", "pooled_conv"],
    "patch_products": ["channels_last"],
    "whole_blocks": ["channels_first"],
    "distinct_tokens": ["sparse_lookups"],
    "folded_pixels": ["channels_last"],
    "pooled_conv": ["pool_before_activation"],
    "pooled_conv_last": ["channels_first", "pool_before_activation", "pooled_conv"],
}
"""The rewrites that make another's pattern."""


def stems(s):
    """Convolutions at stride 2, with odd and even windows and sides."""
    x, edges = op.narrow(s.images, axis=1, start=0, stop=3), [op.NO_PADS, ((1, 0), (0, 1)), ((1, 1), (1, 1))]
    kernels = [s.weight(2, 3, *window) for window in [(2, 3), (4, 2), (7, 7)]]
    return s.classifier(*(op.conv(x, kernel, strides=(2, 2), pads=pads) for kernel in kernels for pads in edges))


def patches(s):
    """Windows that don't overlap, which leave some pixels over, and the transposes of such convolutions."""
    x, shapes = op.narrow(s.images, axis=1, start=0, stop=3), [(1, 1), (2, 3), (1, 2), (3, 1)]
    down = [op.conv(x, s.weight(2, 3, *each), s.weight(2), strides=each) for each in shapes]
    up = [op.conv_transpose(down[1], s.weight(2, 3, *each), s.weight(3), strides=each) for each in shapes]
    return s.classifier(*down, *up, op.conv(x, s.weight(2, 3, 1, 1), strides=(2, 3)))


def rotated(s):
    """Halves that change places, of which one is sliced twice, and slices that overlap."""
    x, y = (op.gather(s.weight(WORDS, 8), s.words, axis=0) for _ in range(2))
    first, second, again = (op.narrow(x, axis=2, start=start, stop=start + 4) for start in (0, 4, 4))
    overlapping = (op.narrow(y, axis=2, start=start, stop=stop) for start, stop in [(0, 4), (0, 3), (4, 8)])
    return s.classifier(op.concat(-second, first, axis=2) * x, op.tanh(again), *overlapping)


def gated(s):
    """Channels in parts of unequal size."""
    x = op.conv(s.images, s.weight(5, 4, 3, 3))
    gate, rest = (op.narrow(x, axis=1, start=start, stop=stop) for start, stop in [(4, 5), (0, 4)])
    return s.classifier(op.sigmoid(gate) * rest)


def one_token(s):
    """A residual block with masked attention, and both directions of a recurrent layer, of which one token is read."""

    def heads(x):
        return op.move_axis(op.reshape(s.linear(x, 8), shape=(*x.shape[:2], 2, 4)), 2, 1)

    def recurrent(x):
        return op.gru(x, s.weight(8, 9), s.weight(3, 9), s.weight(9), s.weight(9))[0]

    x = op.gather(s.weight(WORDS, 8), s.words, axis=0)
    mixed = op.attention(heads(x), heads(x), heads(x), s.weight(1, 2, TOKENS, TOKENS), scale=0.5)
    y = x + op.reshape(op.move_axis(mixed, 1, 2), shape=x.shape)
    y += s.linear(op.gelu(op.layer_norm(y, s.weight(8), s.weight(8), epsilon=1e-3)), 8) * s.weight(8)
    both = op.concat(recurrent(x), op.flip(recurrent(op.flip(x, axis=1)), axis=1), axis=2)
    return s.classifier(op.narrow(y, axis=1, start=0, stop=1), op.narrow(both, axis=1, start=2, stop=4))


def test_a_slice_passes_through_a_residual_block_to_the_queries():
    graph = rewritten(for_predicting(sketched(one_token, Optimizer("sgd", 0.01)).graph_for(2)), ["early_slices"])
    tokens = [graph.shape(node.outputs[0])[-2] for node in graph.nodes if node.operator in ("attention", "gelu", "gru")]
    assert sorted(tokens) == sorted([1, 1, 4, TOKENS - 2])


def test_patches_leave_no_convolution_and_only_slices_that_tile_become_a_split():
    def operators(sketch, *names):
        graph = rewritten(for_training(sketched(sketch, Optimizer("sgd", 0.01)).graph_for(2)), names)
        return Counter(node.operator for node in graph.nodes)

    assert not operators(patches, "channels_last", "patch_products").keys() & {"conv", "conv_transpose"}
    assert [operators(rotated, "joined_slices")[name] for name in ("split", "narrow")] == [1, 3]


@cache
def problems():
    return [
        sketched(stems, Optimizer("sgd", 0.01)),
        sketched(one_token, Optimizer("sgd", 0.01)),
        sketched(patches, Optimizer("sgd", 0.01)),
        sketched(rotated, Optimizer("sgd", 0.01)),
        sketched(gated, Optimizer("sgd", 0.01)),
        *map(random_problem, range(20)),
        *(check.problem for check in checks()),
    ]


def stored(graph, tensors):
    arranged = {name: each.apply(tensors[name]).reshape(graph.shape(name)) for name, each in graph.arrangements.items()}
    return tensors | arranged


def as_in_model(graph, tensors):
    return {
        name: graph.arrangements[name].undo(each) if name in graph.arrangements else each
        for name, each in tensors.items()
    }


@pytest.mark.parametrize("name", REWRITES)
def test_a_rewrite_changes_the_graph_but_not_what_it_computes(name):
    changed = 0
    for problem in problems():
        whole = problem.graph_for(problem.batch_size)
        tensors = problem.own_weights() | problem.examples.read(whole, np.arange(problem.batch_size))
        graph = without_dropout(for_training(whole))
        earlier, new = (rewritten(graph, [*AFTER.get(name, ()), *last]) for last in ([], [name]))
        if new.nodes != earlier.nodes:
            changed += 1
            new = Graph.from_json(json.loads(json.dumps(new.to_json())))  # as a worker gets it
            before, after = evaluating.step(graph, tensors), evaluating.step(new, stored(new, tensors))
            assert after.loss == pytest.approx(before.loss, rel=1e-7)
            wanted, actual = before.gradients | before.statistics, as_in_model(new, after.gradients | after.statistics)
            assert actual.keys() == wanted.keys()
            for tensor in wanted:
                np.testing.assert_allclose(actual[tensor], wanted[tensor], rtol=1e-6, atol=1e-9, err_msg=tensor)

        graph = for_predicting(whole)
        earlier, new = (rewritten(graph, [*AFTER.get(name, ()), *last]) for last in ([], [name]))
        if new.nodes != earlier.nodes:
            changed += 1
            wanted, (fixed, weights) = evaluating.predict(graph, tensors), frozen(new, tensors)
            for actual, each in zip(evaluating.predict(new, stored(new, tensors)), wanted, strict=True):
                np.testing.assert_allclose(actual, each, rtol=1e-6, atol=1e-9)
            for actual, each in zip(evaluating.predict(fixed, tensors | weights), wanted, strict=True):
                np.testing.assert_allclose(actual, each, atol=1e-5 * np.abs(each).max())  # the weights are float32
    assert changed >= 2


@pytest.mark.parametrize("model", ["convolutions", "residual"])
def test_a_model_file_trains_channels_first_without_a_transpose(model):
    graph = rewritten(workload(model).problem.graph, ["channels_first"])
    assert "transpose" not in graph.operators
    assert not any(node.settings.get("channels_last") for node in graph.nodes)
