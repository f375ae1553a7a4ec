"""A worker as the driver sees it: a typed front for the calls of samestep.worker.session."""

import os
import re
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import cache as remembered
from pathlib import Path
from typing import Any

import numpy as np

from samestep import cache
from samestep.environments.manifest import Framework, load_framework
from samestep.environments.pins import is_version
from samestep.errors import Failed, NoTiming
from samestep.launch.channel import Caller, Channel, LocalChannel
from samestep.launch.cores import CAN_PIN, usable_cores
from samestep.tether import scratch_folder
from samestep.worker import boot
from samestep.worker.contract import Array, Job, Weights
from samestep.worker.cost import training_flops
from samestep.worker.files import Examples, load_weights

DEADLINE = 180.0
SLOWEST_FLOPS = 1e9  # a deadline grows by the time that the arithmetic takes at this rate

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


@dataclass(frozen=True)
class Problem:
    """What is computed, apart from who computes it and where."""

    job: Job = field(compare=False)
    examples: Examples = field(compare=False)
    digest: str

    @property
    def steps_per_epoch(self) -> int:
        return self.examples.count // self.job.batch_size


@dataclass(frozen=True)
class Timed:
    """A block of steps."""

    steps: int
    loss: float
    seconds: float
    busy: float  # CPU seconds, over all threads
    sent: int | None = None  # bytes from one node to the others


@dataclass(frozen=True)
class Streamed:
    """A pass of a predictor over examples."""

    outputs: Array
    examples: int
    computing: float
    waiting: float  # seconds without input


class Worker:
    def __init__(self, channel: Caller, framework: Framework, job: Job, scratch: Path, deadline: float) -> None:
        self.channel, self.job, self.scratch, self.deadline = channel, job, scratch, deadline
        self.framework = framework
        started = self._call("start", folder=str(framework.folder), job=job)
        self.import_seconds: float = started["seconds"]
        self.versions: dict[str, str] = started["versions"]
        if framework.version and not is_version(found := self.versions["version"], framework.version):
            raise Failed(f"{framework.label} was asked for, but the worker's interpreter has {found}")

    def build(self, problem: Problem, weights: Path, head: Sequence[int] = ()) -> float:
        """Make a new trainer, and return the seconds that the adapter took."""
        self._take(problem.job)
        return self._call("build", 1, job=self.job, weights=str(weights), examples=problem.examples, head=head)

    def train(self, start: int, steps: int) -> Timed:
        return Timed(**self._call("train", steps, start=start, steps=steps))

    def save(self, path: Path) -> None:
        device = self._call("save", path=str(path))
        if device != self.job.device:
            raise Failed(f"the {self.job.device.upper()} was asked for, but the weights are on the {device.upper()}")

    def weights(self) -> Weights:
        self.save(self.scratch / "weights.npz")
        return load_weights(self.scratch / "weights.npz")

    def build_predictor(self, job: Job, weights: Path) -> None:
        self._take(job)
        self._call("build_predictor", 1, job=self.job, weights=str(weights))

    def predict(self, examples: Examples) -> Streamed:
        path, size = self.scratch / "outputs.npy", self.job.batch_size
        seconds = self._call("predict", 2 + examples.count // size, examples=examples, batch_size=size, path=str(path))
        return Streamed(np.load(path), **seconds)

    def latencies(self, examples: Examples, seconds: float) -> list[float]:
        return self._call("latencies", 1, examples=examples, seconds=seconds)

    def packages(self) -> list[str]:
        return self._call("packages")

    def peak_rss_bytes(self) -> int:
        return self._call("peak_rss_bytes")

    def _take(self, job: Job) -> None:
        """Compute this from now on, under the settings that the worker started with."""
        computed = "layers", "optimizer", "batch_size", "padded"
        self.job = replace(self.job, **{name: getattr(job, name) for name in computed})

    def _call(self, name: str, batches: int = 0, /, **arguments: object) -> Any:
        each = 0.1 + self.job.batch_size * training_flops(self.job.layers) / SLOWEST_FLOPS if batches else 0
        try:
            return self.channel.call(name, self.deadline + batches * each, **arguments)
        except Failed as error:
            if self.framework.version and re.match(r"\w+(Error|Exception): ", str(error)):  # raised in the worker
                raise Failed(f"the adapter can't drive {self.framework.label}: {error}") from None
            raise


@contextmanager
def start_worker(framework: Framework, python: Path, job: Job, deadline: float = DEADLINE) -> Iterator[Worker]:
    """A fresh process on this machine with the framework imported, on `job.threads` cores of its own."""
    command = boot_command(python, usable_cores()[: job.threads] if CAN_PIN else [])
    with scratch_folder() as scratch:
        # A killed worker can't remove its own temporary files.
        environment = local_environment(framework, job) | {"TMPDIR": str(scratch), **framework.variables}
        with open_channel(LocalChannel, framework, command, environment, scratch) as channel:
            yield Worker(channel, framework, job, scratch, deadline)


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


@remembered
def reference_framework() -> Framework:
    return load_framework("numpy")


def reference_worker(job: Job) -> AbstractContextManager[Worker]:
    job = replace(job, style="tuned", recipe="", device="cpu", precision="fp64", threads=len(usable_cores()))
    return start_worker(reference_framework(), Path(sys.executable), job)


def local_environment(framework: Framework, job: Job) -> dict[str, str]:
    """Only what is listed here reaches a worker: a stray XLA_FLAGS or ~/.keras must not change a timing."""
    home = cache.root() / "home"
    home.mkdir(parents=True, exist_ok=True)
    inherited = {name: os.environ[name] for name in INHERITED if name in os.environ}
    return inherited | {"HOME": str(home)} | job_environment(framework, job)


def job_environment(framework: Framework, job: Job) -> dict[str, str]:
    """The settings that follow from the job, wherever it runs."""
    settings = dict.fromkeys(THREAD_SETTINGS, "{threads}") | framework.manifest.environment
    if job.recipe:
        settings |= framework.manifest.recipes[job.recipe].environment
    # NVML numbers the cards in this order.
    settings |= {"CUDA_VISIBLE_DEVICES": ""} if job.device == "cpu" else {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
    settings = {name: value.replace("{threads}", str(job.threads)) for name, value in settings.items()}
    return settings | dict(framework.variables)
