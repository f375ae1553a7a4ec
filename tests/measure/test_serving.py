"""`samestep infer`, on the real runtimes and on predictors with planted faults."""

import json
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from samestep import api, catalog
from samestep.errors import BadInput
from samestep.run.plan import make_plan

FAULTS = {
    "the first answer again": ("first = first or honest(batch); return first", "in a timed call"),
    "the last answer now and then": (
        "calls += 1; first = first if calls % 50 == 0 else honest(batch); return first",
        "in a timed call",
    ),
    "bf16": ("return honest({name: rounded(each) for name, each in batch.items()})", "in the first call"),
    "a lazy result": ("return [memoryview(each) for each in honest(batch)]", "not NumPy arrays"),
    "one example of the batch": ("return [each[:1] for each in honest(batch)]", "shapes"),
}
PLANTED = """
import time
from samestep.graph import operators as op
from samestep.graph.rewriting import rewrite
from dataclasses import replace
_predictor = predictor

def rounded(x):
    return (x.view("uint32") + 0x8000 & 0xFFFF0000).view("float32")

def predictor(job, weights):
    honest = _predictor(replace(job, graph=rewrite(job.graph, lambda call: {rule})), weights)
    first, calls, seen = None, 0, {{}}

    def predict(batch):
        nonlocal first, calls
        {body}

    return predict
"""


@pytest.fixture
def planted(tmp_path, python_of):
    """Options for a copy of the NumPy adapter without its rewrites, whose predictor has this body or this rule."""

    def make(body="return honest(batch)", rule="None"):
        folder = shutil.copytree(catalog.frameworks()["numpy"], tmp_path / "planted")
        (folder / "adapter.py").write_text((folder / "adapter.py").read_text() + PLANTED.format(body=body, rule=rule))
        manifest = (folder / "framework.toml").read_text()
        (folder / "framework.toml").write_text(manifest.replace('"folded_norms", ', ""))
        return {"framework": folder, "python": f"planted={python_of('numpy')}", "batch_size": 4}

    return make


def onnx_file(folder, batch="batch", scale=1.0):
    """Tokens as int64, a residual branch of this scale, a last softmax, and an input that changes nothing."""
    random = np.random.default_rng(0)
    arrays = {"table": (20, 6), "branch": (6, 6), "kernel": (6, 3)}
    stored = [numpy_helper.from_array(random.normal(size=shape).astype("f"), name) for name, shape in arrays.items()]
    stored.append(numpy_helper.from_array(np.full(6, scale, "f"), "scale"))
    nodes = [
        helper.make_node("Gather", ["table", "tokens"], ["rows"]),
        helper.make_node("ReduceMean", ["rows"], ["x"], axes=[1], keepdims=0),
        helper.make_node("MatMul", ["x", "branch"], ["y"]),
        helper.make_node("Tanh", ["y"], ["bent"]),
        helper.make_node("Mul", ["bent", "scale"], ["scaled"]),
        helper.make_node("Add", ["x", "scaled"], ["sum"]),
        helper.make_node("MatMul", ["sum", "kernel"], ["logits"]),
        helper.make_node("Softmax", ["logits"], ["chances"]),
    ]
    inputs = [helper.make_tensor_value_info(name, TensorProto.INT64, [batch, 5]) for name in ("tokens", "idle")]
    output = helper.make_tensor_value_info("chances", TensorProto.FLOAT, [batch, 3])
    graph = helper.make_graph(nodes, "net", inputs, [output], stored)
    onnx.save(helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 13)]), folder / "net.onnx")
    return folder / "net.onnx"


def test_a_users_file_is_served_untouched_first_and_a_latency_is_answered(samestep, saved_runs, tmp_path):
    select = "--model", onnx_file(tmp_path), "--framework", "onnxruntime,openvino", "--style", "original,tuned"
    done = samestep("infer", *select, "--threads", 1, "--max-latency", 500, "--repeat", 1)
    assert done.returncode == 0, done.stdout + done.stderr
    benchmarks = saved_runs()[0]["benchmarks"]
    found = {tuple(each["params"][name] for name in ("framework", "style", "batch_size")) for each in benchmarks}
    assert found == {(a, b, c) for a in ("onnxruntime", "openvino") for b in ("original", "tuned") for c in (1, 32)}
    for each in benchmarks:
        info, median = each["extra_info"], each["stats"]["median"]
        assert info["output_error"] < 1e-4 and info["calls"] >= 300 and info["peak_rss_bytes"]
        assert 0 < info["p95_seconds"] <= info["p99_seconds"] and info["first_answer_seconds"] > info["import_seconds"]
        assert info["predictions_per_second"] == pytest.approx(info["batch_size"] / median)
    assert "Serving net on generated, batch 32" in done.stdout
    assert samestep("report").returncode == 0


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_predictor_gets_no_timing(measure, planted, small_model, fault):
    body, when = FAULTS[fault]
    (result,) = measure("infer", model=small_model("mlp"), **planted(body))
    assert (result.status, result.samples) == ("failed", []) and when in result.reason


def test_batch_statistics_are_refused(measure, planted, small_model):
    rule = "op.batch_norm(*call.inputs, momentum=0.9, **call.settings)[0] if 'batch_norm' in call.operator else None"
    (result,) = measure("infer", model=small_model("residual"), **planted(rule=rule))
    assert result.status == "failed" and "off by" in result.reason


def test_a_dropped_layer_is_refused_even_where_the_models_own_weights_hide_it(measure, planted, tmp_path):
    given = planted(rule="call.inputs[0] * 0 if call.operator == 'tanh' else None")
    (result,) = measure("infer", model=onnx_file(tmp_path, scale=1e-6), **given)
    assert result.status == "failed" and "with the verification weights" in result.reason


def test_remembering_answers_gains_nothing(measure, planted, small_model):
    body = (
        "key = batch['inputs'].tobytes(); key in seen or time.sleep(0.002); return seen.setdefault(key, honest(batch))"
    )
    (result,) = measure("infer", model=small_model("mlp"), **planted(body) | {"batch_size": 1})
    assert result.status == "ok" and result.latency_seconds > 0.002


def test_the_tail_holds_the_slow_calls(measure, planted, small_model):
    body = "calls += 1; calls % 40 or time.sleep(0.05); return honest(batch)"
    (result,) = measure("infer", model=small_model(), calls=400, **planted(body))
    assert result.calls >= 400 and result.p95_seconds < 0.05 <= result.p99_seconds


def test_a_fixed_batch_is_respected_or_explained(tmp_path):
    given = {"model": onnx_file(tmp_path, batch=2), "framework": "onnxruntime", "threads": 1}
    assert {case.workload.batch_size for case in make_plan(given, "infer").cases} == {2}
    with pytest.raises(BadInput, match="exported for batches of 2, not 32"):
        make_plan(given | {"batch_size": 32}, "infer")


def test_a_file_that_a_runtime_cant_load_costs_only_that_case(measure, tmp_path):
    model = onnx.load(file := onnx_file(tmp_path))
    model.ir_version = 99
    onnx.save(model, file)
    original, stock = measure("infer", model=file, framework="onnxruntime", style="original,stock", batch_size=1)
    assert original.status == "unsupported" and "IR version" in original.reason and stock.samples


def test_training_leaves_the_runtimes_out():
    names = {case.framework.name for case in make_plan({"model": "lr", "framework": "numpy,openvino"}).cases}
    assert names == {"numpy"} and len({case.framework.name for case in make_plan({"model": "lr"}).cases}) == 6
    with pytest.raises(BadInput, match="OpenVINO only predicts"):
        make_plan({"framework": "openvino"})


def test_pytest_and_the_api_serve_too_and_a_gate_catches_a_slower_predictor(
    slowable, python_of, small_model, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    given = {"framework": slowable(), "python": f"mine={python_of('numpy')}", "model": small_model(), "threads": 1}
    frame = api.run("infer", batch_size=1, **given)
    assert frame.p99_seconds[0] >= frame.latency_seconds[0] == frame.step_seconds[0]
    slowable(each_prediction="time.sleep(0.002)")
    options = [f"--{name}={value}" for name, value in given.items()]
    options += ["--infer", "--batch-size=1", "--benchmark-compare", "--benchmark-compare-fail=median:50%"]
    command = [sys.executable, "-m", "pytest", catalog.ROOT / "benchmarks", *options, "--benchmark-json=now.json"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1 and "ms/call" in done.stdout, done.stdout + done.stderr
    assert json.loads((tmp_path / "now.json").read_text())["benchmarks"][0]["extra_info"]["turns"]


def test_the_runtimes_attempt_no_connection(python_of, small_model, tmp_path):
    python_of("onnxruntime"), python_of("openvino")
    command = [sys.executable, "-m", "samestep", "infer", "--framework=onnxruntime,openvino", "--model", small_model()]
    command += ["--threads=1", "--batch-size=1", "--style=stock"]
    traced = ["strace", "-f", "--seccomp-bpf", "-s", "999", "-o", "trace", "-e", "trace=socket,execve", *command]
    done = subprocess.run(
        ["unshare", "--net", "--map-root-user", *traced], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    trace = (tmp_path / "trace").read_text()
    assert trace.count("boot.py") >= 2 and "AF_INET" not in trace
