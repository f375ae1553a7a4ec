"""Each operator's plain rule against mathematics. tests/importers/test_onnx_cases.py holds its values to ONNX's."""

from functools import cache

import numpy as np
import pytest

from samestep.graph import evaluating
from samestep.graph import operators as op
from samestep.graph.building import OPERATORS, ShapeError, apply, batch_input, buffer, build, constant, parameter
from samestep.graph.records import FLOAT, INT
from samestep.graph.rewrites import rewritten
from samestep.graph.rewriting import for_predicting, lowered
from samestep.graph.rules import RULES
from samestep.run.conformance import checks

NUDGE = 1e-6
FUSING = ["pool_before_activation", "pooled_conv", "sparse_lookups", "transposed_kernels"]
NO_GRADIENT = {"argmax", "cast", "equal", "floor", "less", "logical_and", "logical_not", "stop_gradient"}


@cache
def calls():
    """By operator: every node of the conformance suite, with inputs that a batch really gives it."""
    found = {}
    for problem in (check.problem for check in checks()):
        for rewrites in ([], FUSING, [*FUSING, "distinct_tokens", "batch_last_wider", "shifted_depthwise"]):
            graph = rewritten(problem.graph, rewrites) if rewrites else problem.graph
            values = dict(graph.constants) | problem.examples.read(graph, np.arange(problem.batch_size))
            random = np.random.default_rng(0)
            values |= {name: random.uniform(0.1, 0.6, graph.shape(name)) for name in graph.buffers}
            values |= {name: random.uniform(-0.5, 0.5, graph.shape(name)) for name in graph.parameters}
            for node in graph.nodes:
                values |= zip(node.outputs, evaluating.predict(graph.part(node), values), strict=True)
                if not rewrites or OPERATORS[node.operator].function.__module__.endswith(".fused"):
                    found.setdefault(node.operator, []).append((node, [values.get(name) for name in node.inputs]))
    return found


def test_the_conformance_suite_holds_every_operator_and_every_primitive_has_a_rule():
    assert calls().keys() == OPERATORS.keys()
    assert RULES.keys() == {name for name, definition in OPERATORS.items() if not definition.composite}


@pytest.mark.parametrize("operator", sorted(OPERATORS.keys() - NO_GRADIENT))
def test_gradients_match_central_differences(operator):
    random = np.random.default_rng(0)
    forms = {(str(node.settings), *map(np.shape, arrays)): (node, arrays) for node, arrays in calls()[operator]}
    for node, arrays in list(forms.values())[:8]:
        floats = {str(place): each for place, each in enumerate(arrays) if each is not None and each.dtype.kind == "f"}
        # Away from exact ties, at which a kink has no slope.
        floats = {
            name: each * random.uniform(0.99, 1.01, each.shape) + 0.1 * random.random(each.shape)
            for name, each in floats.items()
        }
        inputs = [
            parameter(str(place), each.shape) if str(place) in floats else None if each is None else constant(each)
            for place, each in enumerate(arrays)
        ]
        results = apply(operator, *inputs, **node.settings)
        results = results[: 1 if operator == "batch_norm" else None] if isinstance(results, tuple) else [results]
        if not floats:
            continue
        terms = [op.reduce_sum(y * constant(random.standard_normal(y.shape)), axes=range(y.ndim)) for y in results]
        graph = lowered(build(loss=sum(terms[1:], terms[0])))
        for name, gradient in evaluating.step(graph, floats).gradients.items():
            direction = random.standard_normal(gradient.shape)
            above, below = (
                evaluating.step(graph, floats | {name: floats[name] + nudge * direction}).loss
                for nudge in (NUDGE, -NUDGE)
            )
            assert np.vdot(gradient, direction) == pytest.approx((above - below) / (2 * NUDGE), rel=1e-5, abs=1e-7), (
                node
            )


def test_a_shared_weight_gets_the_sum_of_its_gradients_and_an_unreached_one_becomes_a_buffer():
    x, shared, stopped = batch_input("x", (1, 2)), parameter("shared", [2]), parameter("stopped", [2])
    rows = op.gather(shared, constant([0, 0]), axis=0)
    graph = build(loss=op.reduce_sum(x * shared + rows * op.stop_gradient(stopped), axes=(0, 1)))
    assert (graph.parameters, graph.buffers) == (("shared",), ("stopped",))
    step = evaluating.step(graph, {"x": np.array([[1.0, 2]]), "shared": np.ones(2), "stopped": np.array([10.0, 20])})
    assert step.gradients["shared"].tolist() == [31, 2]


def test_ties_go_to_the_first_in_a_pool_and_are_shared_in_a_reduction():
    x = parameter("x", (1, 1, 2, 2))
    for y, wanted in (
        (op.max_pool(x, window=(2, 2), strides=(2, 2)), [0, 1, 0, 0]),
        (op.reduce_max(x, axes=(2, 3), keepdims=True), [0, 0.5, 0.5, 0]),
    ):
        step = evaluating.step(build(loss=op.reshape(y, shape=())), {"x": np.array([[[[0.0, 3], [3, 1]]]])})
        assert step.gradients["x"].ravel().tolist() == wanted


def test_batch_norm_moves_its_statistics_in_training_and_uses_them_in_predicting():
    x, weights = batch_input("x", (2, 1)), [parameter("scale", [1]), parameter("shift", [1])]
    statistics = buffer("mean", [1]), buffer("variance", [1])
    y, *updated = op.batch_norm(x, *weights, *statistics, epsilon=0.0, momentum=0.75, variance_factor=2.0)
    graph = build([y], op.reduce_sum(y, axes=(0, 1)), dict(zip(statistics, updated, strict=True)))
    tensors = {"x": [[1], [7]], "scale": [2], "shift": [1], "mean": [0], "variance": [4]}
    assert evaluating.step(graph, tensors).statistics == {"mean": 1, "variance": 3 + 0.25 * 2 * 9}
    assert evaluating.predict(for_predicting(graph), tensors)[0].tolist() == [[2], [8]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, tokens: x + tokens, "two of float32 or int32"),
        (lambda x, tokens: x @ x, "can't be multiplied"),
        (lambda x, tokens: tokens * 0.5, "cast those first"),
        (lambda x, tokens: op.reshape(x, shape=[7]), "can't take the shape"),
        (lambda x, tokens: x + op.transpose(x, axes=(1, 0)), "don't broadcast"),
        (lambda x, tokens: op.gather(x, tokens, axis=-1), "has no axis -1"),
    ],
)
def test_an_operator_says_what_it_cant_take(call, message):
    with pytest.raises(ShapeError, match=message):
        call(batch_input("x", (2, 3), FLOAT), batch_input("tokens", (2, 3), INT))
