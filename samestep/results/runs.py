"""A saved run: a pytest-benchmark JSON file, with samestep's own part under "samestep"."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from samestep import cache
from samestep.errors import BadInput
from samestep.results.machine import Machine
from samestep.results.records import Result, Verdict
from samestep.results.writing import write_whole

FORMAT_VERSION = 1
STORAGE = Path(".benchmarks")


class Header(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    samestep_version: str
    mode: str
    complete: bool  # not cut short
    regressed: bool = False
    verdicts: dict[str, Verdict] = {}  # against the baseline, by the cases' full names
    notes: list[str] = []
    untimed: list[Result] = []  # pytest-benchmark's list can hold only cases with a timing


@dataclass(frozen=True)
class Run:
    file: Path
    datetime: str
    machine: Machine
    header: Header
    results: list[Result]

    @property
    def number(self) -> str:
        """A file from elsewhere goes by its name."""
        number = self.file.stem.split("_")[0]
        return number if number.isdecimal() else self.file.stem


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


def write_run(file: Path, document: dict[str, Any]) -> None:
    write_whole(file, json.dumps(document, indent=1).encode())


def store_run(folder: Path, name: str, document: dict[str, Any]) -> Path:
    """Under the next number of the storage that holds `folder`, as pytest-benchmark names its files."""
    with cache.lock(folder.parent / ".numbers"):
        last = max((int(file.name.split("_")[0]) for file in saved_files(folder.parent)), default=0)
        write_run(file := folder / f"{last + 1:04}_{name}.json", document)
    return file
