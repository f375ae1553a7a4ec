"""Nothing of a user's data but its name and its sizes leaves the terminal."""

import json
import os
from pathlib import Path

import pytest

from samestep import cache
from samestep.results.privacy import scrub
from samestep.results.runs import load_run

USUAL_CACHE = str(cache.root())  # which has the environments
SECRETS = ("Jane Roe", "hiv_status")
TABLE = "age,hiv_status,label\n" + "31.5,known,Rabies (Jane Roe)\n40,unknown,Flu\n52,known,Flu\n" * 10
MODEL = 'input = "table"\nlayers = [{ kind = "classifier" }]\n[training]\nbatch_size = 4\n'


def leaks(*files):
    assert files
    return [(file.name, secret) for file in files for secret in SECRETS if secret.encode() in file.read_bytes()]


def test_a_run_shows_labels_and_columns_but_does_not_save_them(samestep, write, tmp_path, python_of, monkeypatch):
    with monkeypatch.context() as outer:
        outer.setenv("SAMESTEP_CACHE", USUAL_CACHE)
        python = python_of("numpy")
    given = ["--model", write(MODEL, "m.toml"), "--data", write(TABLE), "--python", f"numpy={python}"]
    done = samestep("run", *given, "--framework", "numpy", "--style", "tuned", "--threads", 1)
    assert done.returncode == 0, done.stderr
    assert all(secret in " ".join((done.stdout + done.stderr).split()) for secret in SECRETS)
    assert not leaks(*tmp_path.glob(".benchmarks/*/*.json"))


def test_the_report_of_an_old_run_leaves_them_out(samestep, write, tmp_path):
    run = json.loads((Path(__file__).parents[1] / "report/run-of-0.1.0.json").read_text())
    notes = [
        "label 'label', 2 classes: 'Flu', 'Rabies (Jane Roe)'",
        "one-hot, as 2 features: 'hiv_status'",
        "split stratified by class, seed 0: 24 training and 6 test examples",
        "A remark about the timing.",
    ]
    for benchmark in run["benchmarks"]:
        benchmark["extra_info"]["notes"] = notes
    file = write(json.dumps(run), "old.json")
    assert load_run(file).results[0].notes == notes
    assert samestep("report", file).returncode == 0
    assert not leaks(*tmp_path.glob("report/**/*.*"))
    assert notes[-1] in (tmp_path / "report/index.html").read_text()


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("/home/alice/Acme Merger/secret plans/x.so: invalid ELF header", "…/x.so: invalid ELF header"),
        ("can't open '/srv/Roe, Jane/Bob's files/a.npy' or /b c/d", "can't open '…/a.npy' or …/d"),
        ("…/Acme Merger/secret plans/x.so", "…/x.so"),  # as 0.2.0 saved it
        ("at file:///srv/Acme Merger/x.whl", "at …/x.whl"),
        ("/opt/a b/x.so.1 gave an I/O error at 3 / 4 of 1/2", "…/x.so.1 gave an I/O error at 3 / 4 of 1/2"),
    ],
)
def test_paths_with_spaces_are_scrubbed(text, left):
    assert scrub(text) == scrub(left) == left


def test_cached_examples_are_private(load, write):
    before = os.umask(0o022)
    try:
        arrays = Path(load(write(TABLE)).dataset.train.files["inputs"])
    finally:
        os.umask(before)
    assert (arrays.parent.stat().st_mode & 0o777, arrays.stat().st_mode & 0o777) == (0o700, 0o600)
