"""The gate through the real command."""

import subprocess
import sys
from pathlib import Path

import pytest

from samestep.results.runs import STORAGE, saved_files, write_run

GATE = "--benchmark-compare-fail=median:10%"


def test_a_slowdown_fails_until_a_plain_run_accepts_it(samestep, small_model, saved_runs, tmp_path):
    case = "run", "--framework", "numpy", "--model", small_model(), "--threads", "1"
    first = samestep(*case, GATE)
    assert first.returncode == 0 and "no baseline" in first.stdout and "no case to compare" in first.stdout
    (baseline,), (file,) = saved_runs(), saved_files(tmp_path / STORAGE)
    facts = baseline["benchmarks"][0]["extra_info"]
    facts["samples"] = [[seconds / 1000 for seconds in rounds] for rounds in facts["samples"]]
    write_run(file, baseline)  # as if it had once been far faster, which no noise can hide
    for _ in range(2):
        slow = samestep(*case, GATE)
        assert slow.returncode == 1 and "with run 0001" in slow.stdout and "1 slower" in slow.stdout
    assert "run 0002 failed its gate" in slow.stdout
    assert len(saved_runs()[-1]["benchmarks"][0]["extra_info"]["samples"]) > 1
    assert samestep(*case).returncode == 0
    accepted = samestep(*case, "--benchmark-compare-fail=median:5000%")
    assert accepted.returncode == 0 and "with run 0004" in accepted.stdout

    theirs = [sys.executable, "-m", "pytest_benchmark", "compare", "0001", "0002"]
    table = subprocess.run(theirs, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert "numpy-tuned-cpu-1t" in table and "0002" in table


def test_an_edited_model_and_a_lost_style_fail(samestep, store, timed, small_model):
    old = {"framework": "numpy", "title": "NumPy", "model": Path(small_model()).stem}
    store(timed(1, **old), timed(1, style="stock", **old), timed(1))
    done = samestep("run", "--framework", "numpy", "--model", small_model(), "--threads", "1", GATE)
    assert done.returncode == 1
    assert all(words in done.stdout for words in ("1 changed", "1 vanished", "no longer has a stock", "1 not selected"))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--benchmark-compare-fail=stddev:5%"], "can't limit stddev"),
        ([GATE, "--benchmark-compare-fail=min:5%"], "all limits after one"),
        ([GATE, "--benchmark-disable"], "needs timings"),
        (["--benchmark-compare=7"], "no run '7'"),
        (["--benchmark-compare=1"], "timed none"),
    ],
)
def test_a_gate_that_cant_work_is_refused_before_any_timing(samestep, store, timed, small_model, options, words):
    store(timed(1))
    done = samestep("run", "--framework", "numpy", "--model", small_model(), *options)
    assert done.returncode == 2 and words in done.stderr and done.stderr.strip().count("\n") == 0
