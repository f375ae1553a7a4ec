"""Which saved runs become the default baseline."""

import pytest

from samestep.compare.baselines import default_baseline
from samestep.compare.comparison import compare
from samestep.results.machine import this_machine
from samestep.results.records import GpuUse, Roofline
from samestep.results.runs import STORAGE


@pytest.fixture
def baseline(tmp_path):
    return lambda *results: default_baseline(tmp_path / STORAGE, results, this_machine(), "sample")


@pytest.fixture
def verdicts(baseline):
    return lambda *results: [change.verdict for change in compare(baseline(*results).results, results)]


@pytest.mark.parametrize(
    ("flaw", "word"),
    [
        ({"complete": False}, "cut short"),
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


def test_a_failed_case_costs_only_its_own_baseline(store, timed, verdicts):
    store(timed(1, model="lr"))
    store(timed(1), timed(model="lr", status="failed"))
    assert verdicts(timed(3), timed(3, model="lr")) == ["slower", "slower"]


def test_a_cut_file_is_passed_over(store, timed, baseline):
    store(timed(1)).write_text('{"machine_info": {')
    assert not baseline(timed(1)).runs and "cut short" in baseline(timed(1)).passed_over[0]


@pytest.mark.parametrize("elsewhere", [{"hosts": "abc"}, {"notes": ["The nodes are real hosts (Xeon), not the ..."]}])
def test_other_hosts_are_no_baseline_for_this_machine_and_have_no_roofline(store, timed, verdicts, elsewhere):
    there = timed(1, roofline=Roofline(flops_per_second=1, bytes_per_second=1), **elsewhere)
    store(there)
    assert verdicts(timed(3)) == verdicts(timed(3, hosts="others")) == ["new"] and there.share_of_peak is None
    assert verdicts(timed(3, **elsewhere)) == ["slower"]


def test_a_run_that_passes_leaves_the_baseline_so_that_small_steps_add_up(store, timed, baseline):
    store(timed(1, code="first"))
    for step, verdict in enumerate(["same", "inconclusive", "inconclusive"], start=1):
        store(timed(1.03**step, code=str(step)), verdicts={timed(1).fullname: verdict})
    assert [each.step_seconds for each in baseline(timed(2)).results] == [0.001]


def test_a_change_that_a_gate_refused_is_no_baseline(store, timed, verdicts):
    edited = timed(1, digest="second")
    store(timed(1))
    store(edited, verdicts={edited.fullname: "changed"}, regressed=True)
    assert verdicts(edited) == ["changed"]


@pytest.mark.parametrize(("header", "pairs"), [({}, 2), ({"undecided": True}, 0)])
def test_turns_that_passed_are_not_taken_again(store, timed, in_turns, baseline, header, pairs):
    before, after = in_turns(1, 1)
    store(before)
    store(after, verdicts={after.fullname: "same"}, **header)
    assert len(baseline(timed(1, code="new")).turns[after.fullname]) == pairs
    assert not baseline(timed(1, code="newer")).turns[after.fullname]


def test_another_gpu_is_no_baseline(store, timed, baseline, verdicts):
    first, second = (timed(ms, device="gpu", gpu=GpuUse(card=card, driver="1")) for ms, card in ((1, "A"), (3, "B")))
    store(first)
    assert verdicts(second) == ["new"] and baseline(second).passed_over == ["run 0001 ran on A"]
    store(second)
    assert verdicts(first) == ["inconclusive"]


def test_a_run_of_a_few_cases_leaves_the_others_their_baseline(store, timed, verdicts):
    store(timed(1), timed(1, model="lr"), timed(1, model="lstm"))
    store(timed(1))
    assert verdicts(timed(1), timed(2, model="lr"), timed(1, model="lstm", digest="2")) == [
        "inconclusive",
        "slower",
        "changed",
    ]


def test_runs_of_the_same_code_add_their_processes(store, timed, baseline):
    store(timed(1, code="a"))
    store(timed(1.01, 0.99, code="a"), verdicts={timed(1).fullname: "unchanged"})
    assert [len(result.samples) for result in baseline(timed(1)).results] == [3]


@pytest.mark.parametrize(("verdict", "ms", "then"), [("faster", 0.5, "slower"), ("slower", 2, "inconclusive")])
def test_a_gain_moves_the_baseline_and_a_loss_doesnt(store, timed, verdicts, verdict, ms, then):
    store(timed(1))
    store(timed(ms), verdicts={timed(1).fullname: verdict})
    assert verdicts(timed(1)) == [then]


@pytest.mark.parametrize(
    ("fields", "before", "after"),
    [
        ({}, ["slower"], ["inconclusive"]),
        ({"digest": "second"}, ["changed"], ["inconclusive"]),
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
