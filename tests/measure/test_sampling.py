"""The projection from a sample to an epoch, on trainers whose costs are known exactly."""

from types import SimpleNamespace

import pytest

from samestep.launch.cores import quota, usable_cores
from samestep.launch.worker import Timed
from samestep.measure.sampling import Rounds, Walk


class Scripted:
    setup = SimpleNamespace(device="cpu")

    def __init__(self, per_call, per_step, batches):
        self.per_call, self.per_step, self.batches, self.blocks = per_call, per_step, batches, []

    def train(self, start, steps):
        assert steps >= 1 and start + steps <= self.batches
        self.blocks.append((start, steps))
        seconds = self.per_call + steps * self.per_step
        return Timed(steps, 1.0, seconds, seconds)


@pytest.mark.parametrize("batches", [1, 2, 5, 781, 3906])
@pytest.mark.parametrize(("per_call", "per_step"), [(0.042, 0.001), (0, 0.03), (1e-4, 2e-5), (0.3, 0.1), (0, 2.0)])
def test_a_cost_per_call_counts_once_an_epoch(per_call, per_step, batches):
    worker = Scripted(per_call, per_step, batches)
    rounds = Rounds(Walk(worker, batches), worker.train(0, 1))
    rounds.take_enough()
    rounds.wake()
    rounds.take()
    sample = rounds.sample
    assert len(sample.step_seconds) >= 3
    assert sample.step_seconds == pytest.approx([per_step + per_call / batches] * len(sample.step_seconds))


def test_slow_first_calls_are_not_taken_for_a_cost_of_every_call():
    class Cold(Scripted):
        def train(self, start, steps):
            self.per_call = 0.035 * (len(self.blocks) < 4)
            return super().train(start, steps)

    worker = Cold(0, 0.024, 3907)
    rounds = Rounds(Walk(worker, 3907), worker.train(0, 1))
    rounds.take_enough()
    assert rounds.sample.step_seconds == pytest.approx([0.024] * len(rounds.blocks))


def test_quick_steps_are_timed_in_whole_epochs():
    worker = Scripted(1e-4, 2e-5, 781)
    Rounds(Walk(worker, 781), worker.train(0, 1)).take_enough()
    assert set(worker.blocks[-25:]) == {(0, 781)}


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def test_the_tightest_quota_of_either_cgroup_version_counts(tmp_path):
    second = {
        "proc/self/cgroup": "0::/jobs/7\n",
        "sys/fs/cgroup/jobs/7/cpu.max": "max 100000\n",
        "sys/fs/cgroup/jobs/cpu.max": "150000 100000\n",
    }
    first = {
        "proc/self/cgroup": "4:memory:/a\n2:cpu,cpuacct:/a\n",
        "sys/fs/cgroup/cpu/a/cpu.cfs_quota_us": "300000\n",
        "sys/fs/cgroup/cpu/a/cpu.cfs_period_us": "100000\n",
    }
    assert quota(write(tmp_path / "2", second)) == 1.5 and len(usable_cores(tmp_path / "2")) == 1
    assert quota(write(tmp_path / "1", first)) == 3
    assert quota(tmp_path / "none") is None


def test_hyperthreads_count_as_one_core(tmp_path, monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {0, 1, 2, 3, 5})
    siblings = {0: "0,2", 1: "1,3", 2: "0,2", 3: "1,3", 5: "4-5"}
    write(
        tmp_path,
        {f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list": text for cpu, text in siblings.items()},
    )
    assert usable_cores(tmp_path) == [0, 1, 5]
