"""Verdicts and the gate, on timings whose truth is known."""

import math
import random

import pytest

from samestep.compare.comparison import Change, compare
from samestep.compare.intervals import PAIR_SPREAD, ratio
from samestep.compare.thresholds import Gate, Threshold
from samestep.errors import BadInput
from samestep.results.records import Extraction, merged


def status(*changes, limit="median:10%"):
    return Gate(changes, [Threshold.parse(limit)]).status


@pytest.mark.parametrize(
    ("now", "verdict", "exits"),
    [(1, "inconclusive", 0), (1.12, "inconclusive", 3), (1.3, "slower", 1), (0.8, "faster", 0)],
)
def test_saved_times_tell_only_large_changes_apart(timed, now, verdict, exits):
    change = Change(timed(1), timed(now))
    assert (change.verdict, status(change)) == (verdict, exits)
    assert change.ratio().low < change.ratio().value == pytest.approx(now)


@pytest.mark.parametrize(
    ("ratios", "verdict", "exits"),
    [
        ((1, 1.02), "same", 0),
        ((1.09, 1.11), "slower", 1),
        ((0.9, 0.91), "faster", 0),
        ((0.95, 1.2), "inconclusive", 3),
        ((0.6, 1, 1.7), "inconclusive", 3),
    ],
)
def test_turns_decide_whatever_the_saved_times_are(in_turns, ratios, verdict, exits):
    change = Change(*in_turns(*ratios))
    assert (change.verdict, status(change, limit="median:5%")) == (verdict, exits)


def test_the_same_code_on_the_same_system_passes_whatever_its_time(timed):
    change = Change(timed(1, code="a"), timed(3, code="a"))
    assert (change.verdict, status(change)) == ("unchanged", 0)
    assert Change(timed(1, code="a"), timed(3, code="a", recipe="another")).verdict == "slower"


@pytest.mark.parametrize("ms", [0.9, 4, 200])
def test_a_disturbed_time_neither_passes_nor_fails(timed, ms):
    assert status(Change(timed(1, threads=2), timed(ms, threads=2, lost=0.3))) == 3


def test_disturbed_turns_can_fail_a_gross_slowdown_but_pass_nothing(in_turns):
    assert [status(Change(*in_turns(each, each, lost=0.5))) for each in (1, 1.3, 4)] == [3, 3, 1]


def test_a_quiet_process_takes_the_place_of_a_disturbed_one(timed):
    result = merged(timed(3, lost=0.6), timed(1))
    assert not result.noisy and result.step_seconds == 0.001


def test_a_frozen_bodys_pass_counts(timed):
    def frozen(seconds):
        stage = Extraction(examples=9, decode_seconds=1, seconds=seconds, waiting_seconds=0, projected=True, error=0)
        return timed(1, extraction=stage)

    assert status(Change(frozen(10), frozen(70))) == 1
    several = merged(merged(frozen(10), frozen(70)), frozen(71))
    assert ratio(several, frozen(10)).value == pytest.approx(7, rel=0.01)


@pytest.mark.parametrize(("cases", "runs"), [(6, 400), (66, 60)])
def test_noise_seldom_fails_a_run_however_many_cases_it_has(in_turns, cases, runs):
    generator = random.Random(0)

    def harmless():
        return Change(*in_turns(*(math.exp(generator.gauss(0, PAIR_SPREAD)) for _ in range(2))))

    assert sum(status(*(harmless() for _ in range(cases)), limit="median:1%") == 1 for _ in range(runs)) <= runs / 20


@pytest.mark.parametrize(
    ("limit", "exits"),
    [("median:90%", 1), ("median:110%", 3), ("median:0.0015", 1), ("median:4e-3", 0), ("min:10%", 0)],
)
def test_limits_in_percent_and_in_seconds(timed, limit, exits):
    assert status(Change(timed(2), timed(2, samples=[[0.002, 0.004, 0.004]])), limit=limit) == exits


@pytest.mark.parametrize("limit", ["stddev:5%", "iqr:1", "max:10%", "10%", "median:-1"])
def test_a_limit_that_cant_be_honoured_is_refused(limit):
    with pytest.raises(BadInput, match="median"):
        Threshold.parse(limit)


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
    assert status(change) == 1 and Gate([change], []).status == 0


def test_other_selections_are_reported_and_pass(timed):
    changes = compare([timed(1, code="a"), timed(1, threads=2)], [timed(1, code="a"), timed(1, batch_size=64)])
    assert [change.verdict for change in changes] == ["unchanged", "new", "not selected"]
    assert status(*changes) == 0
