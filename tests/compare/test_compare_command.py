"""`samestep compare`."""

import itertools
import json

import pytest

from samestep.cli.main import main
from samestep.results.records import GpuUse


@pytest.fixture
def compare(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: (main(["compare", *map(str, arguments)]), "".join(capsys.readouterr()))


def test_each_later_run_meets_the_first(compare, store, timed):
    files = [store(timed(1, version="1")), store(timed(2, version="2")), store(timed(0.5, version="1"))]
    status, text = compare(1, files[1], "0003")
    assert status == 0 and text.index("1 slower") < text.index("JAX was 1 and is 2") < text.index("1 faster")
    assert compare(1, 2, "--benchmark-compare-fail=median:10%")[0] == 1
    assert compare(1, 3, "--benchmark-compare-fail=median:10%")[0] == 0


def test_a_gate_that_cant_decide_exits_3_and_names_the_case_and_the_remedy(compare, store, timed):
    store(timed(1, threads=2))
    store(timed(4, threads=2, lost=0.3))
    status, text = compare(1, 2, "--benchmark-compare-fail=median:10%")
    assert status == 3 and "lenet in JAX tuned, 2 cores: 4.00×" in text and "on a quiet machine" in text


def test_saved_turns_decide_and_not_the_saved_times(compare, store, in_turns):
    for result in in_turns(1, 1.01):
        store(result)
    status, text = compare(1, 2, "--benchmark-compare-fail=median:5%")
    assert status == 0 and "2 pairs" in text


def test_other_hardware_and_other_methods_are_named(compare, store, timed):
    store(timed(1, gpu=GpuUse(card="Old card", driver="1")), processor="Old CPU", mode="train", complete=False)
    store(timed(1, gpu=GpuUse(card="New card", driver="1")))
    text = " ".join(compare(1, 2)[1].split())
    assert all(words in text for words in ("another machine's: Old CPU", "Old card", "samestep train", "cut short"))


def test_66_cases_take_a_line_each_within_100_columns(compare, store, timed):
    axes = ("lr", "lstm", "lenet"), range(11), (1, 2)
    for ms in (0.0123, 0.0133):
        store(
            *(
                timed(ms, model=a, framework=str(b), title="PaddlePaddle", threads=c)
                for a, b, c in itertools.product(*axes)
            )
        )
    lines = compare(1, 2)[1].splitlines()
    assert sum("PaddlePaddle" in line and "1.08" in line and "inconclusive" in line for line in lines) == 66
    assert max(map(len, lines)) <= 100 and len(lines) < 90


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((1,), "at least one more"),
        ((1, 9), "no run '9'"),
        ((1, 2), "timed none"),
        ((1, 1, "--benchmark-compare-fail=iqr:5%"), "can't limit iqr"),
    ],
)
def test_bad_input_gets_one_line(compare, store, timed, arguments, words):
    store(timed(1))
    store(timed(1, model="lr"))
    status, text = compare(*arguments)
    assert status == 2 and words in text and text.count("\n") == 1


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda text: text[:200], "cut short"),
        (lambda text: json.dumps({"benchmarks": []}), "not a run saved by"),
        (lambda text: text.replace('"format_version": 1', '"format_version": 99'), "upgrade"),
        (lambda text: text.replace("0.001", "0"), "damaged"),
        (lambda text: text.replace("0.001,", "", 1), "damaged"),
    ],
)
def test_an_unreadable_file_gets_one_line(compare, store, timed, damage, words):
    store(timed(1))
    file = store(timed(1))
    file.write_text(damage(file.read_text()))
    status, text = compare(1, 2)
    assert status == 2 and words in text and file.name in text and text.count("\n") == 1
