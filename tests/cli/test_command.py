"""The command and `pytest benchmarks/`, as users run them."""

import getpass
import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from samestep import catalog
from samestep.cli.main import main

PROMISED = {
    *("framework", "version", "model", "data", "style", "device", "threads", "nodes", "precision", "batch_size"),
    *("parameters", "update_error", "tolerance", "cores_busy", "peak_rss_bytes"),
}


@pytest.fixture
def one_case(small_model):
    return ["--framework", "numpy", "--model", small_model(), "--threads", "1"]


@pytest.fixture
def benchmarks(tmp_path):
    def run(*arguments):
        command = [sys.executable, "-m", "pytest", catalog.ROOT / "benchmarks", "-p", "no:cacheprovider", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return run


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run --framework pytorch", "unknown framework 'pytorch' (did you mean torch?); choose from jax, mxnet, numpy"),
        (
            "run --model letnet",
            "unknown model 'letnet' (did you mean lenet?); choose from convnext, gpt, lenet",
        ),
        ("run --data nope", "unknown dataset 'nope'; choose from fashion-mnist, mnist"),
        ("run --style fast", "unknown style 'fast'; choose from original, compiled, stock, tuned"),
        ("verify --device tpu", "choose from cpu, gpu"),
        ("train --precision fp16", "choose from fp32, tf32, bf16"),
        ("run --threads 0", "--threads takes whole numbers from 1 to 10,000, not '0'"),
        ("run --batch-size 1.5", "--batch-size takes whole numbers from 1"),
        ("run --model lenet --batch-size 70000", "60,000 training examples, fewer than a batch of 70,000"),
        ("train --target 87", "--target takes a number above 0 and up to 1"),
        ("run --python torch", "--python takes NAME=PATH"),
        ("run --python torch=/no/python", "'/no/python' is not a program"),
        ("run --model lr --data synthetic-digits", "lr takes table data, but synthetic-digits is image data"),
        ("run --model resnet50-transfer", "has no data of its own; give it some with --data"),
        ("run --thread 2", "unknown option '--thread' (did you mean --threads?)"),
        ("run --threads", "expected one argument"),
        ("run --repeat 999999999", "--repeat takes whole numbers from 1 to 100"),
        ("run --repeat 2,3", "--repeat takes one number"),
        ("run --benchmark-histogram", "--benchmark-histogram has no effect here"),
        ("train --benchmark-min-rounds=9", "--benchmark-min-rounds has no effect here"),
        ("run --benchmark-save a/b", "--benchmark-save takes a name"),
        ("run --benchmark-storage elasticsearch+http://db/runs", "must be a folder"),
        ("race", "invalid choice: 'race'"),
    ],
)
def test_bad_input_gets_one_line(arguments, message, capsys):
    assert main(arguments.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_pytest_gives_the_same_line(benchmarks):
    done = benchmarks("--style", "fast")
    assert done.returncode == 4
    assert done.stderr.strip() == "ERROR: unknown style 'fast'; choose from original, compiled, stock, tuned"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--benchmark-max-time=1.0", "has no effect here"),
        ("--benchmark-group-by=param:colour", "choose from group"),
        ("--benchmark-compare-fail=median:10% --benchmark-compare-fail=min:5%", "all limits after one"),
        ("--benchmark-compare --benchmark-disable", "needs timings"),
    ],
)
def test_pytest_refuses_what_it_cant_honour_before_any_timing(benchmarks, one_case, options, words):
    done = benchmarks(*one_case, *options.split())
    assert done.returncode == 4 and words in done.stderr and "1/1" not in done.stderr


def test_a_histogram_is_drawn_or_refused_before_any_timing(benchmarks, one_case, tmp_path):
    done = benchmarks(*one_case, "--benchmark-histogram=chart")
    assert list(tmp_path.glob("chart*.svg")) or (done.returncode == 4 and "needs pygal" in done.stderr)


def test_pytest_benchmarks_own_table_is_there_for_those_who_ask(benchmarks, one_case, saved_runs, tmp_path):
    done = benchmarks(
        *one_case, "--benchmark-group-by=param:precision", "--benchmark-save=x", "--benchmark-json=c.json"
    )
    assert done.returncode == 0 and "precision=fp32" in done.stdout
    assert saved_runs() == [json.loads((tmp_path / "c.json").read_text())] and list(tmp_path.glob(".b*/*/0001_x.json"))


def test_the_command_needs_no_pytest_and_takes_the_saving_options(one_case, tmp_path):
    code = "import sys; from samestep.cli.main import main; sys.exit(main(sys.argv[1:]) or 'pytest' in sys.modules)"
    saving = "--benchmark-storage", "file://runs", "--benchmark-save=x", "--benchmark-autosave"
    subprocess.run([sys.executable, "-c", code, "run", *one_case, *saving], cwd=tmp_path, check=True)
    assert list(tmp_path.glob("runs/*/0001_x.json"))


def test_a_terminal_without_unicode_gets_plain_letters(samestep):
    done = samestep("list", "--model", "lenet", env=os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0"})
    assert done.returncode == 0 and "24x24x20" in done.stdout


def test_escape_codes_in_a_name_reach_no_terminal_and_no_file(samestep, small_model, tmp_path):
    models = shutil.copytree(Path(small_model()).parents[1], tmp_path / "own") / "models"
    model = shutil.copy(small_model(), models / "a\x1b[31m\x9bb.toml")
    case = "--model", model, "--framework=numpy", "--threads=1"
    done = [samestep("train", *case, "--epochs=1"), samestep("report"), samestep("list", "--model", model)]
    assert [each.returncode for each in done] == [0, 0, 0]
    files = [*tmp_path.glob("report/*.*"), *tmp_path.glob("trainings/*/curves.csv")]
    for text in [each.stdout + each.stderr for each in done] + [file.read_text() for file in files]:
        assert "\x1b" not in text and "\x9b" not in text


def test_an_unwritable_result_file_is_found_before_the_work(samestep, one_case, tmp_path):
    (tmp_path / "file").touch()
    done = samestep("run", *one_case, "--json", "file/run.json")
    assert done.returncode == 2 and "can't write" in done.stderr and "1/1" not in done.stderr


def test_the_first_comparison_becomes_the_baseline_of_the_second(benchmarks, one_case, saved_runs):
    first = benchmarks(*one_case, "--benchmark-compare")
    assert first.returncode == 0 and "no baseline" in first.stdout
    second = benchmarks(*one_case, "--benchmark-compare")
    assert second.returncode == 0 and "run 0001" in second.stdout
    assert len(saved_runs()) == 2


def test_pytest_runs_only_the_cases_that_k_selects(benchmarks, small_model, saved_runs):
    done = benchmarks("--model", small_model(), "-k", "numpy and 1t")
    assert done.returncode == 0 and "1 passed" in done.stdout
    assert [each["extra_info"]["framework"] for each in saved_runs()[0]["benchmarks"]] == ["numpy"]


def test_a_saved_run_holds_seconds_per_step_and_names_nobody(samestep, one_case, saved_runs, tmp_path):
    done = samestep("run", *one_case, "--repeat", "2", "--json", "run.json", env=os.environ | {"LC_ALL": "C.utf8"})
    assert done.returncode == 0, done.stderr
    text = (tmp_path / "run.json").read_text()
    (benchmark,) = json.loads(text)["benchmarks"]
    assert saved_runs() == [json.loads(text)] and json.loads(text)["samestep"]["format_version"] == 1
    assert all(benchmark["extra_info"][key] is not None for key in PROMISED)
    first, second = benchmark["extra_info"]["samples"]
    assert benchmark["stats"]["data"] in (first + second, first, second)  # without a disturbed process
    for private in (socket.gethostname(), str(Path.home()), f'"{getpass.getuser()}"', tmp_path.name, "C.utf8"):
        assert private not in text


def test_what_cant_run_says_why_and_exits_2(samestep, small_model, saved_runs):
    done = samestep(
        "run", "--framework", "numpy", "--model", small_model(), "--threads", "4096", "--style", "stock,tuned"
    )
    assert done.returncode == 2
    assert "unsupported: NumPy has no stock style" in done.stdout
    assert "unavailable: it needs 4096 physical cores" in done.stdout
    assert len(saved_runs()[0]["samestep"]["untimed"]) == 2


def test_a_hidden_gpu_is_unavailable_with_the_cause(samestep, small_model):
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    done = samestep("run", "--framework", "torch", "--model", small_model(), "--device", "gpu", env=hidden)
    assert done.returncode == 2 and "unavailable:" in done.stdout and "NVIDIA driver" in done.stdout


def test_a_failed_case_exits_1_and_shows_no_timing(samestep, troubled, small_model, saved_runs):
    python = f"troubled={sys.executable}"
    done = samestep(
        "run", "--framework", troubled("raises"), "--python", python, "--model", small_model(), "--threads", 1
    )
    assert done.returncode == 1 and "failed: RuntimeError" in done.stdout and "fastest" not in done.stdout
    assert saved_runs()[0]["benchmarks"] == []


def test_verify_checks_a_users_adapter_for_conformance_unless_models_are_named(
    samestep, troubled, small_model, tmp_path
):
    own = "verify", "--framework", troubled("none"), "--python", f"troubled={sys.executable}", "--threads", 1
    done = samestep(*own, "--data", Path(small_model()).parents[1] / "data/table.toml")
    assert done.returncode == 0 and "Conformance: 28 of 28 checks passed" in done.stdout
    done = samestep(*own, "--model", small_model(), "--json", "v.json")
    assert done.returncode == 0 and "Conformance" not in done.stdout
    case = json.loads((tmp_path / "v.json").read_text())[0]
    assert case["status"] == "ok" and case["update_error"] <= case["tolerance"] and "samples" not in case


def test_full_measures_every_epoch_of_each_batch_size(samestep, one_case, saved_runs):
    done = samestep("run", *one_case, "--full", "--epochs", "4", "--batch-size", "10,70")
    assert done.returncode == 0 and "4 epochs of 70 steps, measured" in done.stdout
    facts = [each["extra_info"] for each in saved_runs()[0]["benchmarks"]]
    assert [(each["steps_per_round"], len(each["samples"][0]), each["projected"]) for each in facts] == [
        (70, 4, False),
        (10, 4, False),
    ]


def test_list_shows_the_catalog_and_a_models_shapes(capsys):
    assert main(["list"]) == main(["list", "--model", "lenet"]) == 0
    shown = capsys.readouterr().out
    assert all(word in shown for word in ("PaddlePaddle", "resnet50-transfer", "fashion-mnist", "24×24×20", "29,330"))


def test_doctor_trains_on_each_device_or_explains(samestep):
    done = samestep("doctor", "--framework", "numpy")
    assert done.returncode == 0
    assert "works" in done.stdout and "NumPy doesn't run on a GPU" in done.stdout and "physical" in done.stdout


def test_help_imports_nothing_heavy():
    code = "import sys; from samestep.cli.main import main; main([]);"
    code += "print({'numpy', 'pytest', 'rich'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.endswith("set()\n")


def test_pytest_exits_3_for_a_gate_that_cant_decide(benchmarks, one_case, saved_runs, tmp_path):
    benchmarks(*one_case)
    (old,) = saved_runs()
    facts = old["benchmarks"][0]["extra_info"]
    facts |= {"fingerprint": None, "conditions": [{"lost": [0.5] * len(rounds)} for rounds in facts["samples"]]}
    (tmp_path / "old.json").write_text(json.dumps(old))  # disturbed, and as 0.2.0 saved it
    done = benchmarks(*one_case, "--benchmark-compare=old.json", "--benchmark-compare-fail=median:10%")
    assert done.returncode == 3 and "could not decide" in done.stdout and saved_runs()[-1]["samestep"]["undecided"]
