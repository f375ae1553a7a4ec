from msgspec.structs import replace

from samestep.compare.latency import best_within
from samestep.results.records import Conditions, merged
from samestep.run.plan import make_plan

(BLANK,) = [
    case.blank_result()
    for case in make_plan({"model": "lr", "framework": "numpy", "threads": 1, "batch_size": 1}, "infer").cases
]


def served(batch, median, p99, lost=0.0, calls=1000):
    timing = {"samples": [[median] * 3], "conditions": [Conditions(lost=[lost] * 3)]}
    return replace(BLANK, batch_size=batch, p95_seconds=p99, p99_seconds=p99, calls=calls, **timing).with_latency()


def test_the_most_examples_within_the_limit_win_by_their_p99_and_not_their_median():
    results = [served(1, 0.001, 0.002), served(8, 0.004, 0.0049), served(32, 0.0045, 0.006)]
    assert "at batch 8 serves the most: 2,000 examples a second" in best_within(results, 0.005)
    assert best_within(results, 0.001).endswith("The closest is NumPy tuned on 1 core at batch 1, at 2.00 ms.")


def test_a_noisy_case_is_never_the_answer():
    noisy = served(32, 0.001, 0.002, lost=0.5)
    assert "batch 1 serves the most of those that can be ranked" in best_within([noisy, served(1, 0.001, 0.002)], 1)
    assert "too noisy" in best_within([noisy], 1)


def test_the_tail_of_several_processes_is_that_of_the_quiet_ones():
    both = merged(merged(served(1, 0.009, 0.5, lost=0.5), served(1, 0.001, 0.002)), served(1, 0.001, 0.005, calls=500))
    assert (both.calls, round(both.p99_seconds, 6), both.predictions_per_second) == (1500, 0.003, 1000)
