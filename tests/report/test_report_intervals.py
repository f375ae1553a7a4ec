import math
import random

import pytest
from made_up_runs import result

from samestep.compare.intervals import PROCESS_SPREAD, step_time, training_time
from samestep.results.records import Extraction


def noisy(generator, processes, between, within=0.03):
    levels = [generator.gauss(0, between) for _ in range(processes)]
    return result(samples=[[math.exp(level + generator.gauss(0, within)) for _ in range(5)] for level in levels])


@pytest.mark.parametrize(("processes", "between"), [(1, PROCESS_SPREAD), (3, PROCESS_SPREAD), (10, 0.15)])
def test_equal_cases_tie_about_19_times_in_20(processes, between):
    generator = random.Random(0)
    pairs = [[step_time(noisy(generator, processes, between)) for _ in range(2)] for _ in range(500)]
    assert 0.9 < sum((first / second).tie for first, second in pairs) / len(pairs) < 0.99


def test_one_process_with_steady_rounds_is_not_taken_for_exact():
    assert step_time(result(samples=[[1.0] * 20])).error == pytest.approx(PROCESS_SPREAD)


def test_agreeing_processes_narrow_the_interval_and_disagreeing_ones_widen_it():
    one, agreeing, disagreeing = ([[1.0]], [[1.0]] * 5, [[0.7], [1.0], [1.4]])
    errors = [step_time(result(samples=samples)).error for samples in (agreeing, one, disagreeing)]
    assert errors[0] < errors[1] / 2 < errors[2] / 4


def test_a_ratio_and_its_inverse_agree():
    slow, fast = step_time(result(ms=3)), step_time(result(ms=2))
    assert (slow / fast).value == pytest.approx(1.5)
    assert (slow / fast).low == pytest.approx(1 / (fast / slow).high)
    assert not (slow / fast).tie


def test_repeats_of_the_classifier_dont_narrow_a_frozen_pass():
    stage = Extraction(examples=10, decode_seconds=1, seconds=100, waiting_seconds=0, projected=False, error=0)
    assert training_time(result(samples=[[1e-6]] * 9, extraction=stage)).error == PROCESS_SPREAD
