"""A worker as the driver sees it: a typed front for the calls of samestep.worker.session."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import cache as remembered
from pathlib import Path
from typing import Any

import numpy as np

from samestep import cache
from samestep.contract import Array, Job, Weights
from samestep.errors import Failed, NoTiming
from samestep.running.channel import Channel
from samestep.running.cores import CAN_PIN, usable_cores
from samestep.specs.cost import training_flops
from samestep.specs.framework import Framework, load_framework
from samestep.worker import boot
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


@dataclass(frozen=True)
class Streamed:
    """A pass of a predictor over examples."""

    outputs: Array
    examples: int
    computing: float
    waiting: float  # seconds without input


class Worker:
    def __init__(
        self, channel: Channel, framework: Framework, job: Job, scratch: Path, deadline: float
    ) -> None:
        self.channel, self.job, self.scratch, self.deadline = channel, job, scratch, deadline
        started = self._call("start", folder=str(framework.folder), job=job)
        self.import_seconds: float = started["seconds"]
        self.versions: dict[str, str] = started["versions"]

    def build(self, problem: Problem, weights: Path, head: Sequence[int] = ()) -> float:
        """Make a new trainer, and return the seconds that the adapter took."""
        self._take(problem.job)
        return self._call(
            "build", 1, job=self.job, weights=str(weights), examples=problem.examples, head=head
        )

    def train(self, start: int, steps: int) -> Timed:
        return Timed(**self._call("train", steps, start=start, steps=steps))

    def save(self, path: Path) -> None:
        device = self._call("save", path=str(path))
        if device != self.job.device:
            raise Failed(
                f"the {self.job.device.upper()} was asked for, but the weights are on the {device.upper()}"
            )

    def weights(self) -> Weights:
        self.save(self.scratch / "weights.npz")
        return load_weights(self.scratch / "weights.npz")

    def build_predictor(self, job: Job, weights: Path) -> None:
        self._take(job)
        self._call("build_predictor", 1, job=self.job, weights=str(weights))

    def predict(self, examples: Examples) -> Streamed:
        path, size = self.scratch / "outputs.npy", self.job.batch_size
        seconds = self._call(
            "predict", 2 + examples.count // size, examples=examples, batch_size=size, path=str(path)
        )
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
        return self.channel.call(name, self.deadline + batches * each, **arguments)


@contextmanager
def start_worker(
    framework: Framework, python: Path, job: Job, deadline: float = DEADLINE
) -> Iterator[Worker]:
    """A fresh process with the framework imported, on `job.threads` cores of its own."""
    cores = usable_cores()[: job.threads] if CAN_PIN else []
    command = [str(python), "-I", "-B", boot.__file__, *map(str, cores)]
    with tempfile.TemporaryDirectory(prefix="samestep-") as folder:
        log = Path(folder, "worker.log")
        try:
            with closing(Channel(command, _environment(framework, job), log)) as channel:
                yield Worker(channel, framework, job, Path(folder), deadline)
        except NoTiming:
            if log.stat().st_size:
                shutil.copy(log, failure_log(framework))
            raise


def failure_log(framework: Framework) -> Path:
    """What the framework's last worker without a timing printed."""
    (cache.root() / "logs").mkdir(parents=True, exist_ok=True)
    return cache.root() / "logs" / f"{framework.label}.log"


@remembered
def reference_framework() -> Framework:
    return load_framework("numpy")


def reference_worker(job: Job) -> AbstractContextManager[Worker]:
    job = replace(job, style="tuned", recipe="", device="cpu", precision="fp64", threads=len(usable_cores()))
    return start_worker(reference_framework(), Path(sys.executable), job)


def _environment(framework: Framework, job: Job) -> Mapping[str, str]:
    """Only what is listed here reaches a worker: a stray XLA_FLAGS or ~/.keras must not change a timing."""
    home = cache.root() / "home"
    home.mkdir(parents=True, exist_ok=True)
    settings = dict.fromkeys(THREAD_SETTINGS, "{threads}") | framework.manifest.environment
    if job.recipe:
        settings |= framework.manifest.recipes[job.recipe].environment
    return {
        **{name: os.environ[name] for name in INHERITED if name in os.environ},
        "HOME": str(home),
        "CUDA_DEVICE_ORDER": "PCI_BUS_ID",  # as NVML numbers them
        **({"CUDA_VISIBLE_DEVICES": ""} if job.device == "cpu" else {}),
        **{name: value.replace("{threads}", str(job.threads)) for name, value in settings.items()},
    }
