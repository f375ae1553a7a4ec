"""Which cores a case gets, on machines that are described by a copy of their /sys."""

import sys
from pathlib import Path

import pytest

from samestep.environments.manifest import load_framework
from samestep.launch import launchers
from samestep.launch.cores import usable_cores


@pytest.fixture
def cores_of(tmp_path, monkeypatch):
    """Each file under a CPU's folder comes with its content for every CPU."""

    def order(files, allowed=range(8), atoms=""):
        monkeypatch.setattr("os.sched_getaffinity", lambda _: set(allowed))
        contents = {"cpu_atom/cpus": atoms}
        for name, values in files.items():
            contents |= {f"system/cpu/cpu{cpu}/{name.format(value)}": value for cpu, value in enumerate(values)}
        for name, content in contents.items():
            (file := tmp_path / "sys/devices" / name).parent.mkdir(parents=True, exist_ok=True)
            file.write_text(f"{content}\n")
        return usable_cores(tmp_path)

    return order


def test_one_socket_is_filled_before_the_next_and_the_one_with_most_usable_cores_is_first(cores_of):
    in_turns = {"topology/physical_package_id": [0, 1] * 4}
    assert cores_of(in_turns) == [0, 2, 4, 6, 1, 3, 5, 7]
    assert cores_of(in_turns, allowed=[0, 1, 3]) == [1, 3, 0]


def test_cores_of_one_socket_are_grouped_by_their_memory(cores_of):
    assert cores_of({"node{}": [0, 1] * 4}) == [0, 2, 4, 6, 1, 3, 5, 7]


def test_intels_efficiency_cores_come_last(cores_of):
    assert cores_of({}, atoms="0-2,5") == [3, 4, 6, 7, 0, 1, 2, 5]


def test_arms_little_cores_come_last(cores_of):
    assert cores_of({"cpu_capacity": [400] * 4 + [1000, 1024] * 2}) == [4, 5, 6, 7, 0, 1, 2, 3]


def test_a_case_that_reaches_efficiency_cores_says_so(monkeypatch):
    monkeypatch.setattr(launchers, "usable_cores", lambda: [2, 3, 0, 1])
    monkeypatch.setattr(launchers, "efficiency_cores", lambda: {0, 1})
    places = launchers.Places({"numpy": Path(sys.executable)})
    two, three = (places.launcher(load_framework("numpy"), print, threads=count).fields() for count in (2, 3))
    assert "notes" not in two and "Efficiency cores" in three["notes"][0]
