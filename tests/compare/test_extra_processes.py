"""Which cases get more processes, and how many."""

import pytest

from samestep.compare.comparison import Change
from samestep.compare.thresholds import Allowance, check
from samestep.launch.cores import CAN_PIN
from samestep.report.terminal.progress import Progress
from samestep.run import remeasuring
from samestep.run.plan import make_plan
from samestep.run.scheduler import Scheduler


def test_only_a_close_winner_and_its_rival_are_in_doubt(timed):
    best, rival, far = (timed(ms, framework=name) for ms, name in ((1, "a"), (1.05, "b"), (2, "c")))
    assert remeasuring.close_winners([far, rival, best]) == [best, rival]
    assert remeasuring.close_winners([far, best, timed(1, framework="a", style="stock")]) == []


def test_a_crowded_case_is_in_doubt(timed):
    crowded = timed(2, lost=0.4)
    assert remeasuring.disturbed([timed(1, lost=0.02), crowded, timed(status="failed")]) == [crowded]


@pytest.mark.parametrize(("now", "suspect"), [((1,), False), ((1.09,), True), ((2, 2), True), ((2, 2, 2), False)])
def test_a_gate_looks_again_near_its_limit_and_before_it_fails(timed, now, suspect):
    checks = check([Change(timed(1), timed(*now))], [Allowance.parse("median:10%")])
    assert bool(remeasuring.suspects(checks)) == suspect


def test_a_change_needs_three_processes(timed):
    changes = [Change(timed(1), timed(*now)) for now in ((2,), (0.5, 0.5), (2, 2, 2), (1,))]
    assert remeasuring.unconfirmed(changes) == [change.after for change in changes[:2]]


def test_extra_processes_end_at_their_count_or_their_budget(small_model):
    scheduler = Scheduler(make_plan({"framework": "numpy", "model": small_model(), "threads": 1}), Progress())
    scheduler.run()
    for most, seconds, processes in ((3, 0, 1), (3, 600, 3)):
        remeasuring.Settler(scheduler).settle(scheduler.ordered_results, most, seconds)
        (result,) = scheduler.ordered_results()
        assert len(result.samples) == processes
    assert [len(each.lost) for each in result.conditions] == [len(rounds) for rounds in result.samples if CAN_PIN]
