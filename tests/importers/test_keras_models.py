import json
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from samestep.errors import Failed
from samestep.graph.rewriting import rewrite
from samestep.launch.launchers import Places
from samestep.run.workloads import choose_workloads
from samestep.verify.proof import prove
from samestep.worker.contract import Setup

FOLDER = Path(__file__).with_name("keras3")
WHOLE = {
    "norms": {"batch_norm", "fixed_batch_norm", "layer_norm", "rms_norm", "group_norm"},
    "activations": {"gelu", "silu"},
    "recurrent": {"lstm", "gru"},
    "masked recurrent": {"lstm", "gru"},
    "attention": {"attention"},
    "attention with dropout": {"attention"},
}


@pytest.fixture
def in_keras(python_of, tmp_path):
    def run(*arguments):
        done = subprocess.run([python_of("tensorflow"), "-B", *arguments], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-3000:]
        return done.stdout

    return run


def test_layers_give_the_gradients_of_keras_or_are_refused_by_name(in_keras, tmp_path):
    found, refused = json.loads(in_keras(FOLDER / "layers.py", tmp_path))
    assert {name: each["error"] for name, each in found.items() if not each["error"] < 1e-5} == {}
    assert all(operators <= set(found[name]["operators"]) for name, operators in WHOLE.items())
    assert all(found[name]["dropout"] for name in ("dropout", "recurrent", "unrolled", "attention with dropout"))

    assert "one (Lambda), two (Lambda); write a function" in refused["code"] and not (tmp_path / "ran").exists()
    assert "leaves sizes open in input_layer" in refused["open"] and "is damaged" in refused["damaged"]
    assert "control flow depends on the data, at small.py" in refused["branching"]
    for part in (
        "in first (Odd), at small.py",
        "`return tf.math.lgamma(x)`",
        "in noise",
        "in kept (GRU)",
        "constraint",
    ):
        assert part in refused["odd"]


def test_fit_proves_the_import_and_refuses_a_wrong_one():
    (workload,) = choose_workloads({"model": f"{FOLDER}/small.py:pictures"}, places=Places(deadline=900))
    problem, graph = workload.problem, workload.problem.graph
    assert (graph.inputs, workload.network.loss) == (("pixels", "labels"), "cross_entropy")
    assert {name.partition("/")[0] for name in graph.parameters} == {"twice", "norm", "head"}
    assert set(graph.updates) == {"norm/moving_mean", "norm/moving_variance"} and "softmax" not in graph.operators

    def fault(call):
        return call.again(epsilon=1e-5) if call.operator == "batch_norm" else None

    launcher = Places(deadline=900).launcher(workload.network.original.framework, print)
    with launcher.start(Setup(style="original")) as worker:
        prove(worker, problem)
        with pytest.raises(Failed, match="in step 1"):
            prove(worker, replace(problem, graph_for=lambda size: rewrite(problem.graph_for(size), fault)))


@pytest.mark.exhaustive
@pytest.mark.parametrize("case", ["tagger original", "tagger compiled", "autoencoder original", "signals original"])
def test_masked_losses_and_a_models_own_loss_verify(measure, case):
    function, style = case.split()
    (result,) = measure("verify", model=f"{FOLDER}/small.py:{function}", style=style, deadline=900)
    assert result.status == "ok", result.reason


@pytest.mark.exhaustive
def test_a_file_trains_to_weights_that_load_into_the_users_model(in_keras, measure, tmp_path):
    in_keras(
        "-c",
        """
import keras
from keras import layers
stack = layers.Embedding(9, 8, mask_zero=True), layers.GlobalAveragePooling1D(), layers.Dense(1, "sigmoid")
model = keras.Sequential([keras.Input((4,)), *stack])
model.compile("adam", keras.losses.BinaryCrossentropy())
model.save("net.keras")
""",
    )
    tokens = np.random.default_rng(0).integers(1, 9, (320, 4)) * [1, 1, 1, 0]
    np.savez(tmp_path / "sums.npz", input_layer=tokens, targets=(tokens.sum(1, keepdims=True) > 13).astype(int))
    given = {"data": tmp_path / "sums.npz", "epochs": 3, "learning_rate": 0.1, "output": tmp_path, "deadline": 900}
    (result,) = measure("train", model=str(tmp_path / "net.keras"), style="original", **given)
    assert result.status == "ok", result.reason
    assert result.test_accuracy > 0.85

    np.savez(tmp_path / "weights.npz", **load_file(tmp_path / f"{result.name}.safetensors"))
    script = """
import keras, numpy
model, saved, data = keras.saving.load_model("net.keras"), numpy.load("weights.npz"), numpy.load("sums.npz")
for weight in model.weights:
    weight.assign(saved[weight.path])
print(numpy.mean((model(data["input_layer"]) > 0.5).numpy() == data["targets"]))
"""
    assert float(in_keras("-c", script)) > 0.85
