import csv
import json
import shlex
import subprocess
import sys

import pytest
from made_up_runs import result, save, suite

from samestep import catalog
from samestep.results.runs import load_run


def rows(file):
    return list(csv.DictReader(file.read_text().splitlines()))


def test_a_real_run_is_reported_and_its_command_reproduces_it(samestep, tmp_path, saved_runs):
    selection = "--framework", "numpy", "--model", "lr", "--threads", "1", "--epochs", "2", "--batch-size", "256"
    assert samestep("run", *selection).returncode == 0
    assert samestep("report").returncode == 0
    (row,) = rows(tmp_path / "report/results.csv")
    assert samestep(*shlex.split(row["command"])[1:]).returncode == 0
    first, second = (run["benchmarks"][0] for run in saved_runs())
    assert first["fullname"] == second["fullname"]
    assert float(row["step_seconds"]) == pytest.approx(first["stats"]["median"])

    assert samestep("report", "-o", "both", "1", "2").returncode == 0
    assert (tmp_path / "both/pictures/history.svg").is_file()

    command = [sys.executable, "-m", "pytest_benchmark", "compare", "0001", "0002"]
    theirs = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert theirs.stdout.count("numpy-tuned") == 2


def test_the_default_is_the_newest_run(samestep, tmp_path):
    for number, name in ((9, "torch"), (10, "jax")):
        save(tmp_path / f".benchmarks/any/{number:04}_x.json", [result(name)], day=number)
    assert samestep("report", "-o", "site").returncode == 0
    assert [row["framework"] for row in rows(tmp_path / "site/results.csv")] == ["jax"]


def test_a_thousand_cases_are_all_reported(samestep, tmp_path):
    results = suite([f"model-{number}" for number in range(16)])
    assert samestep("report", save(tmp_path / "run.json", results)).returncode == 0
    assert (tmp_path / "report/index.html").read_text().count('class="case"') == len(results) > 1000


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[: len(text) // 2], "is cut short or is not JSON"),
        (lambda text: json.dumps({"benchmarks": []}), "is not a run saved by"),
        (lambda text: text.replace('"format_version": 1', '"format_version": 99'), "has format 99"),
        (lambda text: text.replace("2026-03-01T", "some day "), "is not a date"),
        (lambda text: text.replace("0.00099", "0"), "is damaged: Expected `float` > 0.0"),
    ],
)
def test_a_bad_run_file_gets_one_line_and_no_report(samestep, tmp_path, spoil, message):
    file = save(tmp_path / "run.json", [result()])
    file.write_text(spoil(file.read_text()))
    done = samestep("report", "run.json")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "run.json" in done.stderr
    assert message in done.stderr
    assert not (tmp_path / "report").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "holds no run to report"),
        (("7",), "there is no run '7'"),
        (("run.json", "-o", "run.json"), "in the way"),
        (("--machine", "mine"), "--machine takes RUN=NAME"),
        (("--machine", "run.json=a", "--machine", "run.json=b"), "two names"),
        (("--machine", "run.json=a", "--price", "a=$3"), "--price takes a number"),
        (("run.json", "--price", "a=3"), "add --machine RUN=a"),
    ],
)
def test_bad_arguments_get_one_line(samestep, tmp_path, arguments, message):
    save(tmp_path / "run.json", [result()])
    done = samestep("report", *arguments)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert message in done.stderr


@pytest.mark.parametrize(
    ("file", "cases"), [("tests/report/run-of-0.2.0.json", 66), ("tests/report/run-of-0.1.0.json", 2)]
)
def test_a_released_run_still_opens_whole(samestep, tmp_path, file, cases):
    """They were saved in format 1, which every later release must read."""
    sample = catalog.ROOT / file
    run = load_run(sample)
    saved = [each["extra_info"] for each in json.loads(sample.read_text())["benchmarks"]]
    assert len(run.results) == cases
    assert [result.samples for result in run.results] == [each["samples"] for each in saved]
    assert all(each.keys() <= set(run.results[0].__struct_encode_fields__) for each in saved)
    assert samestep("report", sample).returncode == 0
    assert "JAX" in (tmp_path / "report/index.html").read_text()
