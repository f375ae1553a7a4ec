import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from samestep.environments.installing import Environment
from samestep.environments.manifest import load_framework
from samestep.report.terminal.progress import Progress
from samestep.run.plan import make_plan
from samestep.run.scheduler import Scheduler
from samestep.verify.conformance.checks import MODELS

ADAPTERS = Path(__file__).with_name("adapters")


@pytest.fixture
def small_model():
    """The file of a conformance model, by name: they run in a fraction of a second."""
    return lambda name="linear": str(MODELS / f"{name}.toml")


@pytest.fixture
def measure():
    """The results of a plan, from options by name."""

    def run(mode="sample", **given):
        scheduler = Scheduler(make_plan({"threads": 1} | given, mode), Progress())
        scheduler.run()
        return scheduler.ordered_results()

    return run


@pytest.fixture
def python_of():
    return lambda name: Environment(load_framework(name), "cpu").install(print)


@pytest.fixture
def samestep(tmp_path):
    """Runs the command in an empty folder."""

    def run(*arguments, **settings):
        command = [sys.executable, "-m", "samestep", *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=900, **settings)

    return run


@pytest.fixture
def saved_runs(tmp_path):
    return lambda: [json.loads(file.read_text()) for file in sorted(tmp_path.glob(".benchmarks/*/*.json"))]


@pytest.fixture
def troubled(tmp_path):
    """A framework folder whose NumPy adapter gets into the named trouble. It runs in this interpreter."""

    def make(trouble):
        folder = shutil.copytree(ADAPTERS / "troubled", tmp_path / "troubled", dirs_exist_ok=True)
        (folder / "trouble").write_text(trouble)
        return folder

    return make
