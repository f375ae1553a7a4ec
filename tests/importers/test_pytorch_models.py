import os
import re
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from samestep import catalog
from samestep.errors import BadInput, Failed
from samestep.graph import operators as op
from samestep.graph.building import parameter
from samestep.graph.rewriting import rewrite
from samestep.importers import imported
from samestep.launch.cores import usable_cores
from samestep.launch.launchers import Places
from samestep.launch.worker import Worker
from samestep.run.workloads import choose_workloads
from samestep.verify.proof import prove
from samestep.worker.contract import Setup


def changed(operator, **settings):
    return lambda call: call.again(**settings) if call.operator == operator else None


def untied(call):
    if call.operator == "gather" and call.inputs[0].name == "words.weight":
        return call.again(parameter("head.weight", call.inputs[0].shape))
    return None


def frozen_bias(call):
    if call.operator == "linear" and call.inputs[2].name == "widen.bias":
        return call.again(*call.inputs[:2], op.stop_gradient(call.inputs[2]))
    return None


FAULTS = {
    "epsilon": changed("layer_norm", epsilon=1e-6),
    "exact gelu": changed("gelu", approximate=False),
    "dropped mask": lambda call: call.again(*call.inputs[:3], None) if call.operator == "attention" else None,
    "untied": untied,
    "frozen bias": frozen_bias,
}


def with_fault(workload, rule):
    problem = workload.problem
    own = problem.own_weights()
    own |= {alias: own[name] for alias, name in workload.network.aliases.items()}
    return replace(problem, graph_for=lambda size: rewrite(problem.graph_for(size), rule), own_weights=lambda: own)


def original_worker(workload):
    return Places(deadline=900).launcher(workload.network.original.framework, print).start(Setup(style="original"))


def test_the_original_proves_the_import_and_refuses_each_planted_fault(tiny):
    (workload,) = choose_workloads({"model": tiny("tagger")})
    graph = workload.problem.graph
    assert graph.inputs == ("tokens", "mask", "labels") and graph.buffers == ("places",)
    assert not {"head.weight", "spare.weight"} & set(graph.parameters)
    passed = []
    with original_worker(workload) as worker:
        assert prove(worker, workload.problem).unchecked == []
        for name in FAULTS:
            try:
                prove(worker, with_fault(workload, FAULTS[name]))
                passed.append(name)
            except Failed as error:
                assert re.search("is off by|has a gradient in your model", str(error)), name
    assert passed == []


@pytest.mark.exhaustive
def test_a_fault_in_one_deep_layer_of_mobilenet_is_refused():
    given = {"model": f"{catalog.ROOT}/examples/zoo.py:mobilenet_v2", "with": "transformers", "batch_size": 4}
    (workload,) = choose_workloads(given, places=Places(deadline=900))

    def fault(call):
        deep = call.operator == "batch_norm" and "layer.11.conv_3x3" in call.inputs[1].name
        return call.again(epsilon=1e-5) if deep else None

    with original_worker(workload) as worker:
        prove(worker, workload.problem)
        with pytest.raises(Failed, match="is off by"):
            prove(worker, with_fault(workload, fault))


def test_a_wrong_import_gets_no_timing_in_any_framework(tiny, measure, monkeypatch):
    recovered = imported.recovered
    monkeypatch.setattr(imported, "recovered", lambda graph: rewrite(recovered(graph), FAULTS["epsilon"]))
    (result,) = measure(model=tiny("tagger"), framework="numpy", style="tuned")
    assert (result.status, result.samples) == ("failed", [])
    assert result.reason.startswith("the import is not proved to be your model, since the original failed: in step 1")


def test_the_original_is_the_first_row_whichever_framework_is_named(tiny, samestep, saved_runs):
    run = samestep("run", "--model", tiny("autoencoder"), "--framework", "numpy", "--threads", 1, "--batch-size", 4)
    assert run.returncode == 0, run.stdout + run.stderr
    rows = re.findall(r"^(PyTorch|NumPy) +(\w+) ", run.stdout, re.MULTILINE)
    assert rows == [("PyTorch", "original"), ("NumPy", "tuned")]
    assert re.search(r"^On 1 core, ", run.stdout, re.MULTILINE)
    assert {each["extra_info"]["batch_size"] for each in saved_runs()[0]["benchmarks"]} == {4}


@pytest.mark.exhaustive
@pytest.mark.parametrize("more", [{"style": "compiled"}, {"style": "original", "nodes": 2}], ids=str)
def test_the_users_object_verifies_compiled_and_on_nodes(tiny, measure, more):
    (result,) = measure("verify", model=tiny("tagger"), framework="torch", deadline=900, **more)
    assert result.status == "ok", result.reason


def test_a_training_on_arrays_by_name_ends_in_weights_that_the_users_object_loads(tiny, measure, python_of, tmp_path):
    random = np.random.default_rng(0)
    mask = np.arange(6) < random.integers(3, 7, (200, 1))
    tokens = random.integers(1, 30, (200, 6)) * mask
    np.savez(tmp_path / "copying.npz", tokens=tokens, mask=mask, targets=np.where(mask, tokens, -100))
    given = {"data": tmp_path / "copying.npz", "epochs": 6, "learning_rate": 0.03, "output": tmp_path}
    (result,) = measure("train", model=tiny("tagger"), framework="numpy", **given)
    assert result.status == "ok", result.reason
    assert result.guessing < 0.1 and result.test_accuracy > 0.8

    from safetensors.numpy import load_file

    np.savez(tmp_path / "weights.npz", **load_file(tmp_path / f"{result.name}.safetensors"))
    script = f"""
import numpy, torch, tiny
model, inputs, targets = tiny.tagger()
weights = numpy.load({str(tmp_path / "weights.npz")!r})
model.load_state_dict({{name: torch.tensor(each) for name, each in weights.items()}})
print((model.eval()(**inputs).argmax(2) == targets)[targets >= 0].float().mean().item())
"""
    command, folder = [python_of("torch"), "-B", "-c", script], Path(tiny("")).parent
    assert float(subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout) > 0.8


@pytest.mark.skipif(len(usable_cores()) < 2, reason="shards need two cores")
def test_a_loss_that_shards_get_wrong_is_timed_with_the_stock_code(tiny, measure):
    (result,) = measure(model=tiny("summed"), framework="tensorflow", style="tuned", threads=2)
    assert result.samples and result.recipe == "stock" and "recipe shards was left out" in result.notes[0]


@pytest.mark.exhaustive
def test_a_model_with_its_own_loss_is_scored_by_that(tiny, measure, tmp_path):
    given = {"style": "original", "epochs": 2, "learning_rate": 0.01, "output": tmp_path}
    (result,) = measure("train", model=tiny("autoencoder"), **given)
    assert result.status == "ok", result.reason
    assert result.curves.score == "loss" and 0.2 < result.test_loss < 0.9  # three of five axes can be kept


def test_an_import_is_cached_until_what_the_code_reads_changes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net.py").write_text(
        "import pathlib, torch\nfrom parts import WIDTH\n"
        "def make():\n"
        "    classes = int(pathlib.Path('classes.txt').read_text())\n"
        "    return torch.nn.Linear(WIDTH, classes), torch.randn(4, WIDTH), torch.randint(classes, (4,))\n"
    )
    (tmp_path / "my.toml").write_text('source = "net.py:make"\ntraining = { optimizer = "sgd" }')
    imports, import_model = [], Worker.import_model
    monkeypatch.setattr(Worker, "import_model", lambda *given: imports.append(given) or import_model(*given))

    def shape_after(name, text, model="net.py:make"):
        file = tmp_path / name
        earlier = file.exists() and file.stat()
        file.write_text(text)
        if earlier:  # neither its size nor its date gives the edit away
            os.utime(file, ns=(earlier.st_atime_ns, earlier.st_mtime_ns))
        return choose_workloads({"model": model})[0].problem.graph.shape("weight"), len(imports)

    (tmp_path / "classes.txt").write_text("3")
    assert shape_after("parts.py", "WIDTH = 5") == ((3, 5), 1)
    assert shape_after("unrelated.py", "", "my.toml") == ((3, 5), 1)
    assert shape_after("parts.py", "WIDTH = 7") == ((3, 7), 2)
    assert shape_after("classes.txt", "4") == ((4, 7), 3)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (
            "rare_operators",
            r"lgamma in 0 \(Calling\), at tiny.py:\d+ `x = torch.lgamma\(x\)`\n +linalg_matrix_exp in 0 \(Calling\)",
        ),
        ("branching", r"control flow depends on the data, at tiny.py:\d+ .*x.sum\(\) > 0.*torch.where"),
        ("missing_package", "absent_package is missing, at tiny.py.*--with absent_package"),
        ("raising", r"IndexError: list index out of range, at tiny.py:\d+ `return \[\]\[3\]`"),
        ("model_alone", r"returns a Linear, but should return \(model, inputs, targets\)"),
        ("wrong_inputs", "its model fails on its inputs: RuntimeError: mat1 and mat2"),
    ],
)
def test_a_model_that_cannot_be_imported_gets_the_cause_and_the_next_step(tiny, function, message):
    with pytest.raises(BadInput, match=f"(?s)^tiny.py:{function}: .*{message}"):
        choose_workloads({"model": tiny(function)})
