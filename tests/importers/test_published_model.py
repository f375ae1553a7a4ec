"""A published model gives the outputs of `transformers` in every framework, from its code and from its ONNX file."""

import subprocess

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

from samestep import catalog
from samestep.environments.installing import Environment
from samestep.environments.manifest import load_framework
from samestep.graph.rewriting import for_predicting
from samestep.launch.launchers import Places
from samestep.measure.case import Case
from samestep.run.workloads import choose_workloads
from samestep.worker.files import Examples

pytestmark = pytest.mark.exhaustive

CODE = """
import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer

NAME = "sentence-transformers/all-MiniLM-L6-v2"
SENTENCES = ["A cat.", "Every framework computes the same steps, or it gets no timing.", "How fast is it?", "Yes"]


def make():
    batch = AutoTokenizer.from_pretrained(NAME)(SENTENCES, padding="max_length", max_length=16, return_tensors="pt")
    return AutoModel.from_pretrained(NAME), dict(batch), torch.randn(4, 16, 384)


if __name__ == "__main__":
    model, batch, _ = make()
    for name, tensor in batch.items():
        np.save(name, tensor.int().numpy())
    np.save("expected", model.eval()(**batch).last_hidden_state.detach().numpy())
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("minilm")


@pytest.fixture(scope="module")
def workloads(folder):
    (folder / "net.py").write_text(CODE)
    (folder / "code.toml").write_text('source = "net.py:make"\npackages = ["transformers"]')
    file = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    (folder / "file.toml").write_text(f'source = "{file}"\nsizes = {{ sequence_length = 16 }}')
    code, file = choose_workloads({"model": [folder / "code.toml", folder / "file.toml"], "batch_size": 4})
    python = Environment(code.network.original.framework, "cpu").install(print)
    subprocess.run([python, "net.py"], cwd=folder, check=True)
    return {"code": code, "file": file}


@pytest.mark.parametrize(
    ("framework", "style"),
    [(name, style) for name in catalog.frameworks() for style in load_framework(name).manifest.styles],
)
def test_its_outputs_are_those_of_transformers(workloads, folder, framework, style):
    framework, errors = load_framework(framework), {}
    case = Case(framework, workloads["code"], style)
    assert not np.load(folder / "attention_mask.npy").all()
    with Places(deadline=900).launcher(framework, print).start(case.setup(case.recipes()[0])) as worker:
        for name, workload in workloads.items():
            graph = for_predicting(workload.problem.graph_for(4))
            worker.build_predictor(graph, workload.problem.own_weights())
            examples = Examples({each: str(folder / f"{each}.npy") for each in graph.inputs}, 4)
            errors[name] = np.abs(worker.predict(examples).outputs[0] - np.load(folder / "expected.npy")).max()
    print(framework.name, style, errors)
    assert all(each < 1e-4 for each in errors.values()), errors
