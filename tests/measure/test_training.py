"""Whole trainings, final weights, pretrained weights and a frozen body."""

import csv
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file, save_file
from trainers import TRAINERS, trainers

from samestep.errors import BadInput
from samestep.graph.rewriting import for_predicting
from samestep.measure.epochs import Schedule
from samestep.measure.scores import accuracy
from samestep.run.launching import launcher_for
from samestep.run.plan import make_plan
from samestep.run.workloads import choose_workloads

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
        problem = case.workload.problem
        worker.build_predictor(for_predicting(problem.graph_for(examples.count)), problem.own_weights())
        return worker.predict(examples).outputs[0]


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


def table(folder, rows, label):
    """Three features, and the label that `label(features)` gives."""
    features = np.random.default_rng(0).standard_normal((rows, 3))
    lines = ["a,b,c,label", *(",".join(map(str, [*row, label(row)])) for row in features)]
    (folder / "rows.csv").write_text("\n".join(lines))
    return folder / "rows.csv"


def test_every_example_trains_in_every_epoch_in_a_new_order(tmp_path):
    (workload,) = choose_workloads({"model": "lr", "data": table(tmp_path, 300, lambda row: row[0] > 0), "epochs": 3})
    count, schedule = workload.dataset.train.count, Schedule(workload.problem, 3, seed=0)
    orders = [schedule.order(done) for done in range(3)]
    assert count % 128 and all(len(each) % 128 == 0 and set(each) == set(range(count)) for each in orders)
    assert len({each.tobytes() for each in [*orders, Schedule(workload.problem, 3, seed=1).order(0)]}) == 4


def test_the_rows_of_a_last_partial_batch_are_learnt(measure, tmp_path):
    """Each of 250 examples has a feature of its own, so an example that never trains leaves its weight as it was."""
    np.savez(
        tmp_path / "own.npz", x_train=np.eye(250), y_train=np.arange(250) % 2, x_test=np.eye(250)[:4], y_test=[0, 1] * 2
    )
    given = {"model": "lr", "data": tmp_path / "own.npz", "epochs": 20, "learning_rate": 5}
    (result,) = measure("train", framework="numpy", output=tmp_path, **given)
    kernel = load_file(tmp_path / f"{result.name}.safetensors")["classifier_1.kernel"].ravel()
    assert (result.steps_per_epoch, result.learning_rate) == (2, 5)
    assert (np.sign(kernel) == np.arange(250) % 2 * 2 - 1).all()


def test_the_defaults_suit_a_table_that_is_smaller_than_a_batch(samestep, saved_runs, tmp_path):
    rows = table(tmp_path, 150, lambda row: int(row[0] > -0.5) + int(row[0] > 0.5))
    done = samestep("train", "--framework", "numpy", "--model", "lr", "--data", rows, "--threads", 1, "--output", "out")
    assert done.returncode == 0, done.stdout + done.stderr
    result = saved_runs()[0]["benchmarks"][0]["extra_info"]
    assert result["test_accuracy"] > 0.9 and result["batch_size"] < 128 and result["epochs"] == 20_000
    assert f"Always answering the commonest class gives an accuracy of {result['guessing']:.4f}" in done.stdout
    assert len(result["curves"]["loss"]) == 40 and result["curves"]["epochs"][-1] == 20_000


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits"])
def test_lr_with_default_settings_is_as_good_as_scikit_learns(measure, tmp_path, name):
    from sklearn import datasets, linear_model

    getattr(datasets, f"load_{name}")(as_frame=True).frame.to_csv(file := tmp_path / f"{name}.csv", index=False)
    (result,) = measure("train", framework="numpy", model="lr", data=file, output=tmp_path)
    dataset = choose_workloads({"model": "lr", "data": file})[0].dataset
    train, test = (map(np.load, part.files.values()) for part in (dataset.train, dataset.test))
    theirs = linear_model.LogisticRegression(max_iter=1000).fit(*train).score(*test)
    print(f"{name}: {result.test_accuracy:.4f} against {theirs:.4f} on {dataset.test.count} examples")
    assert result.test_accuracy >= theirs - 0.03


def test_a_regression_reports_its_error_in_the_terminal_the_curves_and_the_report(samestep, saved_runs, tmp_path):
    rows = table(tmp_path, 400, lambda row: 150 + 40 * row[0] - 20 * row[1])
    (tmp_path / "line.toml").write_text('input = "table"\nloss = "squared_error"\nlayers = [{ kind = "classifier" }]')
    done = samestep(
        "train", "--framework", "numpy", "--model", "line.toml", "--data", rows, "--threads", 1, "--output", "out"
    )
    assert done.returncode == 0, done.stdout + done.stderr
    result = saved_runs()[0]["benchmarks"][0]["extra_info"]
    assert result["test_error"] < 0.1 and 35 < result["guessing"] < 55 and result["test_accuracy"] is None
    assert "gives an error of" in done.stdout
    last = list(csv.DictReader((tmp_path / "out/curves.csv").read_text().splitlines()))[-1]
    assert (float(last["test_error"]), last["test_accuracy"]) == (result["test_error"], "")
    assert samestep("report").returncode == 0 and "Test error" in (tmp_path / "report/report.md").read_text()


def test_the_seed_changes_a_training_and_repeats_it(measure, small_model, tmp_path):
    given = {"framework": "numpy", "model": small_model("mlp"), "epochs": 2, "output": tmp_path}
    first, other, again = (measure("train", seed=seed, **given)[0].curves.loss for seed in (7, 8, 7))
    assert first == again != other


def test_compiling_counts_as_set_up_and_not_in_the_step_time(measure, slowable, python_of, small_model, tmp_path):
    folder = slowable("time.sleep(0 if hasattr(inner, 'compiled') else 2); inner.compiled = True")
    given = {"model": small_model(), "python": f"mine={python_of('numpy')}", "epochs": 1, "output": tmp_path}
    (result,) = measure("train", framework=folder, **given)
    assert result.training_seconds < 1.5 < result.curves.seconds[0]
    assert result.training_seconds == pytest.approx(result.step_seconds * result.steps_per_epoch)


def test_the_rate_of_predictions_agrees_with_their_latency(measure, slowable, python_of, small_model, tmp_path):
    given = {"model": small_model(), "python": f"mine={python_of('numpy')}", "epochs": 1, "output": tmp_path}
    (result,) = measure("train", framework=slowable(each_prediction="time.sleep(0.005)"), batch_size=1, **given)
    assert result.predictions_per_second * result.latency_seconds == pytest.approx(1, rel=0.5)


def test_every_framework_loads_final_weights_to_the_same_predictions(trained, model):
    result, weights = trained
    plan = make_plan({"model": with_weights(model, weights), "style": "tuned", "threads": 1})
    test = plan.cases[0].workload.test
    outputs = {case.framework.name: predictions(case, plan, test) for case in plan.cases}
    assert list(outputs) == TRAINERS
    for name, logits in outputs.items():
        np.testing.assert_allclose(logits, outputs["numpy"], atol=1e-4, err_msg=name)
        assert accuracy(logits, np.load(test.files["labels"])) == result.test_accuracy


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


@pytest.mark.parametrize("framework", trainers("numpy", "torch"))
def test_the_pretrained_resnet_gives_timms_logits(framework, tmp_path):
    (tmp_path / "few.toml").write_text(
        'source = "synthetic-images"\nexamples = 1\nshape = [224, 224, 3]\nclasses = 1000'
    )
    given = {"model": "resnet50-transfer", "data": tmp_path / "few.toml", "batch_size": 1, "threads": 1}
    plan = make_plan(given | {"framework": framework, "style": "tuned"})
    np.save(tmp_path / "waves.npy", waves())
    test = replace(plan.cases[0].workload.test, files={"inputs": str(tmp_path / "waves.npy")})
    np.testing.assert_allclose(predictions(plan.cases[0], plan, test)[0, ::100], TIMM_LOGITS, atol=1e-4)
