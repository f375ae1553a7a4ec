"""A saved run: a pytest-benchmark JSON file, with samestep's own part under "samestep"."""

from dataclasses import dataclass
from pathlib import Path

import msgspec

from samestep.errors import BadInput
from samestep.results.machine import Machine
from samestep.results.records import Result, Verdict

FORMAT_VERSION = 1
STORAGE = Path(".benchmarks")


class Header(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    samestep_version: str
    mode: str
    complete: bool  # not cut short
    regressed: bool = False
    undecided: bool = False  # its gate could not decide
    max_latency_seconds: float | None = None  # that was asked of `infer`
    verdicts: dict[str, Verdict] = {}  # against the baseline, by the cases' full names
    notes: list[str] = []
    untimed: list[Result] = []  # pytest-benchmark's list can hold only cases with a timing

    @property
    def passed(self) -> bool:
        return not (self.regressed or self.undecided)


@dataclass(frozen=True)
class Run:
    file: Path | None  # none for a run that wasn't saved
    datetime: str
    machine: Machine
    header: Header
    results: list[Result]

    @property
    def number(self) -> str:
        """A file from elsewhere goes by its name."""
        stem = self.file.stem if self.file else ""
        return number if (number := stem.split("_")[0]).isdecimal() else stem

    def verdict(self, result: Result) -> Verdict | None:
        return self.header.verdicts.get(result.fullname)


class _Benchmark(msgspec.Struct):
    extra_info: Result


class _Document(msgspec.Struct):
    datetime: str
    machine_info: Machine
    benchmarks: list[_Benchmark]
    samestep: Header


def load_run(file: Path) -> Run:
    try:
        content = msgspec.json.decode(file.read_bytes())
    except OSError as error:
        raise BadInput(f"{file}: {error.strerror}") from None
    except msgspec.DecodeError as error:
        raise BadInput(f"{file} is cut short or is not JSON ({error})") from None
    own = content.get("samestep") if isinstance(content, dict) else None
    if not isinstance(own, dict) or not isinstance(version := own.get("format_version"), int):
        raise BadInput(f"{file} is not a run saved by `samestep run`, `samestep train` or `pytest benchmarks/`")
    if version > FORMAT_VERSION:
        raise BadInput(f"{file} has format {version}, and this samestep reads up to {FORMAT_VERSION}; upgrade it")
    try:
        document = msgspec.convert(content, _Document)
    except msgspec.ValidationError as error:
        raise BadInput(f"{file} is damaged: {error}") from None
    results = [benchmark.extra_info for benchmark in document.benchmarks] + document.samestep.untimed
    for result in results:
        if result.conditions and [len(each.lost) for each in result.conditions] != list(map(len, result.samples)):
            raise BadInput(f"{file} is damaged: the conditions of {result.name} don't match its samples")
    return Run(file, document.datetime, document.machine_info, document.samestep, results)


def saved_files(storage: Path = STORAGE) -> list[Path]:
    """Oldest first."""
    files = [file for file in storage.glob("*/*_*.json") if file.name.split("_")[0].isdecimal()]
    return sorted(files, key=lambda file: (int(file.name.split("_")[0]), file))


def find_run(choice: str, storage: Path = STORAGE) -> Run:
    """By file, or by its number or name in the storage."""
    if Path(choice).is_file():
        return load_run(Path(choice))
    for file in reversed(saved_files(storage)):
        number, _, name = file.stem.partition("_")
        if choice in (name, file.stem) or (choice.isdecimal() and int(choice) == int(number)):
            return load_run(file)
    numbers = [file.name.split("_")[0] for file in saved_files(storage)]
    saved = f"the newest saved are {', '.join(numbers[-5:])}" if numbers else f"{storage.name} holds none"
    raise BadInput(f"there is no run {choice!r}; give a file or a number ({saved})")
