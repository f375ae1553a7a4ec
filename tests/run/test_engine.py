"""`run(plan)`: whatever was measured is saved, a crash is never a success, and --resume keeps only what still holds."""

import os
import shutil
import signal
import socket
import subprocess
import sys

import pytest

from samestep import cache
from samestep.launch.cores import usable_cores
from samestep.measure import roofline
from samestep.measure.measuring import Measurement
from samestep.results import saving
from samestep.results.runs import load_run
from samestep.results.writing import new_folder
from samestep.run import remeasuring
from samestep.run.engine import run
from samestep.run.plan import make_plan
from samestep.run.scheduler import Observer


class Log(Observer):
    """Notes the cases that are measured, and presses Ctrl-C at the one after `most`."""

    def __init__(self, most=100):
        self.names, self.most = [], most

    def begin(self, case):
        if len(self.names) == self.most:
            signal.raise_signal(signal.SIGINT)
        self.names.append(case.workload.model.name)


@pytest.fixture
def plan(small_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(remeasuring, "SECONDS", 0)  # so that a busy machine adds no processes
    both = {"framework": "numpy", "model": [small_model("linear"), small_model("recurrent")], "threads": 1}
    return lambda mode="sample", **given: make_plan(both | given, mode)


def fail(*_):
    raise MemoryError("planted")


def test_an_exception_in_the_driver_costs_only_its_own_case(plan, monkeypatch):
    take = Measurement.take
    monkeypatch.setattr(
        Measurement, "take", lambda own, *rest: (fail if "linear" in own.case.name else take)(own, *rest)
    )
    finished = run(plan(benchmark_compare_fail="median:10%"))
    timed, failed = load_run(finished.file).results
    assert finished.status == 1 and timed.samples and "MemoryError: planted" in failed.reason


def test_a_crash_outside_any_case_saves_what_was_measured(plan, monkeypatch):
    monkeypatch.setattr(remeasuring, "compare_within_tables", fail)
    finished = run(plan())
    saved = load_run(finished.file)
    assert finished.status == 1 and len(saved.results) == 2 and not saved.header.complete


def test_a_killed_roofline_probe_costs_only_the_roofline(plan, small_model, monkeypatch):
    monkeypatch.setattr(roofline, "boot_command", lambda *_: ["sh", "-c", "kill -9 $$"])
    monkeypatch.setattr("samestep.run.scheduler.roofline", roofline.roofline.__wrapped__)
    finished = run(plan(model=small_model()))
    assert finished.status == 0 and finished.results[0].roofline is None


def test_a_signal_while_saving_waits_for_it(plan, small_model, monkeypatch):
    write = saving.write_whole
    monkeypatch.setattr(saving, "write_whole", lambda *rest: (signal.raise_signal(signal.SIGINT), write(*rest)))
    finished = run(plan(model=small_model()))
    assert finished.status == 130 and load_run(finished.file).results[0].samples


def test_a_copy_is_written_though_the_storage_fails(plan, small_model, tmp_path):
    planned = plan(model=small_model(), json="copy.json")
    (tmp_path / ".benchmarks").touch()
    finished = run(planned)
    assert finished.status == 1 and "couldn't be saved" in finished.errors[0] and load_run(tmp_path / "copy.json")


def test_a_run_in_another_folder_leaves_the_journal(plan, tmp_path, monkeypatch):
    assert run(plan(), Log(most=1)).status == 130
    (tmp_path / "other").mkdir()
    monkeypatch.chdir(tmp_path / "other")
    assert run(plan()).status == 0
    monkeypatch.chdir(tmp_path)
    assert run(plan(resume=True), log := Log()).status == 0 and log.names == ["recurrent"]


def test_resuming_keeps_nothing_after_a_pin_has_changed(plan, slowable):
    own = {"framework": slowable(), "python": f"mine={sys.executable}"}
    run(plan(**own), Log(most=1))
    (slowable() / "constraints.txt").write_text("numpy==2.0.0\n")
    run(plan(**own, resume=True), log := Log(most=1))
    assert log.names == ["linear"]


def test_a_resumed_training_goes_on_in_the_folder_of_the_kept_weights(plan):
    first = run(plan("train", epochs=1), Log(most=1))
    second = run(plan("train", epochs=1, resume=True), log := Log())
    assert log.names == ["recurrent"] and second.output == first.output
    assert len(list(second.output.glob("*.safetensors"))) == 2


def test_trainings_of_the_same_second_get_a_folder_each(tmp_path):
    assert len({new_folder(tmp_path) for _ in range(5)}) == 5


def test_another_hosts_run_holds_no_cores_here(plan, small_model, monkeypatch):
    class Impatient(Observer):
        def announce(self, text):
            assert "waiting" not in text

    with cache.lock(cache.root() / "cores" / socket.gethostname() / str(usable_cores()[0])):
        assert run(plan("verify", model=small_model()), Impatient()).status == 1
        monkeypatch.setattr(socket, "gethostname", lambda: "another")
        assert run(plan("verify", model=small_model()), Impatient()).status == 0


def test_two_folders_with_one_title_get_a_name_each(plan, slowable, tmp_path):
    folders = ["numpy", slowable(), shutil.copytree(slowable(), tmp_path / "yours")]
    names = {case.blank_result().framework_name for case in plan(framework=folders).cases}
    assert names == {"NumPy", "NumPy (mine)", "NumPy (yours)"}


def test_two_interpreters_of_one_framework_take_turns(samestep, small_model, python_of):
    pythons = f"--python=numpy={python_of('numpy')}", f"--python=numpy={sys.executable}"
    done = samestep("run", "--framework=numpy", *pythons, "--model", small_model(), "--threads=1")
    text = " ".join(done.stdout.split())
    assert done.returncode == 0 and "as long as NumPy #1" in text and "; in turns" in text


def test_a_case_beside_busy_programs_is_measured_again_and_not_ranked(samestep, slowable, small_model, saved_runs):
    spin = f"import os; os.sched_setaffinity(0, [{usable_cores()[0]}])\nwhile os.getppid() == {os.getpid()}: pass"
    folder = slowable("sum(range(20_000 * steps))")  # so that rounds outlast the system's time slices
    with subprocess.Popen([sys.executable, "-c", spin]) as neighbour:
        try:
            done = samestep("run", "--framework", folder, "--model", small_model(), "--threads=1")
        finally:
            neighbour.kill()
    assert done.returncode == 0 and "Too noisy to rank" in done.stdout and "fastest" not in done.stdout
    assert len(saved_runs()[0]["benchmarks"][0]["extra_info"]["samples"]) > 1
