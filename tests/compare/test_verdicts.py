"""Verdicts and the gate's limits, on timings whose truth is known."""

import math
import random

import pytest

from samestep.compare.comparison import Change, compare
from samestep.compare.drift import CALIBRATED_SPREAD
from samestep.compare.thresholds import Allowance, check, objections
from samestep.errors import BadInput
from samestep.launch.workers import Timed
from samestep.measure.conditions import lost_shares
from samestep.results.records import merged

TEN_PERCENT = [Allowance.parse("median:10%")]


@pytest.mark.parametrize(
    ("now", "verdict"), [(1.0, "same"), (1.03, "same"), (1.08, "inconclusive"), (1.2, "slower"), (0.8, "faster")]
)
def test_one_process_on_each_side(timed, now, verdict):
    change = Change(timed(1), timed(now))
    estimate = change.ratio().estimate
    assert change.verdict == verdict
    assert estimate.low < estimate.value == pytest.approx(now)


def test_agreeing_processes_settle_a_verdict_and_disagreeing_ones_dont(timed):
    assert Change(timed(1, 1, 1), timed(1.08, 1.08, 1.08)).verdict == "slower"
    assert Change(timed(1, 1, 1), timed(0.8, 1.08, 1.45)).verdict == "inconclusive"


def test_processes_that_disagree_now_also_cast_doubt_on_a_lone_baseline(timed):
    assert Change(timed(1), timed(*[1.12, 1.14] * 3)).verdict == "slower"
    assert Change(timed(1), timed(*[1.03, 1.24] * 3)).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("before", "now", "ms", "verdict"),
    [
        ({"handover": 3}, {"handover": 4}, 1.2, "slower"),
        ({"handover": 3}, {"handover": 10}, 1.7, "inconclusive"),
        ({"handover": 10}, {"handover": 3}, 1.0, "inconclusive"),
        ({"handover": 3}, {"handover": 10}, 3.0, "slower"),
        ({"virtual": True}, {"handover": 3}, 1.2, "inconclusive"),
        ({}, {"handover": 3}, 1.2, "slower"),
    ],
    ids=["unmoved", "moved apart", "moved together", "beyond any move", "unknown virtual cores", "real cores"],
)
def test_cores_that_moved_are_not_slower_code(timed, before, now, ms, verdict):
    assert Change(timed(1, threads=2, **before), timed(ms, threads=2, **now)).verdict == verdict


def test_a_process_with_a_squeezed_cache_counts_for_little(timed):
    squeezed = timed(1.35, squeeze=1.9)
    assert Change(timed(1), squeezed).verdict == "inconclusive"
    assert Change(timed(1), merged(squeezed, timed(1))).verdict == "same"
    assert Change(timed(1), timed(1.35, squeeze=1.1)).verdict == "slower"


def test_a_slower_machine_is_not_slower_code(timed):
    change = Change(timed(1), timed(1.2, calibration=1.2))
    assert (change.ratio().estimate.value, change.ratio().machine) == pytest.approx((1, 1.2))
    assert not objections([change], TEN_PERCENT)


def test_a_faster_machine_hides_no_slowdown(timed):
    assert objections([Change(timed(1), timed(1.08, calibration=0.88))], TEN_PERCENT)


def test_a_case_that_ignores_a_large_drift_is_inconclusive(timed):
    assert Change(timed(1, calibration=1.4), timed(0.9)).verdict == "inconclusive"


def test_another_calibration_job_or_machine_corrects_nothing(timed):
    for change in (
        Change(timed(1), timed(2, calibration=2, job="new")),
        Change(timed(1), timed(2, calibration=2), False),
    ):
        assert change.ratio().estimate.value == pytest.approx(2)


def test_a_neighbour_hides_a_small_slowdown_but_not_a_large_one(timed):
    assert Change(timed(1), timed(2.35, lost=0.5)).verdict == "inconclusive"
    assert objections([Change(timed(1), timed(4, lost=0.5))], TEN_PERCENT)


def test_threads_that_stall_beside_a_neighbour_prove_nothing(timed):
    assert Change(timed(1, threads=2), timed(200, 210, 190, threads=2, lost=0.5)).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("busy", "worked", "idled", "lost"),
    [(0.1, 1, 0, 0.5), (0.1, 0.5, 0.5, 0), (0.2, 1, 0, 0), (0.1, 0, 0, 0)],
    ids=["a neighbour", "a sleep", "alone", "counters that stand still"],
)
def test_only_what_others_took_is_lost(busy, worked, idled, lost):
    assert lost_shares([Timed(1, 0, 0.2, busy)] * 5, 1, worked, idled) == pytest.approx([lost] * 5)


@pytest.mark.parametrize("cases", [6, 66])
def test_noise_seldom_fails_a_run_however_many_cases_it_has(timed, cases):
    generator = random.Random(0)

    def noisy(model, processes):
        return timed(*(math.exp(generator.gauss(0, CALIBRATED_SPREAD)) for _ in range(processes)), model=str(model))

    runs = [[Change(noisy(model, 1), noisy(model, 2)) for model in range(cases)] for _ in range(100)]
    assert sum(bool(objections(changes, TEN_PERCENT)) for changes in runs) <= 5


@pytest.mark.parametrize(
    ("limit", "fails"),
    [("median:25%", True), ("median:35%", False), ("median:0.0005", True), ("median:7e-4", False), ("min:10%", False)],
)
def test_limits_in_percent_and_in_seconds(timed, limit, fails):
    (outcome,) = check([Change(timed(2), timed(2, samples=[[0.002, 0.0026, 0.0026]]))], [Allowance.parse(limit)])
    assert outcome.fails == fails


@pytest.mark.parametrize("limit", ["stddev:5%", "iqr:1", "max:10%", "10%", "median:-1"])
def test_a_limit_that_cant_be_honoured_is_refused(limit):
    with pytest.raises(BadInput, match="median"):
        Allowance.parse(limit)


@pytest.mark.parametrize(
    ("now", "verdict", "reason"),
    [
        ({"digest": "second"}, "changed", "layers"),
        ({"digest": "second", "batch_size": 64}, "changed", "was 128 and is 64"),
        ({"samples": [], "status": "unavailable", "reason": "no card"}, "vanished", "no card"),
    ],
)
def test_a_case_that_cant_be_compared_fails_a_gate(timed, now, verdict, reason):
    (change,) = compare([timed(1)], [timed(1, **now)])
    assert change.verdict == verdict and reason in change.reason
    assert objections([change], TEN_PERCENT) and not objections([change], [])


def test_other_selections_are_reported_and_pass(timed):
    changes = compare([timed(1), timed(1, threads=2)], [timed(1), timed(1, batch_size=64)])
    assert [change.verdict for change in changes] == ["same", "new", "not selected"]
    assert not objections(changes, TEN_PERCENT)
