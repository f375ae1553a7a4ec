"""The GPU's checks and figures, against a stand-in for NVIDIA's driver."""

import sys
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pynvml
import pytest

from samestep import catalog
from samestep.environments.installing import Environment
from samestep.environments.manifest import load_framework
from samestep.errors import Unavailable
from samestep.launch.card import find_card
from samestep.launch.launchers import Places
from samestep.launch.local import setup_environment
from samestep.measure.gpu import Meter

WITH_A_GPU = [name for name in catalog.frameworks() if "gpu" in load_framework(name).manifest.precisions]


def refuse(*_):
    raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)


@pytest.fixture
def driver(monkeypatch):
    """A driver that gives these answers, and refuses every other question."""

    def install(**answers):
        for name in dir(pynvml):
            if name.startswith(("nvmlDeviceGet", "nvmlSystemGet")):
                monkeypatch.setattr(pynvml, name, refuse)
        for name, answer in ({"Init": None, "DeviceGetHandleByIndex": "card"} | answers).items():
            monkeypatch.setattr(pynvml, f"nvml{name}", answer if callable(answer) else lambda *_, given=answer: given)

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(Environment, "install", lambda *_: Path(sys.executable))
    return install


@pytest.mark.parametrize("precision", ["tf32", "bf16"])
@pytest.mark.parametrize("name", WITH_A_GPU)
def test_lower_precisions_are_refused_on_a_card_that_lacks_them(driver, name, precision):
    driver(DeviceGetName="Tesla T4", DeviceGetCudaComputeCapability=(7, 5))
    with pytest.raises(Unavailable, match=rf"{precision} needs .* 8\.0 .* Tesla T4 is 7\.5"):
        Places().launcher(load_framework(name), print, device="gpu", precision=precision)
    assert Places().launcher(load_framework(name), print, device="gpu", precision="fp32")
    driver(DeviceGetCudaComputeCapability=(8, 0))
    assert Places().launcher(load_framework(name), print, device="gpu", precision=precision)


def test_a_mig_slice_has_its_own_memory_and_its_cards_capability(driver, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "MIG-1234")
    driver(
        DeviceGetHandleByUUID="slice",
        DeviceGetDeviceHandleFromMigDeviceHandle="card",
        DeviceGetMemoryInfo=lambda handle: SimpleNamespace(total=5) if handle == "slice" else refuse(),
        DeviceGetCudaComputeCapability=lambda handle: (9, 0) if handle == "card" else refuse(),
    )
    card = find_card()
    assert (card.memory_bytes, card.compute_capability, card.driver) == (5, "9.0", "unknown")


def test_a_reading_that_fails_is_left_out_of_the_figures(driver, monkeypatch):
    energies = iter([1_000, 201_000, 300_000, None])  # in millijoules; 100 W in the first two seconds
    driver(DeviceGetTotalEnergyConsumption=lambda _: next(energies) or refuse())
    seconds = count(0, 2)
    monkeypatch.setattr("samestep.measure.gpu.time", SimpleNamespace(perf_counter=lambda: next(seconds)))
    meter = Meter("gpu")
    for _ in range(2):
        with meter.watching():
            pass
    use = meter.use(step_seconds=0.5)
    assert (use.joules_per_step, use.utilisation, use.peak_memory_bytes) == (50, None, None)


def test_mxnet_runs_without_fusion_on_a_newer_card_and_not_on_a_newer_generation(driver, monkeypatch):
    def variables(capability, places):
        driver(DeviceGetCudaComputeCapability=capability)
        job = SimpleNamespace(recipe="", device="gpu", threads=1)
        monkeypatch.setattr("samestep.launch.launchers.start_worker", lambda given, *_: setup_environment(given, job))
        return places.launcher(load_framework("mxnet"), print, device="gpu").start(job)

    assert "MXNET_USE_FUSION" not in variables((8, 6), Places())
    assert variables((8, 9), Places())["MXNET_USE_FUSION"] == "0"
    with pytest.raises(Unavailable, match=r"kernels up to compute capability 8\.6, and .* has 9\.0"):
        variables((9, 0), Places())
    assert "MXNET_USE_FUSION" not in variables((9, 0), Places({"mxnet": Path(sys.executable)}))
