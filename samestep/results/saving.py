"""Saves a run in pytest-benchmark's place and format, whole or not at all, and without the host's name."""

import json
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec
import pytest_benchmark
from pytest_benchmark.stats import Stats
from pytest_benchmark.utils import get_commit_info, get_machine_id

from samestep import cache
from samestep.results.records import Result
from samestep.results.runs import Run, saved_files
from samestep.results.writing import write_whole

PARAMETERS = "framework", "model", "data", "style", "device", "threads", "nodes", "precision", "batch_size"
"""What --benchmark-group-by=param:NAME can name."""


def save_run(run: Run, storage: Path, name: str, copies: Sequence[Path]) -> tuple[Path | None, list[str]]:
    """The file in the storage, and what couldn't be written. One failure doesn't prevent the other files."""
    document, file, errors = _document(run), None, []
    try:
        file = store_run(
            storage / get_machine_id(), name or f"{datetime.fromisoformat(run.datetime):%Y%m%d_%H%M%S}", document
        )
    except OSError as error:
        errors.append(f"The run couldn't be saved: {error}. Make room, and repeat it with --resume.")
    for copy in copies:
        try:
            write_run(copy, document)
        except OSError as error:
            errors.append(f"{copy} couldn't be written: {error}.")
    return file, errors


def write_run(file: Path, document: dict[str, Any]) -> None:
    write_whole(file, json.dumps(document, indent=1).encode())


def store_run(folder: Path, name: str, document: dict[str, Any]) -> Path:
    """Under the next number of the storage that holds `folder`, as pytest-benchmark names its files."""
    with cache.lock(folder.parent / ".numbers"):
        last = max((int(file.name.split("_")[0]) for file in saved_files(folder.parent)), default=0)
        write_run(file := folder / f"{last + 1:04}_{name}.json", document)
    return file


def benchmark_names(result: Result) -> dict[str, Any]:
    """What pytest-benchmark calls a case, and groups it by."""
    return {
        "group": f"{result.model} on {result.data}" + (", serving" if result.task == "infer" else ""),
        "name": result.name,
        "fullname": result.fullname,
        "params": {name: getattr(result, name) for name in PARAMETERS},
        "param": result.name,
    }


def _document(run: Run) -> dict[str, Any]:
    commit = get_commit_info("unnamed")
    return {
        "machine_info": msgspec.to_builtins(run.machine),
        "commit_info": {key: commit.get(key) for key in ("id", "time", "dirty")},  # not the folder's or branch's name
        "benchmarks": [_benchmark(result) for result in run.results if result.samples],
        "datetime": run.datetime,
        "version": pytest_benchmark.__version__,
        "samestep": msgspec.to_builtins(run.header),
    }


def _benchmark(result: Result) -> dict[str, Any]:
    stats = Stats()
    stats.data = result.rounds
    return benchmark_names(result) | {
        "extra_info": msgspec.to_builtins(result),
        "options": {"timer": "worker_clock", "disable_gc": False, "warmup": True},
        "stats": stats.as_dict() | {"data": stats.data, "iterations": 1},
    }
