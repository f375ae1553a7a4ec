"""A real PyTorch loop with one fault gets no timing, and the reason names the tensor."""

import re
from pathlib import Path

import pytest

from samestep.run.plan import make_plan
from samestep.verify import reference

PLANTED = Path(__file__).parents[1] / "adapters/planted"


@pytest.fixture
def planted(measure, python_of):
    def run(fault, model, **given):
        python = f"planted={python_of('torch')}"
        return measure(framework=PLANTED, python=python, recipe=fault, model=model, **given)[0]

    return run


@pytest.mark.parametrize(
    ("fault", "model", "tensor"),
    [
        ("learning-rate", "lr", r"classifier_1\.kernel"),
        ("summed-loss", "lr", r"classifier_1\.kernel"),
        ("dropped-late-step", "lr", r"after 784 steps .*classifier_1\.kernel"),
        ("learning-rate", "lenet", r"conv2d_1\.kernel"),
        ("no-momentum", "lenet", r"conv2d_1\.kernel"),
        ("skipped-step", "lenet", r"conv2d_1\.kernel"),
        ("secret-bf16", "lenet", r"conv2d_1\.kernel"),
        ("learning-rate", "lstm", r"lstm_1\."),
        ("frozen-embedding", "lstm", r"update of embedding_1\.table"),
        ("overwritten-rows", "lstm", r"update of embedding_1\.table"),
        ("swapped-gates", "lstm", r"lstm_1\."),
        ("second-bias", "lstm", r"update of lstm_1\.bias"),
        ("first-token", "lstm", r"lstm_1\."),
        ("cut-short", "lstm", r"embedding_1\.table"),
    ],
)
def test_a_fault_in_a_full_size_model_is_refused(planted, fault, model, tensor):
    result = planted(fault, model)
    assert (result.status, result.samples) == ("failed", [])
    assert re.search(tensor, result.reason), result.reason


@pytest.mark.parametrize(
    ("fault", "model", "tensor"),
    [
        ("learning-rate", "mlp", r"\.(kernel|bias|scale|shift)"),
        ("unbiased-variance", "mlp", r"update of batch_norm_1\.variance"),
        ("lazy-adam", "attention", r"update of embedding_1\.table"),
        ("learning-rate", "residual", r"\.(kernel|bias|scale|shift)"),
    ],
)
def test_the_allowances_for_adam_and_batch_norm_hide_no_fault(planted, small_model, fault, model, tensor):
    result = planted(fault, small_model(model))
    assert (result.status, result.samples) == ("failed", [])
    assert re.search(tensor, result.reason), result.reason


def test_the_same_loop_without_a_fault_is_timed(planted):
    result = planted("honest", "lstm")
    assert result.status == "ok", result.reason
    assert result.samples and result.update_error <= result.tolerance == 1e-4


def test_a_fault_too_small_for_bf16_is_caught_at_fp32_first(planted, small_model):
    assert planted("honest", small_model("convolutions"), precision="bf16").status == "ok"
    result = planted("learning-rate", small_model("convolutions"), precision="bf16")
    assert result.status == "failed" and "1e-03 is allowed" in result.reason


def test_a_batch_of_repeated_examples_proves_the_whole_batch(planted, monkeypatch):
    """The reference computes a large model's batch from a few examples. A loop that uses half of it still fails."""
    monkeypatch.setattr(reference, "MAX_FLOPS", 1e7)
    problem = make_plan({"model": "lenet", "batch_size": 48}).cases[0].workload.problem
    assert len(set(reference.reference(problem, 0).head)) == 3 * 6
    assert planted("honest", "lenet", batch_size=48).status == "ok"
    assert "conv2d_1.kernel" in planted("half-batch", "lenet", batch_size=48).reason


def test_a_bias_that_feeds_batch_norm_at_full_size_is_not_refused(planted, tmp_path):
    """Its gradient is a sum of 100,000 terms that cancel, so all that is left of it is rounding."""
    layers = '{ kind = "conv2d", filters = 8, kernel = 3 }, { kind = "batch_norm" }, { kind = "max_pool", size = 2 }, '
    layers += '{ kind = "flatten" }, { kind = "classifier" }'
    (tmp_path / "normed.toml").write_text(f'input = "image"\nlayers = [{layers}]')
    result = planted("honest", tmp_path / "normed.toml", data="synthetic-digits")
    assert result.status == "ok", result.reason
