"""Whatever happens to a worker or the driver costs only what it must."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from samestep import cache
from samestep.launch.worker import Worker
from samestep.run.engine import run
from samestep.run.plan import make_plan


@pytest.fixture
def beside_numpy(measure, troubled, small_model):
    def both(trouble, **given):
        frameworks, python = [troubled(trouble), "numpy"], f"troubled={sys.executable}"
        own, other = measure(**{"framework": frameworks, "python": python, "model": small_model()} | given)
        assert other.status == "ok" and other.samples
        return own

    return both


def wait_until(condition):
    for _ in range(600):
        if condition():
            return
        time.sleep(0.1)
    pytest.fail("still not so after a minute")


def gone(pids_file):
    try:
        return all(
            psutil.Process(int(pid)).status() == "zombie"
            for pid in pids_file.read_text().split()
            if psutil.pid_exists(int(pid))
        )
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize(
    ("trouble", "cause"),
    [
        ("raises", "RuntimeError: no such kernel in …/kernels.so"),
        ("segfault", "killed by SIGSEGV"),
        ("killed", "killed by the system"),
        ("library", "sudo apt-get install libgomp1"),
        ("diverges", "the loss diverged; lower the learning rate"),
        ("elsewhere", "the CPU was asked for, but the weights are on the GPU"),
        ("memory", "out of memory at a batch of 16; --batch-size 4 fits"),
    ],
)
def test_trouble_costs_only_its_own_case(beside_numpy, trouble, cause):
    result = beside_numpy(trouble, recipe="well")
    assert (result.status, result.samples) == ("failed", [])
    assert cause in result.reason


def test_a_hanging_worker_is_stopped_with_its_children(beside_numpy, tmp_path):
    result = beside_numpy("hangs", recipe="well", deadline="3")
    assert result.status == "failed" and "no answer to `train` within 3 s" in result.reason
    wait_until(lambda: gone(tmp_path / "troubled/pids"))


def test_a_framework_that_wont_install_costs_only_its_own_cases(beside_numpy, troubled):
    (troubled("none") / "requirements.txt").write_text("numpy==2.0.0\nnumpy==2.0.1\n")
    result = beside_numpy("none", python=None)
    assert result.status == "failed" and "troubled didn't install" in result.reason and "numpy==2.0.1" in result.reason


def test_a_loss_that_diverges_in_the_reference_names_the_likely_cause(measure, tmp_path):
    layers = '{ kind = "dense", units = 8 }, ' * 12
    (tmp_path / "data.toml").write_text('source = "synthetic-table"\nexamples = 64\nfeatures = 8\nclasses = 3')
    (tmp_path / "wild.toml").write_text(
        f'input = "table"\nlayers = [{layers}{{ kind = "classifier" }}]\n'
        '[training]\ndata = "data.toml"\nlearning_rate = 9e5\nbatch_size = 8'
    )
    (result,) = measure(framework="numpy", model=tmp_path / "wild.toml")
    assert result.status == "failed" and "lower the learning rate" in result.reason


def test_only_listed_variables_reach_a_worker(beside_numpy, tmp_path, monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "--stray")
    assert beside_numpy("none", recipe="well").status == "ok"
    names = (tmp_path / "troubled/environment").read_text().split()
    assert "OMP_NUM_THREADS" in names and "XLA_FLAGS" not in names


def test_a_trial_chooses_the_faster_recipe_once(beside_numpy, capsys, monkeypatch):
    monkeypatch.setattr("samestep.results.records.DISTURBED", 1)  # a disturbed trial would be held again
    assert beside_numpy("none").recipe == "well"
    capsys.readouterr()
    assert beside_numpy("none").recipe == "well"
    assert "trying recipe" not in capsys.readouterr().err


def test_tuned_runs_the_stock_code_where_that_is_faster(troubled, small_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("samestep.results.records.DISTURBED", 1)
    manifest = (folder := troubled("mistuned")) / "framework.toml"
    manifest.write_text(manifest.read_text().replace('styles = ["tuned"]', ""))
    given = {"framework": folder, "python": f"troubled={sys.executable}", "model": small_model(), "threads": 1}

    def recipes(**more):
        return {each.style: each.recipe for each in run(make_plan(given | more)).results}

    assert recipes() == {"stock": "", "tuned": "stock"}
    assert recipes(style="tuned") == {"tuned": "stock"}
    assert recipes(recipe="well") == {"stock": "", "tuned": "well"}


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_stopped_driver_leaves_no_process_and_its_run_resumes(
    how, troubled, small_model, samestep, saved_runs, tmp_path
):
    folder = troubled("none")
    (folder / "adapter.py").write_text(
        (folder / "adapter.py")
        .read_text()
        .replace('TROUBLE == "hangs"', 'TROUBLE == "hangs" and len(job.graph.parameters) > 2')
    )
    troubled_file = folder / "trouble"
    troubled_file.write_text("hangs")
    models = f"{small_model('linear')},{small_model('recurrent')}"
    arguments = ["run", "--framework", folder, "--python", f"troubled={sys.executable}", "--recipe", "well"]
    arguments += ["--model", models, "--threads", "1"]
    with subprocess.Popen(
        [sys.executable, "-m", "samestep", *arguments], cwd=tmp_path, stdout=subprocess.PIPE
    ) as driver:
        wait_until((folder / "pids").exists)
        driver.send_signal(how)
        shown = driver.communicate(timeout=60)[0].decode()
    wait_until(lambda: gone(folder / "pids"))
    if how != signal.SIGKILL:
        assert driver.returncode == 130 and "--resume" in shown
        (partial,) = saved_runs()
        assert not partial["samestep"]["complete"] and len(partial["benchmarks"]) == 1

    troubled_file.write_text("none")
    resumed = samestep(*arguments, "--resume")
    assert resumed.returncode == 0 and "1/1 recurrent" in resumed.stderr and "linear" not in resumed.stderr
    assert saved_runs()[-1]["samestep"]["complete"] and len(saved_runs()[-1]["benchmarks"]) == 2


def test_two_runs_at_once_install_once_and_both_are_saved(samestep, small_model, saved_runs, tmp_path):
    environment = os.environ | {"SAMESTEP_CACHE": str(tmp_path / "cache")}
    arguments = "run", "--framework", "numpy", "--model", small_model(), "--threads", "1"
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda _: samestep(*arguments, env=environment), range(2)))
    assert [run.returncode for run in runs] == [0, 0], runs
    assert len(saved_runs()) == 2
    assert len([each for each in (tmp_path / "cache/environments").iterdir() if each.is_dir()]) == 1


def test_a_build_that_was_killed_starts_again(tmp_path):
    killed = "import os, sys, pathlib; from samestep import cache\n"
    killed += (
        "cache.built(pathlib.Path(sys.argv[1]), lambda folder: ((folder / 'half').touch(), os.kill(os.getpid(), 9)))"
    )
    subprocess.run([sys.executable, "-c", killed, tmp_path / "entry"], check=False)
    assert (tmp_path / "entry/half").exists()
    folder = cache.built(tmp_path / "entry", lambda folder: (folder / "whole").touch())
    assert [file.name for file in folder.glob("[!.]*")] == ["whole"]


def test_a_damaged_reference_is_computed_again(samestep, small_model, tmp_path):
    environment = os.environ | {"SAMESTEP_CACHE": str(tmp_path / "cache")}
    arguments = "verify", "--framework", "numpy", "--python", f"numpy={sys.executable}", "--model", small_model()
    assert samestep(*arguments, env=environment).returncode == 0
    (file,) = tmp_path.glob("cache/references/*/weights")
    file.write_bytes(file.read_bytes()[:100])
    again = samestep(*arguments, env=environment)
    assert again.returncode == 0, again.stderr


def test_a_full_disk_fails_the_case_with_that_cause(measure, small_model, monkeypatch):
    monkeypatch.setattr(Worker, "state", _save_to_full_disk)
    (result,) = measure(framework="numpy", model=small_model("recurrent"))
    assert result.status == "failed" and "No space left on device" in result.reason


def _save_to_full_disk(worker):
    (worker.scratch / "full").symlink_to("/dev/full")
    worker.channel.call("save", 60, path=str(worker.scratch / "full"))
