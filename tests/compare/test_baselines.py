"""Which saved runs become the default baseline."""

import pytest

from samestep.compare.baselines import default_baseline
from samestep.results.machine import this_machine
from samestep.results.records import GpuUse
from samestep.results.runs import STORAGE


@pytest.fixture
def baseline(tmp_path):
    return lambda *results: default_baseline(tmp_path / STORAGE, results, this_machine(), "sample")


@pytest.fixture
def verdicts(baseline):
    return lambda *results: [change.verdict for change in baseline(*results).changes(results, this_machine())]


@pytest.mark.parametrize(
    ("flaw", "word"),
    [
        ({"complete": False}, "cut short"),
        ({"regressed": True}, "gate"),
        ({"processor": "Another"}, "another machine"),
        ({"mode": "train"}, "samestep train"),
        ({"mode": "full"}, "--full"),
    ],
)
def test_an_unfit_run_is_passed_over_aloud(store, timed, baseline, flaw, word):
    store(timed(1))
    store(timed(2), **flaw)
    chosen = baseline(timed(2))
    assert [run.number for run in chosen.runs] == ["0001"] and word in chosen.passed_over[0]


def test_a_run_with_a_failed_case_and_a_cut_file_are_passed_over(store, timed, baseline):
    store(timed(1), timed(model="lr", status="failed"))
    store(timed(1)).write_text('{"machine_info": {')
    chosen = baseline(timed(1))
    assert not chosen.runs and len(chosen.passed_over) == 2


def test_another_gpu_is_no_baseline(store, timed, baseline, verdicts):
    first, second = (timed(ms, device="gpu", gpu=GpuUse(card=card, driver="1")) for ms, card in ((1, "A"), (3, "B")))
    store(first)
    assert verdicts(second) == ["new"] and baseline(second).passed_over == ["run 0001 had A"]
    store(second)
    assert verdicts(first) == ["same"]


def test_a_run_of_a_few_cases_leaves_the_others_their_baseline(store, timed, verdicts):
    store(timed(1), timed(1, model="lr"), timed(1, model="lstm"))
    store(timed(1))
    assert verdicts(timed(1), timed(2, model="lr"), timed(1, model="lstm", digest="2")) == ["same", "slower", "changed"]


def test_runs_that_agree_add_their_processes(store, timed, baseline):
    store(timed(1))
    store(timed(1.01, 0.99), verdicts={timed(1).fullname: "same"})
    assert [len(result.samples) for result in baseline(timed(1)).results] == [3]


@pytest.mark.parametrize(("verdict", "ms", "then"), [("faster", 0.5, "slower"), ("slower", 2, "same")])
def test_a_gain_moves_the_baseline_and_a_loss_doesnt(store, timed, verdicts, verdict, ms, then):
    store(timed(1))
    store(timed(ms), verdicts={timed(1).fullname: verdict})
    assert verdicts(timed(1)) == [then]


@pytest.mark.parametrize(
    ("fields", "before", "after"),
    [
        ({}, ["slower"], ["same"]),
        ({"digest": "second"}, ["changed"], ["same"]),
        ({"samples": [], "conditions": [], "status": "unavailable"}, ["vanished"], []),
    ],
)
def test_a_plain_run_accepts_what_a_gate_refused(store, timed, verdicts, fields, before, after):
    store(timed(1))
    assert verdicts(timed(2, **fields)) == before
    store(timed(2, **fields))
    assert verdicts(timed(2, **fields)) == after


def test_a_case_that_comes_back_meets_its_old_baseline(store, timed, verdicts):
    store(timed(1))
    store(timed(status="unavailable"))
    assert verdicts(timed(2)) == ["slower"]
