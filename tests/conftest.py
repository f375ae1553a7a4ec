import json
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from samestep import catalog
from samestep.environments.installing import Environment, environments_folder
from samestep.environments.manifest import load_framework
from samestep.report.terminal.progress import Progress
from samestep.run.plan import make_plan
from samestep.run.scheduler import Scheduler
from samestep.verify.conformance.checks import MODELS

ADAPTERS = Path(__file__).with_name("adapters")


def pytest_configure(config):
    """The tests share the installed environments with the user's cache, but none of its history."""
    environments, own = environments_folder(), Path(tempfile.mkdtemp(prefix="samestep-tests-"))
    environments.mkdir(parents=True, exist_ok=True)
    (own / "environments").symlink_to(environments.resolve())
    patch = pytest.MonkeyPatch()
    patch.setenv("SAMESTEP_CACHE", str(own))
    config.add_cleanup(patch.undo)
    # A suite that is started in the background, or by nohup, would pass on to samestep that these are ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    config.add_cleanup(lambda: shutil.rmtree(own, ignore_errors=True))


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


@pytest.fixture
def slowable(tmp_path):
    """A copy of the NumPy adapter, and a function that rewrites it to do more at each call, or each prediction."""
    folder = shutil.copytree(catalog.frameworks()["numpy"], tmp_path / "mine")
    honest = (folder / "adapter.py").read_text()

    def edit(each_call="pass", each_prediction="pass"):
        (folder / "adapter.py").write_text(honest + SLOWED.format(each_call, each_prediction))
        return folder

    return edit


SLOWED = """
import subprocess, sys, time
_trainer, _predictor = trainer, predictor

def trainer(job, *arguments):
    inner = _trainer(job, *arguments)
    train = inner.train

    def slowed(start, steps):
        {}
        return train(start, steps)

    inner.train = slowed
    return inner

def predictor(*arguments):
    predict = _predictor(*arguments)

    def slowed(batch):
        {}
        return predict(batch)

    return slowed
"""
