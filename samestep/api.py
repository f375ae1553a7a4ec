"""Run cases and load runs from Python. docs/python.md has examples."""

import subprocess
import sys
import tempfile
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Literal, TypedDict, Unpack

import msgspec
import pandas as pd

from samestep import options
from samestep.errors import BadInput, unknown
from samestep.results.runs import Run, find_run, load_run, saved_files
from samestep.run.plan import Mode, Options, make_plan, values

__all__ = ["BadInput", "Selection", "load", "run"]

Name = str | PathLike[str]


class Selection(TypedDict, total=False):
    """The command's options, with underscores for hyphens."""

    framework: Name | Sequence[Name]
    model: Name | Sequence[Name]
    data: Name | Sequence[Name]
    label: str | int
    style: str | Sequence[str]
    threads: int | Sequence[int]
    device: str | Sequence[str]
    precision: str | Sequence[str]
    batch_size: int | Sequence[int]
    nodes: int | Sequence[int]
    hosts: str | Sequence[str]
    launcher: str
    link: str
    patience: float
    python: str | Sequence[str]
    container: bool
    deadline: float
    epochs: int
    repeat: int
    recipe: str
    resume: bool
    target: float
    output: Name


def run(mode: Literal["sample", "full", "train"] = "sample", **selection: Unpack[Selection]) -> pd.DataFrame:
    """Like `samestep run`, `run --full` or `train`: the run is saved too. Raises BadInput.

    A case without a timing is a row with its `status` and `reason`, not an exception.
    """
    modes: dict[Mode, list[str]] = {"sample": ["run"], "full": ["run", "--full"], "train": ["train"]}
    if mode not in modes:
        raise unknown("mode", mode, modes)
    known = {each.name: each for each in options.SELECT + (options.TRAIN if mode == "train" else options.RUN)}
    for name in selection.keys() - known.keys():
        raise unknown("option", name, known)
    make_plan(selection, mode)  # so that bad input is raised here
    arguments = [word for name in selection for word in _words(known[name], selection)]
    # In a process of its own, because pytest can't run twice in one, and the caller's threads would disturb timings.
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "run.json")
        command = [sys.executable, "-m", "samestep", *modes[mode], *arguments, f"--json={file}"]
        done = subprocess.run(command, stdout=subprocess.DEVNULL, check=False)
        if not file.exists():
            done.check_returncode()
        return _frame([load_run(file)])


def load(*runs: Name | int) -> pd.DataFrame:
    """A row for each case of saved runs, by file or number; by default, of the newest. Raises BadInput."""
    if not runs and not saved_files():
        raise BadInput("no run is saved in this folder yet; make one with `samestep run`")
    return _frame([find_run(str(choice)) for choice in runs or saved_files()[-1:]])


def _words(option: options.Option, given: Options) -> list[str]:
    if option.metavar is None:
        return [option.flag] if given[option.name] else []
    chosen = values(given, option.name) if option.repeatable else [given[option.name]]
    return [f"{option.flag}={value}" for value in chosen if value is not None]


def _frame(runs: list[Run]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "datetime": pd.Timestamp(each.datetime),
            "machine": str(each.machine),
            **msgspec.to_builtins(result),
            "step_seconds": result.step_seconds if result.samples else None,
            "training_seconds": result.training_seconds if result.samples else None,
            "share_of_limit": result.share_of_peak,
        }
        for each in runs
        for result in each.results
    )
