"""The result of one case. Its fields are the `extra_info` of a saved run, so old ones must go on loading."""

import statistics
from typing import Annotated, Any, Literal

import msgspec

from samestep.cache import digest
from samestep.results.units import printable

Mode = Literal["verify", "sample", "full", "train", "infer"]
Task = Literal["train", "infer"]
Status = Literal["ok", "unavailable", "unsupported", "failed"]
Verdict = Literal["faster", "slower", "same", "unchanged", "inconclusive", "new", "changed", "vanished", "not selected"]
Seconds = Annotated[float, msgspec.Meta(gt=0)]
Fields = dict[str, Any]
"""Part of a Result."""
Share = Annotated[float, msgspec.Meta(ge=0, lt=1)]

MODES = {"sample": "projected from samples", "full": "measured by --full", "train": "measured by `samestep train`"}
SAMPLED = ("sample", "infer")
"""The modes whose cases are short enough to be timed again, and in turns."""
DISTURBED = 0.1  # the share of its cores that other programs may take before a timing is set aside
FEWEST_QUIET_ROUNDS = 3
FEWEST_TAIL_CALLS = 100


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

    lost: list[Share]  # for each round, the share that other programs took

    # Only in runs of 0.1.0 and 0.2.0, which also probed the machine
    job: str | None = None
    calibration_seconds: float | None = None
    virtual: bool | None = None
    handover_seconds: float | None = None
    squeeze: float | None = None


class Fingerprint(msgspec.Struct, frozen=True, kw_only=True):
    """Digests of what a timing depends on, beside the model and the settings."""

    system: str  # the machine, its kernel and drivers, and samestep's own part in a step
    adapter: str  # the framework's folder, with its pins
    interpreter: str  # with its packages, and whatever else the user's model reads
    model: str = ""  # the user's own modules, in the styles that run them


class Turn(msgspec.Struct, frozen=True, array_like=True):
    """Two neighbouring rounds, in seconds per step. A frozen body's pass is shared out among the steps."""

    own: Seconds
    other: Seconds
    lost: Share  # the larger of the two


class Pair(msgspec.Struct, frozen=True, kw_only=True):
    """Two processes that took turns."""

    against: str  # the other side's `Result.identity`
    rounds: Annotated[list[Turn], msgspec.Meta(min_length=1)]

    @classmethod
    def of(cls, own: "Result", other: "Result", against: str) -> "Pair":
        """From their results, of one process each."""
        times, lost = [], []
        for side in (own, other):
            share = side.extraction.seconds / (side.steps_per_epoch * side.epochs) if side.extraction else 0
            times.append([seconds + share for seconds in side.samples[0]])
            lost.append(side.conditions[0].lost if side.conditions else [0.0] * len(side.samples[0]))
        return cls(against=against, rounds=[Turn(a, b, max(c, d)) for a, b, c, d in zip(*times, *lost, strict=True)])

    @property
    def quiet_rounds(self) -> list[Turn]:
        """None at all, if there are too few to judge by."""
        quiet = [each for each in self.rounds if each.lost <= DISTURBED]
        return quiet if len(quiet) >= FEWEST_QUIET_ROUNDS else []


class Curves(msgspec.Struct, frozen=True, kw_only=True):
    """A whole training: one value for each time that it was tested."""

    seconds: list[float]  # of building, compiling and training so far, without the evaluations
    loss: list[float]
    test_accuracy: list[float] = []
    test_error: list[float] = []  # instead, where the label is a number
    test_loss: list[float] = []  # instead, where the model computes its own
    epochs: list[int] = []  # after which it was tested, where that was not every one

    @property
    def tested_epochs(self) -> list[int]:
        return self.epochs or list(range(1, len(self.loss) + 1))

    @property
    def score(self) -> str:
        return "error" if self.test_error else "loss" if self.test_loss else "accuracy"

    @property
    def scores(self) -> list[float]:
        return self.test_error or self.test_loss or self.test_accuracy


class Extraction(msgspec.Struct, frozen=True, kw_only=True):
    """The pass of a frozen body over every picture, before the classifier trains."""

    examples: int
    decode_seconds: float  # once for all frameworks
    seconds: float
    waiting_seconds: float  # the part of `seconds` without input
    projected: bool
    error: float  # of the features, against the reference's
    repeats: list[Seconds] = []  # where several processes made the pass, of which `seconds` is then the median

    @property
    def seconds_by_process(self) -> list[float]:
        return self.repeats or [self.seconds]


class Result(msgspec.Struct, frozen=True, kw_only=True):
    # The case. In serving, a call takes the place of a step
    task: Task = "train"
    framework: str
    title: str
    asked_version: str = ""
    model: str
    model_source: str = ""  # of the user's own, as --model takes it, without its folder
    added_packages: list[str] = []  # for its code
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
    changes: list[str] = []  # the recipe's rewrites and settings that touch this model, in words
    image: str = ""  # the container image's digest
    link: str = ""  # between emulated nodes; empty for real hosts
    hosts: str = ""  # a digest of the real hosts' names
    fingerprint: Fingerprint | None = None
    pinned: bool = True
    install_seconds: float | None = None
    install_bytes: int | None = None

    # The proof
    update_error: float | None = None
    worst_tensor: str = ""
    loss_error: float | None = None
    output_error: float | None = None
    tolerance: float | None = None
    attempts: int = 0  # the sets of weights that it took
    unchecked: list[str] = []  # the tensors whose gradients were too faint to verify

    # The timing
    samples: list[Annotated[list[Seconds], msgspec.Meta(min_length=1)]] = []  # per step: the rounds of each process
    conditions: list[Conditions] = []  # of each process, where they can be watched
    turns: list[Pair] = []  # with its baseline, another version or a close rival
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
    test_loss: float | None = None
    guessing: float | None = None  # the accuracy or error of always answering the training labels' commonest or middle
    target: float | None = None
    seconds_to_target: float | None = None

    # Serving. A whole training has the first two, at its own batch size and at a batch of one
    predictions_per_second: float | None = None
    latency_seconds: float | None = None
    p95_seconds: float | None = None
    p99_seconds: float | None = None
    calls: int = 0  # that were timed
    first_answer_seconds: float | None = None  # importing, loading or compiling, and the first call

    def __post_init__(self) -> None:
        """Names come from users' files, and go to terminals and spreadsheets."""
        for name in self.__struct_fields__:
            if isinstance(value := getattr(self, name), str) and not value.isprintable():
                msgspec.structs.force_setattr(self, name, printable(value))
        msgspec.structs.force_setattr(self, "notes", list(map(printable, self.notes)))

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
        name = f"{self.model}-{self.data}-b{self.batch_size}-{self.label}-{self.style}-{where}-{self.precision}"
        return f"{name}-infer" if self.task == "infer" else name

    @property
    def unit(self) -> str:
        """What is timed."""
        return "call" if self.task == "infer" else "step"

    @property
    def fullname(self) -> str:
        """What a baseline matches on: what is computed and its settings, not the version or the recipe."""
        return f"{self.name}-{self.digest}"

    @property
    def identity(self) -> str:
        """The same wherever the very same code ran on the very same system. Empty where that isn't known."""
        return digest(self.fullname, self.fingerprint, self.recipe) if self.fingerprint else ""

    @property
    def on_hosts(self) -> bool:
        """Runs of 0.1.0 and 0.2.0 say so only in a note."""
        return bool(self.hosts) or any(note.startswith("The nodes are real hosts") for note in self.notes)

    @property
    def hardware(self) -> str:
        """What it ran on, beyond what a run's machine says."""
        if self.on_hosts:
            return f"other hosts {self.hosts}".strip()
        return (
            f"emulated nodes with link {self.link}"
            if self.nodes > 1
            else self.gpu.card
            if self.gpu
            else "the machine's own cores"
        )

    def runs_like(self, other: "Result") -> bool:
        """On the same hardware, as far as both were timed."""
        return not (self.samples and other.samples) or self.hardware == other.hardware

    def turns_with(self, other: "Result") -> list[Pair]:
        return [pair for pair in self.turns if pair.against == other.identity]

    def with_latency(self) -> "Result":
        """Of a served case. Its rate follows from its median, so the two can't disagree."""
        seconds = self.step_seconds
        return msgspec.structs.replace(self, latency_seconds=seconds, predictions_per_second=self.batch_size / seconds)

    def with_epochs(self, epochs: int) -> "Result":
        return msgspec.structs.replace(self, epochs=epochs)

    @property
    def lost(self) -> float:
        """The share of the cores that other programs took from its least disturbed process."""
        return min((statistics.median(each.lost) for each in self.conditions), default=0)

    @property
    def noisy(self) -> bool:
        """Too noisy to rank."""
        return self.lost > DISTURBED

    @property
    def quiet_samples(self) -> list[list[float]]:
        """The processes that count: the undisturbed ones, if there are any."""
        processes = zip(self.samples, self.conditions, strict=False)
        return [rounds for rounds, each in processes if statistics.median(each.lost) <= DISTURBED] or self.samples

    @property
    def rounds(self) -> list[float]:
        return [sample for process in self.quiet_samples for sample in process]

    @property
    def step_seconds(self) -> float:
        """The median of a sample. Where every epoch was measured, the slow ones count too."""
        return (statistics.median if self.projected or self.task == "infer" else statistics.fmean)(self.rounds)

    @property
    def set_up_seconds(self) -> float:
        """Building, and what the first step took beyond the others."""
        return (self.build_seconds or 0) + max(0, (self.first_step_seconds or 0) - self.step_seconds)

    @property
    def share_of_peak(self) -> float | None:
        """The least that a step's plain products, or one reading of its batch, could take, over what it took."""
        if not (self.roofline and self.samples) or self.on_hosts:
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
    if (extraction := earlier.extraction) and later.extraction:
        repeats = extraction.seconds_by_process + later.extraction.seconds_by_process
        extraction = msgspec.structs.replace(extraction, seconds=statistics.median(repeats), repeats=repeats)
    samples = earlier.samples + later.samples
    both = msgspec.structs.replace(earlier, samples=samples, conditions=conditions, extraction=extraction)
    if not (earlier.calls and later.calls):
        return both
    counted = [each for each in (earlier, later) if not each.noisy] or [earlier, later]
    calls = [each.calls for each in counted]
    tails = {
        name: statistics.fmean([getattr(each, name) for each in counted], calls)
        for name in ("p95_seconds", "p99_seconds")
    }
    return msgspec.structs.replace(both, calls=sum(calls), **tails).with_latency()


def exit_status(results: list[Result]) -> int:
    """1 for a failed case, 2 if nothing could run."""
    statuses = {result.status for result in results}
    return 1 if "failed" in statuses else 0 if "ok" in statuses else 2
