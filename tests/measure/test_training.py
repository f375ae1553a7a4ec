"""Whole trainings, final weights, pretrained weights and a frozen body."""

import csv
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file, save_file

from samestep import catalog
from samestep.errors import BadInput
from samestep.measure.training import accuracy
from samestep.run.launching import launcher_for
from samestep.run.plan import make_plan

DATA = 'source = "synthetic-images"\nexamples = 1200\nshape = [14, 14, 3]\nclasses = {classes}\nseed = {seed}'
LAYERS = """input = "image"
layers = [
  { kind = "conv2d", filters = 8, kernel = 3 },
  { kind = "batch_norm" },
  { kind = "relu" },
  { kind = "avg_pool", size = 2 },
  { kind = "flatten" },
  { kind = "classifier" },
]
[training]
data = "pictures.toml"
optimizer = "adam"
learning_rate = 0.003
batch_size = 32
epochs = 4
"""

# timm 1.0's resnet50.a1_in1k on `waves()`: the logits of every hundredth class.
TIMM_LOGITS = [-9.44537, -12.48047, -10.2773, -11.64204, -8.59288, -10.83446, -7.54955, -5.81366, -5.80565, -11.33112]


@pytest.fixture
def model(tmp_path):
    (tmp_path / "pictures.toml").write_text(DATA.format(classes=4, seed=0))
    (tmp_path / "small.toml").write_text(LAYERS)
    return tmp_path / "small.toml"


@pytest.fixture
def trained(measure, model, tmp_path):
    (result,) = measure("train", framework="numpy", model=model, output=tmp_path / "out")
    assert result.status == "ok", result.reason
    return result, tmp_path / "out" / f"{result.name}.safetensors"


def with_weights(model, weights, more=""):
    file = model.with_name("loaded.toml")
    file.write_text(f'{LAYERS}[pretrained]\nweights = "{weights}"\n{more}')
    return file


def predictions(case, plan, examples):
    with launcher_for(case, plan, print).start(case.setup(case.recipes()[0])) as worker:
        worker.build_predictor(replace(case.workload.problem.job, batch_size=examples.count), case.workload.pretrained)
        return worker.predict(examples).outputs


def test_train_saves_curves_accuracy_speed_and_weights(samestep, model, saved_runs, tmp_path):
    done = samestep(
        "train", "--framework", "numpy,torch", "--model", model, "--threads", 1, "--target", 0.6, "--output", "out"
    )
    assert done.returncode == 0, done.stderr
    assert "epoch 4 of 4: loss" in done.stderr and "accuracy" in done.stdout
    first, second = (each["extra_info"] for each in saved_runs()[0]["benchmarks"])
    assert first["test_accuracy"] > 0.8 and first["test_accuracy"] == pytest.approx(second["test_accuracy"], abs=0.02)
    assert first["curves"]["loss"] == pytest.approx(second["curves"]["loss"], rel=0.01)
    reached = next(epoch for epoch, value in enumerate(first["curves"]["test_accuracy"]) if value >= 0.6)
    assert first["seconds_to_target"] == first["curves"]["seconds"][reached]
    assert first["predictions_per_second"] > 0 and first["latency_seconds"] > 0 and not first["projected"]
    rows = list(csv.DictReader((tmp_path / "out/curves.csv").read_text().splitlines()))
    assert [float(row["loss"]) for row in rows] == first["curves"]["loss"] + second["curves"]["loss"]
    assert Image.open(tmp_path / "out/curves.png").width > 1000
    assert len(list(tmp_path.glob("out/*.safetensors"))) == 2


def test_every_framework_loads_final_weights_to_the_same_predictions(trained, model):
    result, weights = trained
    plan = make_plan({"model": with_weights(model, weights), "style": "tuned", "threads": 1})
    test = plan.cases[0].workload.test
    outputs = {case.framework.name: predictions(case, plan, test) for case in plan.cases}
    assert outputs.keys() == catalog.frameworks().keys()
    for name, logits in outputs.items():
        np.testing.assert_allclose(logits, outputs["numpy"], atol=1e-4, err_msg=name)
        assert accuracy(logits, test.read_labels()) == result.test_accuracy


def test_a_frozen_body_stays_bit_identical_under_a_new_classifier(trained, model, samestep, saved_runs, tmp_path):
    _, weights = trained
    (tmp_path / "other.toml").write_text(DATA.format(classes=3, seed=1))
    select = ["--framework", "numpy", "--threads", 1, "--data", "other.toml"]
    select += ["--model", with_weights(model, weights, "frozen = true")]
    done = samestep("train", *select, "--output", "again")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "decoding" in done.stdout and "features" in done.stdout
    before, after = load_file(weights), load_file(next(tmp_path.glob("again/*.safetensors")))
    assert after["classifier_1.bias"].shape == (3,)
    assert all(np.array_equal(before[name], after[name]) for name in before if not name.startswith("classifier"))
    assert samestep("run", *select).returncode == 0
    whole, sampled = (run["benchmarks"][0]["extra_info"] for run in saved_runs())
    assert whole["test_accuracy"] > 0.7
    assert (whole["extraction"]["projected"], sampled["extraction"]["projected"]) == (False, True)


def test_weights_that_dont_fit_are_named(model, tmp_path):
    save_file({"conv2d_1.kernel": np.zeros((3, 3, 3, 9), np.float32)}, tmp_path / "wide.safetensors")
    (tmp_path / "text.safetensors").write_text("not weights")
    for name, message in {
        "wide": r"conv2d_1.kernel needs shape \(3, 3, 3, 8\), but the weights have \(3, 3, 3, 9\)",
        "text": "not a safetensors file",
        "absent": "there is no file absent.safetensors",
    }.items():
        with pytest.raises(BadInput, match=message):
            make_plan({"model": with_weights(model, f"{name}.safetensors")})


def waves():
    y, x, channel = np.indices((224, 224, 3))
    return (127.5 + 127 * np.sin(x / (5 + channel) + np.cos(y / 17) * 3)).astype(np.uint8)[None]


@pytest.mark.parametrize("framework", catalog.frameworks())
def test_the_pretrained_resnet_gives_timms_logits(framework, tmp_path):
    (tmp_path / "few.toml").write_text(
        'source = "synthetic-images"\nexamples = 1\nshape = [224, 224, 3]\nclasses = 1000'
    )
    given = {"model": "resnet50-transfer", "data": tmp_path / "few.toml", "batch_size": 1, "threads": 1}
    plan = make_plan(given | {"framework": framework, "style": "tuned"})
    np.save(tmp_path / "waves.npy", waves())
    test = replace(plan.cases[0].workload.test, inputs=str(tmp_path / "waves.npy"))
    np.testing.assert_allclose(predictions(plan.cases[0], plan, test)[0, ::100], TIMM_LOGITS, atol=1e-4)
