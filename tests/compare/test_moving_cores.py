"""The scheduler on a host that moves the cores. The host is played by the probe's readings; the workers are real."""

import pytest

from samestep.launch.cores import CAN_PIN, usable_cores
from samestep.measure import conditions, probes
from samestep.report.terminal.progress import Progress
from samestep.run import placements, remeasuring
from samestep.run.plan import make_plan
from samestep.run.scheduler import Scheduler

pytestmark = pytest.mark.skipif(not CAN_PIN or len(usable_cores()) < 2, reason="needs two cores that can be pinned")
NEAR, FAR = 3e-6, 1e-5


class Host(Progress):
    """Has the cores at `distance`, and moves them to the next of `moves` after each case."""

    def __init__(self, distance, *moves):
        super().__init__()
        self.distance, self.moves, self.threads = distance, list(moves), []

    def end(self, result):
        self.threads.append(result.threads)
        self.distance = self.moves.pop(0) if self.moves else self.distance


@pytest.fixture
def scheduled(monkeypatch, small_model):
    def make(host, threads, history=(NEAR,) * 50, **options):
        monkeypatch.setattr(probes, "write_whole", lambda *_: None)
        for module in (placements, conditions):
            monkeypatch.setattr(module, "handover_seconds", lambda _: host.distance)
        plan = make_plan({"framework": "numpy", "model": small_model(), "threads": threads} | options)
        scheduler = Scheduler(plan, host)
        for readings in scheduler.placements.readings.values():
            readings.seen = list(history)
        scheduler.run()
        return scheduler

    return make


def test_a_case_on_one_core_fills_the_time_while_the_cores_are_apart(scheduled):
    host = Host(FAR, NEAR)
    assert not scheduled(host, [1, 2]).misplaced_results()
    assert host.threads == [1, 2]


def test_restless_cores_are_used_while_they_are_near(scheduled):
    host = Host(NEAR, FAR)
    assert not scheduled(host, [1, 2], [NEAR, FAR] * 25).misplaced_results()
    assert host.threads == [2, 1]


def test_a_process_on_moved_cores_gives_way_to_one_on_the_usual(scheduled):
    scheduler = scheduled(Host(FAR, NEAR), 2)
    assert [result.handover_seconds for result in scheduler.misplaced_results()] == [FAR]
    remeasuring.Settler(scheduler).settle(scheduler.misplaced_results, 3, 600)
    (result,) = scheduler.ordered_results()
    assert (len(result.samples), result.handover_seconds) == (1, NEAR)


def test_repeat_keeps_its_number_of_processes(scheduled):
    (result,) = scheduled(Host(NEAR, FAR), 2, repeat=2).ordered_results()
    assert [each.handover_seconds for each in result.conditions] == [NEAR, FAR]


def test_a_case_is_measured_again_at_its_baselines_distance(scheduled):
    baseline, scheduler = scheduled(Host(FAR), 2), scheduled(Host(NEAR, FAR), 2)
    scheduler.placements.aim_at(baseline.ordered_results())
    remeasuring.Settler(scheduler).settle(scheduler.misplaced_results, 3, 600)
    assert [result.handover_seconds for result in scheduler.ordered_results()] == [FAR]


def test_cores_that_stay_apart_end_the_waiting_and_are_noted(scheduled):
    scheduler = scheduled(Host(FAR), 2)
    scheduler.lengths.clear()
    remeasuring.Settler(scheduler).settle(scheduler.misplaced_results, 3, 0.5)
    scheduler.note_misplaced()
    (result,) = scheduler.ordered_results()
    assert len(result.samples) == 1 and "not as far apart as usual" in result.notes[-1]


def test_readings_outlast_a_run_and_a_damaged_file(monkeypatch, tmp_path):
    monkeypatch.setenv("SAMESTEP_CACHE", str(tmp_path))
    for reading in (FAR, NEAR, FAR, NEAR, FAR):
        probes.Readings("any").add(reading)
    readings = probes.Readings("any")
    assert readings.usual == NEAR
    readings.file.write_bytes(b"\xff")
    assert probes.Readings("any").seen == []
