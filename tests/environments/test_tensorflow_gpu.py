"""TensorFlow's pinned GPU wheel, as far as it goes without a card."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from samestep import catalog
from samestep.environments import pins
from samestep.environments.installing import Environment, run_uv
from samestep.environments.manifest import load_framework

PREPARE = """
import json, sys, types
from pathlib import Path
from unittest import mock

root = Path(sys.argv[1])
sys.path.insert(0, str(root))
from samestep.worker.boot import load_package

adapter = load_package("adapter", root / "frameworks/tensorflow/adapter.py")
job = types.SimpleNamespace(device="gpu", precision="fp32", style="stock", recipe="", threads=1)
with mock.patch.object(adapter.tf, "config"):  # which would find no card
    print(json.dumps(adapter.prepare(job)))
"""


@pytest.mark.exhaustive
@pytest.mark.skipif(sys.platform != "linux", reason="the wheel is Linux's")
def test_the_adapter_starts_and_names_the_cuda_libraries_that_are_installed():
    environment = Environment(load_framework("tensorflow"), "gpu")
    libraries = {"cuda": "nvidia-cuda-runtime-cu12", "cudnn": "nvidia-cudnn-cu12"}
    versions = dict(line.split("==") for line in environment.transitive.splitlines() if "==" in line)
    with tempfile.TemporaryDirectory() as name:  # gigabytes, which pytest's own folders would keep
        (folder := Path(name) / "tensorflow").mkdir()
        (folder / "direct.txt").write_text(environment.direct.replace("[and-cuda]", ""))
        install = "pip", "install", "--python", "venv", "-c", environment.constraints_file
        assert run_uv(folder, "venv", "--python", environment.python_request, "venv") is None
        assert run_uv(folder, *install, "-r", "direct.txt") is None
        assert run_uv(folder, *install, "--no-deps", *libraries.values()) is None
        command = folder / "venv/bin/python", "-I", "-B", "-c", PREPARE, catalog.ROOT
        done = subprocess.run(command, env={"HOME": name, "PATH": os.defpath}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    assert {found["version"]} == pins.own_versions(environment.direct)
    assert all(versions[package].startswith(f"{found[name]}.") for name, package in libraries.items()), found
