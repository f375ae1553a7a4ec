"""The result of one case. Its fields are the `extra_info` of a saved run, so old ones must go on loading."""

import statistics
from typing import Annotated, Any, Literal

import msgspec

Mode = Literal["verify", "sample", "full", "train"]
Status = Literal["ok", "unavailable", "unsupported", "failed"]
Verdict = Literal["faster", "slower", "same", "inconclusive", "new", "changed", "vanished", "not selected"]
Seconds = Annotated[float, msgspec.Meta(gt=0)]
Fields = dict[str, Any]
"""Part of a Result."""


class GpuUse(msgspec.Struct, frozen=True, kw_only=True):
    """From NVML. A card that doesn't report a figure leaves it None."""

    card: str
    driver: str
    shared: bool = False  # another program computed on the card
    peak_memory_bytes: int | None = None
    utilisation: float | None = None  # the share of the time in which a kernel ran
    joules_per_step: float | None = None


class Roofline(msgspec.Struct, frozen=True, kw_only=True):
    """The machine's best on the case's cores, measured in the same run."""

    flops_per_second: float
    bytes_per_second: float


class Conditions(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The state of the machine while one process was timed."""

    lost: list[Annotated[float, msgspec.Meta(ge=0, lt=1)]]  # for each round, the share that other programs took

    # Only in runs of 0.1.0 and 0.2.0, which also probed the machine
    job: str | None = None
    calibration_seconds: float | None = None
    virtual: bool | None = None
    handover_seconds: float | None = None
    squeeze: float | None = None


class Curves(msgspec.Struct, frozen=True, kw_only=True):
    """A whole training: one value for each time that it was tested."""

    seconds: list[float]  # of building, compiling and training so far, without the evaluations
    loss: list[float]
    test_accuracy: list[float] = []
    test_error: list[float] = []  # instead, where the label is a number
    epochs: list[int] = []  # after which it was tested, where that was not every one

    @property
    def tested_epochs(self) -> list[int]:
        return self.epochs or list(range(1, len(self.loss) + 1))

    @property
    def score(self) -> str:
        return "error" if self.test_error else "accuracy"

    @property
    def scores(self) -> list[float]:
        return self.test_error or self.test_accuracy


class Extraction(msgspec.Struct, frozen=True, kw_only=True):
    """The pass of a frozen body over every picture, before the classifier trains."""

    examples: int
    decode_seconds: float  # once for all frameworks
    seconds: float
    waiting_seconds: float  # the part of `seconds` without input
    projected: bool
    error: float  # of the features, against the reference's


class Result(msgspec.Struct, frozen=True, kw_only=True):
    # The case
    framework: str
    title: str
    asked_version: str = ""
    model: str
    data: str
    style: str
    device: str
    threads: int
    nodes: int = 1
    precision: str
    batch_size: int
    digest: str  # of the layers, optimizer, batch size and examples
    parameters: int
    flops_per_step: int
    input_bytes_per_step: int = 0
    steps_per_epoch: int
    epochs: int
    learning_rate: float | None = None
    seed: int = 0

    # How it ended
    status: Status = "ok"
    reason: str = ""
    notes: list[str] = []
    version: str = ""
    versions: dict[str, str] = {}
    packages: list[str] = []
    recipe: str = ""
    recipe_about: str = ""
    image: str = ""  # the container image's digest
    link: str = ""  # between emulated nodes; empty for real hosts
    pinned: bool = True
    install_seconds: float | None = None
    install_bytes: int | None = None

    # The proof
    update_error: float | None = None
    worst_tensor: str = ""
    loss_error: float | None = None
    tolerance: float | None = None
    attempts: int = 0  # the sets of weights that it took
    unchecked: list[str] = []  # the tensors whose gradients were too faint to verify

    # The timing
    samples: list[Annotated[list[Seconds], msgspec.Meta(min_length=1)]] = []  # per step: the rounds of each process
    conditions: list[Conditions] = []  # of each process, where they can be watched
    projected: bool = True
    steps_per_round: int = 0
    cores_busy: float | None = None
    peak_rss_bytes: int | None = None
    import_seconds: float | None = None
    build_seconds: float | None = None
    first_step_seconds: float | None = None  # with whatever it compiles
    bytes_per_step: float | None = None  # sent by one node
    roofline: Roofline | None = msgspec.field(default=None, name="limit")
    gpu: GpuUse | None = None
    extraction: Extraction | None = None

    # A whole training
    curves: Curves | None = None
    test_accuracy: float | None = None
    test_error: float | None = None  # the root of the mean squared error, or under that loss the mean absolute one
    guessing: float | None = None  # the accuracy or error of always answering the training labels' commonest or middle
    target: float | None = None
    seconds_to_target: float | None = None
    predictions_per_second: float | None = None
    latency_seconds: float | None = None

    @property
    def label(self) -> str:
        return f"{self.framework}=={self.asked_version}" if self.asked_version else self.framework

    @property
    def framework_name(self) -> str:
        """For people: a version is named only where it was asked for."""
        return f"{self.title} {self.asked_version}".strip()

    @property
    def name(self) -> str:
        """What `pytest -k` matches."""
        where = f"{self.device}-{self.threads}t" + (f"-{self.nodes}n" if self.nodes > 1 else "")
        return f"{self.model}-{self.data}-b{self.batch_size}-{self.label}-{self.style}-{where}-{self.precision}"

    @property
    def fullname(self) -> str:
        """What a baseline matches on: what is computed and its settings, not the version or the recipe."""
        return f"{self.name}-{self.digest}"

    @property
    def rounds(self) -> list[float]:
        return [sample for process in self.samples for sample in process]

    @property
    def step_seconds(self) -> float:
        """The median of a sample. Where every epoch was measured, the slow ones count too."""
        return (statistics.median if self.projected else statistics.fmean)(self.rounds)

    @property
    def share_of_peak(self) -> float | None:
        """The least that a step's plain products, or one reading of its batch, could take, over what it took."""
        if not (self.roofline and self.samples):
            return None
        bounds = (
            self.flops_per_step / self.roofline.flops_per_second,
            self.input_bytes_per_step / self.roofline.bytes_per_second,
        )
        return max(bounds) / self.step_seconds

    @property
    def training_seconds(self) -> float:
        """Every step of every epoch, and a frozen body's one pass."""
        return self.step_seconds * self.steps_per_epoch * self.epochs + (
            self.extraction.seconds if self.extraction else 0
        )


def merged(earlier: Result, later: Result) -> Result:
    """One case with the processes of both."""
    conditions = earlier.conditions + later.conditions if earlier.conditions and later.conditions else []
    return msgspec.structs.replace(earlier, samples=earlier.samples + later.samples, conditions=conditions)


def exit_status(results: list[Result]) -> int:
    """1 for a failed case, 2 if nothing could run."""
    statuses = {result.status for result in results}
    return 1 if "failed" in statuses else 0 if "ok" in statuses else 2
