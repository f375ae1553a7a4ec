"""A real training loop with one fault gets no timing, and the reason says what was wrong."""

import re
from pathlib import Path

import pytest

from samestep.run.workloads import choose_workloads
from samestep.verify import reference

PLANTED = Path(__file__).parents[1] / "adapters/planted"

OWN_MODEL = """input = "table"
layers = [
  { kind = "dense", units = 32 }, { kind = "layer_norm" }, { kind = "gelu" }, { kind = "dropout", rate = 0.2 },
  { kind = "dense", units = 16 }, { kind = "relu" }, { kind = "classifier" },
]
[training]
data = "rows.toml"
optimizer = "adamw"
learning_rate = 0.001
clip_norm = 0.5
batch_size = 32
"""

IN_BLOCK, AFTERWARDS = r"in a block of [\d,]+ steps", r"after [\d,]+ steps, on batch"
LOOP_FAULTS = {
    "half-of-long-blocks": IN_BLOCK,
    "skipped-step": IN_BLOCK,
    "one-batch-a-call": IN_BLOCK,
    "blocks-from-the-start": IN_BLOCK,
    "skips-after-a-while": IN_BLOCK,
    "stops-learning": AFTERWARDS,
    "forgetful": AFTERWARDS,
    "early-batches": "in step 2",
    "early-batches-when-timed": AFTERWARDS,
    "wrong-after-loading": f"{AFTERWARDS}|with dropout on",
}


@pytest.fixture
def planted(measure, python_of):
    def run(fault, model, mode="sample", **given):
        python = f"planted={python_of('torch' if fault.endswith('-torch') else 'numpy')}"
        return measure(mode, framework=PLANTED, python=python, recipe=fault, model=model, **given)[0]

    return run


@pytest.fixture
def own_model(tmp_path):
    (tmp_path / "rows.toml").write_text('source = "synthetic-table"\nexamples = 64_000\nfeatures = 20\nclasses = 4')
    (tmp_path / "own.toml").write_text(OWN_MODEL)
    return tmp_path / "own.toml"


def assert_refused(result, reason):
    assert (result.status, result.samples) == ("failed", [])
    assert re.search(reason, result.reason), result.reason


@pytest.mark.parametrize(
    ("fault", "model", "reason"),
    [
        ("learning-rate", "lr", r"classifier_1\.kernel"),
        ("summed-loss", "lr", r"classifier_1\.kernel"),
        ("dropped-late-step", "lr", IN_BLOCK),
        ("learning-rate", "lenet", r"conv2d_1\.kernel"),
        ("no-momentum", "lenet", r"in step 2.*conv2d_1\.kernel"),
        ("secret-bf16-torch", "lenet", r"conv2d_1\.kernel"),
        ("half-of-long-blocks", "lenet", IN_BLOCK),
        ("learning-rate", "lstm", r"lstm_1\."),
        ("frozen-embedding", "lstm", r"update of embedding_1\.table"),
        ("overwritten-rows", "lstm", r"update of embedding_1\.table"),
        ("swapped-gates", "lstm", r"lstm_1\."),
        ("second-bias", "lstm", r"update of lstm_1\.bias"),
        ("first-token", "lstm", r"lstm_1\."),
        ("cut-short", "lstm", r"embedding_1\.table"),
    ],
)
def test_a_fault_in_a_full_size_model_is_refused(planted, fault, model, reason):
    assert_refused(planted(fault, model), reason)


@pytest.mark.parametrize(
    ("fault", "reason"),
    {
        **LOOP_FAULTS,
        "sixteen-a-call": IN_BLOCK,
        "backwards": IN_BLOCK,
        "every-other-long-call": IN_BLOCK,
        "skips-with-dropout": IN_BLOCK,
        "no-dropout": "nothing is dropped",
        "weak-dropout": "variance from step to step",
        "wrong-with-dropout": "with dropout on",
        **dict.fromkeys(["learning-rate", "second-beta", "no-decay", "coupled-decay", "no-clipping"], "in step 1"),
        **dict.fromkeys(["wrong-epsilon", "exact-gelu"], "in step 1"),
    }.items(),
)
def test_a_fault_in_a_model_of_the_users_own_is_refused(planted, own_model, fault, reason):
    if reason == IN_BLOCK:  # Adam's count of its steps would give a skipped one away even sooner
        own_model.write_text(OWN_MODEL.replace('optimizer = "adamw"', "momentum = 0.9"))
    assert_refused(planted(fault, own_model), reason)


@pytest.mark.exhaustive
@pytest.mark.parametrize("model", ["lenet", "lstm"])
@pytest.mark.parametrize(("fault", "reason"), LOOP_FAULTS.items())
def test_a_fault_in_the_loop_of_a_full_size_model_is_refused(planted, model, fault, reason):
    assert_refused(planted(fault, model), reason)


@pytest.mark.parametrize("mode", ["train", "full"])
@pytest.mark.parametrize(
    ("fault", "reason"),
    [("wrong-after-some-feeds", AFTERWARDS), ("deaf-to-feeds", AFTERWARDS), ("half-of-long-blocks", IN_BLOCK)],
)
def test_a_fault_in_a_whole_training_is_refused_and_leaves_no_weights(
    planted, small_model, tmp_path, mode, fault, reason
):
    assert_refused(planted(fault, small_model("convolutions"), mode, epochs=3, output=tmp_path / "out"), reason)
    assert not list(tmp_path.glob("out/*.safetensors"))


@pytest.mark.parametrize(
    ("fault", "model", "reason"),
    [
        ("learning-rate", "mlp", r"\.(kernel|bias|scale|shift)"),
        ("unbiased-variance", "mlp", r"update of batch_norm_1\.variance"),
        ("lazy-adam", "attention", r"in step 2, the update of embedding_1\.table"),
        ("no-mask", "attention", r"attention_1\."),
        ("learning-rate", "residual", r"\.(kernel|bias|scale|shift)"),
        ("wrong-epsilon", "residual", "in step 1"),
    ],
)
def test_what_is_allowed_for_adam_and_batch_norm_hides_no_fault(planted, small_model, fault, model, reason):
    assert_refused(planted(fault, small_model(model)), reason)


def test_the_same_loop_without_a_fault_is_timed(planted, own_model):
    for model, tolerance in (("lstm", 1e-4), (own_model, 1e-3)):
        result = planted("honest", model)
        assert result.status == "ok", result.reason
        assert result.samples and result.update_error <= result.tolerance == tolerance and not result.unchecked


def test_a_fault_too_small_for_bf16_is_caught_at_fp32_first(planted, small_model):
    assert planted("honest-torch", small_model("convolutions"), precision="bf16").status == "ok"
    assert_refused(planted("learning-rate-torch", small_model("convolutions"), precision="bf16"), "1e-03 is allowed")


def test_a_batch_of_repeated_examples_proves_the_whole_batch(planted, small_model, monkeypatch):
    """The reference computes a large model's batch from a few examples. A loop that uses half of it still fails."""
    monkeypatch.setattr(reference, "MAX_FLOPS", 1)
    for model in map(small_model, ("residual", "attention")):
        (workload,) = choose_workloads({"model": model, "batch_size": 24})
        assert reference.Reference(workload.problem, 1, "fp32").copies == 6
        assert (result := planted("honest", model, batch_size=24)).status == "ok", result.reason
        assert_refused(planted("half-batch", model, batch_size=24), "in step 1")


def test_a_bias_that_feeds_batch_norm_at_full_size_is_named_and_not_refused(planted, tmp_path):
    """Its gradient is a sum of 100,000 terms that cancel, so all that is left of it is rounding."""
    layers = '{ kind = "conv2d", filters = 8, kernel = 3 }, { kind = "batch_norm" }, { kind = "max_pool", size = 2 }, '
    layers += '{ kind = "flatten" }, { kind = "classifier" }'
    (tmp_path / "normed.toml").write_text(f'input = "image"\nlayers = [{layers}]')
    result = planted("honest-torch", tmp_path / "normed.toml", data="synthetic-digits")
    assert (result.status, result.unchecked) == ("ok", ["conv2d_1.bias"]), result.reason
    assert any("conv2d_1.bias" in note for note in result.notes)
