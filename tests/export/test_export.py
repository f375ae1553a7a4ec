"""`samestep export`, and what its folders do without samestep."""

import json
import subprocess
import sys

import numpy as np
import pytest
from trainers import trainers

from samestep.export.pruning import pruned
from samestep.export.specializing import specialized

NAME = 'a "b" \\ c\n"""+__import__("os")'
OWN = f"""
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.norm, self.head = nn.Embedding(9, 4), nn.BatchNorm1d(4), nn.Linear(4, 9)
        self.head.weight = self.table.weight
        self.add_module({NAME!r}, nn.Linear(4, 4))

    def forward(self, tokens):
        return self.head(self.norm(getattr(self, {NAME!r})(self.table(tokens).mean(1))))

def make():
    return Net(), (torch.randint(0, 9, (8, 3)),), torch.randint(0, 9, (8,))
"""


def run(python, folder, *arguments, status=0):
    done = subprocess.run([python, *map(str, arguments)], cwd=folder, capture_output=True, text=True, env={})
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr * bool(status)


def exported(samestep, *arguments):
    done = samestep("export", *arguments, "--threads", 1, "-o", "fast")
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize(
    "framework",
    trainers("numpy", "mxnet", "torch"),
)
def test_the_folder_trains_without_samestep(samestep, small_model, python_of, tmp_path, framework):
    exported(samestep, "--model", small_model("residual"), "--framework", framework)
    folder = tmp_path / "fast"
    assert not [
        file for file in folder.rglob("*.py") if "import samestep" in file.read_text().replace("from", "import")
    ]
    run(sys.executable, folder, "-m", "ruff", "check")
    assert "def lstm" not in "".join(file.read_text() for file in folder.glob("recipe/*.py"))
    last = json.loads(run(python_of(framework), tmp_path, "fast/train.py", "--steps", 5).splitlines()[-1])
    assert last["ms_per_step"] > 0 and 0 < last["loss"] < 10 and not (tmp_path / ".benchmarks").exists()


def test_a_users_model_learns_their_data_and_loads_back(samestep, python_of, tmp_path):
    (tmp_path / "net.py").write_text(OWN)
    exported(samestep, "--model", "net.py:make", "--framework", "numpy")
    tokens, numpy = np.random.default_rng(0).integers(9, size=(203, 1)), python_of("numpy")
    np.savez(tmp_path / "data.npz", tokens=tokens.repeat(3, 1), labels=tokens[:, 0] % 3)
    train = "fast/train.py", "--data", "data.npz", "--test", "data.npz", "--epochs", 60, "--save", "trained.npz"
    assert json.loads(run(numpy, tmp_path, *train).splitlines()[-1])["test_accuracy"] == 1
    assert "doesn't exist yet" in run(numpy, tmp_path, *train, status=2)
    (loading,) = (line for line in (tmp_path / "fast/README.md").read_text().splitlines() if "load_state_dict" in line)
    check = f"import numpy, torch, net; model = net.Net().eval(); {loading}; x = torch.arange(9)[:, None].repeat(1, 3)"
    assert (
        run(python_of("torch"), tmp_path, "-c", f"{check}; print(*model(x).argmax(1).tolist())")
        == "0 1 2 0 1 2 0 1 2\n"
    )
    for arrays, complaint in [
        ({"tokens": tokens.repeat(3, 1)}, "has no array 'labels'"),
        ({"tokens": tokens.repeat(2, 1), "labels": tokens}, "has the shape (2,), not (3,)"),
        ({"tokens": tokens.repeat(3, 1), "labels": tokens + 1}, "from 0 to 8"),
    ]:
        np.savez(tmp_path / "data.npz", **arrays)
        assert complaint in run(numpy, tmp_path, *train[:3], status=1)


@pytest.mark.parametrize("framework", ["onnxruntime", "openvino"])
def test_a_runtime_gets_the_model_file_and_a_few_lines(samestep, small_model, python_of, tmp_path, framework):
    exported(samestep, "--model", small_model("attention"), "--framework", framework, "--batch-size", 2)
    names = {file.name for file in (tmp_path / "fast").iterdir()}
    assert names == {"README.md", "model.onnx", "requirements.txt", "ruff.toml", "serve.py"}
    shape = (tmp_path / "fast/README.md").read_text().partition("int32, shape ")[2].partition(")")[0] + ")"
    script = f"import serve, numpy; print(len(serve.load()({{'inputs': numpy.ones({shape}, 'int32')}})[0]))"
    assert run(python_of(framework), tmp_path / "fast", "-c", script) == "2\n"


def test_nothing_is_overwritten(samestep, small_model, tmp_path):
    (tmp_path / "fast").mkdir()
    (tmp_path / "fast/train.py").write_text("mine")
    done = samestep("export", "--model", small_model(), "--framework", "numpy", "-o", "fast")
    assert (done.returncode, (tmp_path / "fast/train.py").read_text()) == (2, "mine") and "not empty" in done.stderr


def test_a_folder_that_computes_otherwise_is_not_written(samestep, slowable, small_model, python_of, tmp_path):
    folder = slowable("start = 0 if __name__ == 'recipe.adapter' else start")
    select = "--model", small_model(), "--framework", folder, "--python", f"mine={python_of('numpy')}", "--threads", 1
    done = samestep("export", *select, "-o", "fast")
    assert done.returncode == 1 and "is off by" in done.stdout and not (tmp_path / "fast").exists()


def test_explaining_puts_first_the_setting_that_matters(samestep, slowable, small_model, python_of):
    folder = slowable("time.sleep(0 if __import__('os').environ.get('HURRY') else 0.002 * steps)")
    manifest = (folder / "framework.toml").read_text()
    (folder / "framework.toml").write_text(manifest.replace("page faults\n", 'page faults\nHURRY = "1"\n'))
    select = "--model", small_model(), "--framework", folder, "--python", f"mine={python_of('numpy')}"
    text = exported(samestep, *select, "--explain").partition("What each change is worth")[2]
    assert text.index("HURRY=1") < text.index("The allocator")


def test_only_the_branches_of_the_setup_stay():
    source = """
def f(job):
    if job.device == "gpu" and other():
        return 1
    elif job.style in ("tuned", "fast"):  # this one
        x = (a if job.origin else b or c) * 2
        return program(job.graph, table, whole) if x and job.device != "gpu" else None
    return 3
"""
    kept = specialized(source, {"device": "cpu", "style": "tuned", "origin": None}).code
    assert kept.split("\n")[2:] == [
        "    x = (b or c) * 2",
        '    return program(job.graph) if x and job.device != "gpu" else None',
        "",
    ]


def test_only_what_can_be_reached_stays():
    sources = {
        "adapter": "import numpy as np\nfrom . import parts\nfrom .no import U\ndef main(): parts.T().a(np.b)\n",
        "parts": "class T:\n    def a(self, x): return helper\n    def b(self): return other\nhelper = 1\nother = 2\n",
    }
    files = pruned(lambda name: specialized(sources[name], {}), [("adapter", "main")], [])
    assert files.keys() == {"adapter", "parts", "description"}
    assert files["parts"] == "class T:\n    def a(self, x): return helper\nhelper = 1\n"
