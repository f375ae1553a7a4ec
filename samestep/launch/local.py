"""Starting a worker on this machine, with only the settings that its case calls for."""

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from samestep import cache
from samestep.environments.manifest import Framework
from samestep.errors import NoTiming
from samestep.launch.channel import Channel, LocalChannel
from samestep.launch.cores import CAN_PIN, usable_cores
from samestep.launch.worker import Worker
from samestep.tether import scratch_folder
from samestep.worker import boot
from samestep.worker.contract import Setup

DEADLINE = 180.0

BLAS_OVERRIDES = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")  # machines set these to avoid a faulty kernel
INHERITED = (
    "PATH",
    "LANG",
    "LC_ALL",
    "TMPDIR",
    "LD_LIBRARY_PATH",
    "CUDA_HOME",
    "CUDA_VISIBLE_DEVICES",
    *BLAS_OVERRIDES,
)
THREAD_SETTINGS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


@contextmanager
def start_worker(framework: Framework, python: Path, setup: Setup, deadline: float = DEADLINE) -> Iterator[Worker]:
    """A fresh process on this machine with the framework imported, on `setup.threads` cores of its own."""
    command = boot_command(python, usable_cores()[: setup.threads] if CAN_PIN else [])
    with scratch_folder() as scratch:
        # A killed worker can't remove its own temporary files.
        environment = local_environment(framework, setup) | {"TMPDIR": str(scratch), **framework.variables}
        with open_channel(LocalChannel, framework, command, environment, scratch) as channel:
            yield Worker(channel, framework, setup, scratch, deadline)


def boot_command(python: Path | str, cores: Sequence[int], script: Path | str = boot.__file__) -> list[str]:
    return [str(python), "-I", "-B", str(script), *map(str, cores)]


@contextmanager
def open_channel(
    kind: type[Channel], framework: Framework, command: Sequence[str], environment: Mapping[str, str], scratch: Path
) -> Iterator[Channel]:
    """Run `command`, which is `boot_command` behind any prefix. What a worker without a timing printed is kept."""
    log = scratch / "worker.log"
    try:
        with closing(kind(command, environment, log)) as channel:
            yield channel
    except NoTiming:
        failure_log(framework.label).unlink(missing_ok=True)
        if log.stat().st_size:
            shutil.copy(log, failure_log(framework.label))
        raise


def failure_log(label: str) -> Path:
    """What the framework's last worker without a timing printed."""
    (cache.root() / "logs").mkdir(parents=True, exist_ok=True)
    return cache.root() / "logs" / f"{label}.log"


def local_environment(framework: Framework, setup: Setup) -> dict[str, str]:
    """Only what is listed here reaches a worker: a stray XLA_FLAGS or ~/.keras must not change a timing."""
    home = cache.root() / "home"
    home.mkdir(parents=True, exist_ok=True)
    inherited = {name: os.environ[name] for name in INHERITED if name in os.environ}
    return inherited | {"HOME": str(home)} | setup_environment(framework, setup)


def setup_environment(framework: Framework, setup: Setup) -> dict[str, str]:
    """The settings that follow from the setup, wherever it runs."""
    settings = dict.fromkeys(THREAD_SETTINGS, "{threads}") | framework.manifest.environment
    if setup.recipe:
        settings |= framework.manifest.recipes[setup.recipe].environment
    # NVML numbers the cards in this order.
    settings |= {"CUDA_VISIBLE_DEVICES": ""} if setup.device == "cpu" else {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
    settings = {name: value.replace("{threads}", str(setup.threads)) for name, value in settings.items()}
    return settings | dict(framework.variables)
