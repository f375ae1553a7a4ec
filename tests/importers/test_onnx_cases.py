"""The reference against the test cases that come with the `onnx` package, one or more for each form of an operator."""

import warnings
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases
from onnx.reference import ReferenceEvaluator

from samestep.errors import BadInput
from samestep.graph import operators
from samestep.graph.building import OPERATORS, batch_input, build
from samestep.graph.evaluating import predict
from samestep.graph.rewriting import lowered
from samestep.importers.onnx.nodes import graph_type
from samestep.importers.onnx.translating import ENTRIES, MALFORMED, Untranslatable, opset_of, translated

PASSING = {"1.24": 1359}  # by the release of `onnx`; a later one has more cases
GIVEN_TO_FOUR_DIGITS = {"test_averagepool_2d_ceil_last_window_starts_on_pad"}
ONNX_FLOOR = 1e-7  # the absolute tolerance of its own runner, whose relative one is 1e-3
WITHOUT_A_CASE = {"SequenceAt", "SequenceConstruct", "ConcatFromSequence"}  # see test_onnx_files.py
NOT_IN_ONNX = {"binary_cross_entropy", "squared_error", "absolute_error"}


@dataclass(frozen=True)
class Outcome:
    verdict: str  # "passed", "refused" or "wrong"
    detail: str = ""
    operators: frozenset = frozenset()


def graph_of(model, arrays):
    """Every input stays an input, but for the empty ones and those that the importer needs fixed."""
    fixed = {name for name, array in arrays.items() if not array.size}
    while True:
        given = {
            name: array if name in fixed else batch_input(name, array.shape, graph_type(element_type(array)))
            for name, array in arrays.items()
        }
        given |= {each.name: onnx.numpy_helper.to_array(each) for each in model.graph.initializer}
        try:
            return build(translated(model.graph, opset_of(model.opset_import), given)[0])
        except Untranslatable as error:
            first = model.graph.node[0].input[:1] if len(arrays) > 1 else []
            rest = sorted(arrays.keys() - fixed - set(first), key=lambda name: (arrays[name].size, name))
            if not rest or not any(words in str(error) for words in ("fixed", "depend")):
                raise
            fixed.add(rest[0])


def element_type(array):
    return onnx.helper.np_dtype_to_tensor_dtype(array.dtype)


def as_array(given):
    return onnx.numpy_helper.to_array(given) if isinstance(given, onnx.TensorProto) else given


def outcome_of(case):
    inputs, outputs = ([as_array(each) for each in part] for part in case.data_sets[0])
    outputs = [part for each in outputs for part in (each if isinstance(each, list) else [each])]
    if not all(each.type.HasField("tensor_type") for each in case.model.graph.input):
        return Outcome("refused", "a sequence or an optional is no input of a model")
    arrays = {each.name: np.asarray(array) for each, array in zip(case.model.graph.input, inputs, strict=True)}
    try:
        graph = graph_of(case.model, arrays)
    except BadInput as error:
        return Outcome("wrong" if MALFORMED in str(error) else "refused", str(error))
    for found, wanted in zip(predict(graph, arrays), outputs, strict=True):
        if graph.has_dropout:  # its draws are each runtime's own, so compare what both kept
            both = (found != 0) & (wanted != 0)
            found, wanted = found[both], wanted[both]
        if found.shape != wanted.shape or not found.size or not close(found, wanted, inputs, case.name):
            return Outcome("wrong", f"{found.ravel()[:6]} {found.shape} for {wanted.ravel()[:6]} {wanted.shape}")
    return Outcome("passed", operators=graph.operators | lowered(graph).operators)


def close(found, wanted, inputs, name):
    """To the rounding of the case's coarsest floats: the reference is exact, and the expected values are not."""
    kinds = {np.asarray(each).dtype.name for each in (wanted, *inputs)}
    share = 2e-2 if "bfloat16" in kinds else 3e-3 if "float16" in kinds else 1e-5
    share = 1e-3 if name in GIVEN_TO_FOUR_DIGITS else share
    if wanted.dtype.kind in "iub":
        return (found == wanted).all()
    wanted = wanted.astype(float)
    typical = np.median(np.abs(wanted[np.isfinite(wanted)])) if np.isfinite(wanted).any() else 0
    return np.allclose(found, wanted, rtol=share, atol=share * typical + ONNX_FLOOR, equal_nan=True)


def with_reset_after(case):
    """ONNX has no case of the GRU that frameworks have kernels for, so its evaluator gives the outputs of those."""
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    model.graph.node[0].attribute.append(onnx.helper.make_attribute("linear_before_reset", 1))
    inputs = case.data_sets[0][0]
    outputs = ReferenceEvaluator(model).run(
        None, dict(zip([each.name for each in model.graph.input], inputs, strict=True))
    )
    return replace(case, name=f"{case.name}_reset_after", model=model, data_sets=[(inputs, outputs)])


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings(action="ignore"):
        own = collect_testcases()
    return own + [with_reset_after(case) for case in own if case.name.startswith("test_gru")]


@pytest.fixture(scope="module")
def outcomes(cases):
    return {case.name: outcome_of(case) for case in cases}


def test_a_case_passes_or_is_refused_with_its_cause(outcomes):
    assert {name: each.detail for name, each in outcomes.items() if each.verdict == "wrong"} == {}
    assert all(each.detail for each in outcomes.values() if each.verdict == "refused")


def test_so_many_pass(outcomes):
    count, release = Counter(each.verdict for each in outcomes.values())["passed"], onnx.__version__.rpartition(".")[0]
    assert count == PASSING[release] if release in PASSING else count >= max(PASSING.values())


def test_every_operator_that_onnx_has_is_reached(outcomes):
    plain = {name for name, each in OPERATORS.items() if each.function.__module__ != operators.fused.__name__}
    assert plain - NOT_IN_ONNX - set().union(*(each.operators for each in outcomes.values())) == set()


def test_every_entry_passes_a_case(cases, outcomes):
    passed = {
        node.op_type for case in cases if outcomes[case.name].verdict == "passed" for node in case.model.graph.node
    }
    assert ENTRIES.keys() - passed <= WITHOUT_A_CASE
