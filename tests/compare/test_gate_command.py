"""The gate through the real command."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from samestep.results.runs import STORAGE, load_run, saved_files
from samestep.results.saving import write_run

GATE = "--benchmark-compare-fail=median:10%"
# Each makes a step of some microseconds hundreds of times as slow, which no noise can hide.
SLEEP = "time.sleep(0.005 * steps)"
CHILD = "subprocess.run([sys.executable, '-S', '-c', f'sum(range(200_000 * {steps}))'])"


def caught(status, text):
    """A gate fails a slowdown. It may leave it undecided only where other programs took the cores, and never pass."""
    return (status == 1 and "1 slower" in text) or (status == 3 and "other programs took its" in " ".join(text.split()))


@pytest.fixture
def gated(samestep, slowable, small_model, tmp_path):
    """Runs one case of the adapter as it now is. Returns the exit status, the output on one line, and the result."""
    slowable()

    def run(*options, **settings):
        case = "--framework", "mine", "--model", small_model(), "--threads", "1", "--repeat", "1"
        done = samestep("run", *case, *options, **settings)
        saved = load_run(saved_files(tmp_path / STORAGE)[-1])
        return done.returncode, " ".join(done.stdout.split()), saved.results[0]

    return run


def test_a_slowdown_fails_in_turns_until_a_plain_run_accepts_it(gated, slowable, tmp_path):
    status, text, _ = gated(GATE)
    assert status == 0 and "no baseline" in text and "no case to compare" in text
    slowable(SLEEP)
    status, text, result = gated(GATE)
    assert caught(status, text) and "with run 0001" in text and result.turns
    assert gated()[0] == 0
    status, text, result = gated(GATE)
    assert status == 0 and "with run 0003" in text and "the machine's" in text and not result.turns

    theirs = [sys.executable, "-m", "pytest_benchmark", "compare", "0001", "0002"]
    table = subprocess.run(theirs, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert "mine-tuned-cpu-1t" in table and "0002" in table


def test_time_in_a_child_process_is_the_workers(gated, slowable):
    gated()
    slowable(CHILD)
    status, text, _ = gated(GATE)
    assert caught(status, text), text


def test_turns_compare_the_code_and_not_the_saved_times(gated, slowable, saved_runs, tmp_path):
    gated()
    (baseline,), (file,) = saved_runs(), saved_files(tmp_path / STORAGE)
    facts = baseline["benchmarks"][0]["extra_info"]
    facts["samples"] = [[seconds / 1000 for seconds in rounds] for rounds in facts["samples"]]
    write_run(file, baseline)  # as if the machine had been far faster then
    slowable("'a harmless edit'")
    status, text, result = gated("--benchmark-compare-fail=median:2000%")
    assert status in (0, 3) and " pairs " in text and result.turns  # 3 where other programs took the core

    shutil.rmtree(tmp_path / STORAGE / ".adapters")  # now the file is like one from elsewhere
    slowable("'another'")
    status, text, result = gated("--benchmark-compare-fail=median:2000%")
    assert status in (1, 3) and "adapter is not kept" in text and not result.turns and len(result.samples) == 3


def test_another_system_is_compared_by_its_saved_times(gated):
    gated()
    _, text, result = gated("--benchmark-compare", env=os.environ | {"LD_LIBRARY_PATH": "/nowhere"})
    assert "its system or samestep itself has changed" in text and " apart " in text and not result.turns


def test_an_interpreter_is_revived_unless_it_was_changed_in_place(gated, python_of, tmp_path):
    packages = next(python_of("numpy").parents[1].glob("lib/*/site-packages"))
    for name in ("old", "new"):
        subprocess.run([python_of("numpy"), "-m", "venv", "--without-pip", tmp_path / name], check=True)
        own = next((tmp_path / name).glob("lib/*/site-packages"))
        (own / "numpy.pth").write_text(str(packages))
        (own / "extra.py").write_text(f"version = {name!r}")
    gated("--python=mine=old/bin/python")
    assert gated("--python=mine=new/bin/python", "--benchmark-compare=1")[2].turns
    next(tmp_path.glob("old/lib/*/site-packages/extra.py")).write_text("version = 'odd'")
    _, text, result = gated("--python=mine=old/bin/python", "--benchmark-compare=1")
    assert "changed in place" in text and not result.turns


def test_a_trials_poor_choice_of_recipe_is_no_slowdown(samestep, troubled, small_model, tmp_path):
    environment = os.environ | {"SAMESTEP_CACHE": str(tmp_path / "cache")}
    case = "--framework", troubled("none"), f"--python=troubled={sys.executable}", "--model", small_model()
    samestep("run", *case, "--threads=1", env=environment)
    for choice in tmp_path.glob("cache/recipes/*"):
        choice.write_text("slow")
    done = samestep("run", *case, "--threads=1", "--benchmark-compare-fail=median:500%", env=environment)
    assert done.returncode in (0, 3) and load_run(saved_files(tmp_path / STORAGE)[-1]).results[0].recipe == "well"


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
        ([GATE, "--benchmark-disable"], "has no effect here"),
        (["--benchmark-compare=7"], "no run '7'"),
        (["--benchmark-compare=1"], "timed none"),
    ],
)
def test_a_gate_that_cant_work_is_refused_before_any_timing(samestep, store, timed, small_model, options, words):
    store(timed(1))
    done = samestep("run", "--framework", "numpy", "--model", small_model(), *options)
    assert done.returncode == 2 and words in done.stderr and done.stderr.strip().count("\n") == 0


def test_a_frozen_bodys_pass_counts(samestep, slowable, tmp_path):
    (tmp_path / "data.toml").write_text('source = "synthetic-table"\nexamples = 64\nfeatures = 8\nclasses = 3')
    model = 'input = "table"\nlayers = [{ kind = "dense", units = 8 }, { kind = "classifier" }]\n'
    model += '[training]\ndata = "data.toml"\nbatch_size = 8\nepochs = 1\n'
    (tmp_path / "net.toml").write_text(model)
    case = "--framework", slowable(), "--model=net.toml", "--threads=1"
    samestep("train", *case, "--output=trained")
    next(tmp_path.glob("trained/*.safetensors")).rename(tmp_path / "body.safetensors")
    (tmp_path / "net.toml").write_text(f'{model}[pretrained]\nweights = "body.safetensors"\nfrozen = true')
    assert samestep("run", *case).returncode == 0
    slowable(each_prediction="time.sleep(0.05)")
    done = samestep("run", *case, GATE)
    assert caught(done.returncode, done.stdout)


OWN_MODEL = """
import json, torch, helper

class Net(torch.nn.Linear):
    def forward(self, x):
        helper.rest()
        return super().forward(x)

def make():
    return Net(json.load(open("width.json")), 3), (torch.randn(16, 8),), torch.arange(16) % 3
"""


@pytest.mark.exhaustive
def test_an_edit_to_the_users_own_code_takes_turns_with_the_old_code(samestep, tmp_path):
    (tmp_path / "net.py").write_text(OWN_MODEL)
    (tmp_path / "width.json").write_text("8")
    (tmp_path / "helper.py").write_text("def rest(): pass")
    case = "run", "--model=net.py:make", "--framework=torch", "--style=original", "--threads=1", "--repeat=1"
    assert samestep(*case).returncode == 0
    (tmp_path / "helper.py").write_text("import time\ndef rest(): time.sleep(0.05)")
    done = samestep(*case, GATE)
    assert caught(done.returncode, done.stdout) and "Not timed in turns" not in done.stdout, done.stdout
    (result,) = load_run(saved_files(tmp_path / STORAGE)[-1]).results
    assert min(each.other for pair in result.turns for each in pair.rounds) < 0.05  # the old side had no rest
