"""Run cases and load runs from Python. docs/usage.md has examples."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from typing import Literal, TypedDict, Unpack

import msgspec
import pandas as pd

from samestep import options
from samestep.errors import BadInput, unknown
from samestep.report.running import run_with_progress
from samestep.results.runs import Run, find_run, saved_files
from samestep.run.plan import make_plan

__all__ = ["BadInput", "Selection", "load", "run"]

Name = str | PathLike[str]
_OPTIONS = {
    **dict.fromkeys(("sample", "full"), options.SELECT + options.RUN),
    "train": options.SELECT + options.TRAIN,
    "infer": options.ONE_NODE + options.INFER,
}


class Selection(TypedDict, total=False):
    """The command's options, with underscores for hyphens."""

    framework: Name | Sequence[Name]
    model: Name | Sequence[Name]
    with_: str | Sequence[str]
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
    max_latency: float
    calls: int


def run(mode: Literal["sample", "full", "train", "infer"] = "sample", **selection: Unpack[Selection]) -> pd.DataFrame:
    """Like `samestep run`, `run --full`, `train` or `infer`: the run is saved too. Raises BadInput.

    A case without a timing is a row with its `status` and `reason`, not an exception. After a signal,
    or a crash outside any case, what was measured is saved, and KeyboardInterrupt or RuntimeError is raised.
    """
    if mode not in _OPTIONS:
        raise unknown("mode", mode, _OPTIONS)
    known = [each.name for each in _OPTIONS[mode]]
    given = {name.removesuffix("_"): value for name, value in selection.items()}  # `with` is Python's own word
    for name in given.keys() - known:
        raise unknown("option", name, known)
    finished = run_with_progress(make_plan(given, mode))
    if finished.interrupted:
        raise KeyboardInterrupt
    if finished.errors:
        raise RuntimeError("\n".join(finished.errors))
    timed_first = sorted(finished.results, key=lambda result: not result.samples)  # as a saved run has them
    return _frame([replace(finished, results=timed_first)])


def load(*runs: Name | int) -> pd.DataFrame:
    """A row for each case of saved runs, by file or number; by default, of the newest. Raises BadInput."""
    if not runs and not saved_files():
        raise BadInput("no run is saved in this folder yet; make one with `samestep run`")
    return _frame([find_run(str(choice)) for choice in runs or saved_files()[-1:]])


def _frame(runs: list[Run]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "datetime": pd.Timestamp(each.datetime),
            "machine": str(each.machine),
            **msgspec.to_builtins(result),
            "step_seconds": result.step_seconds if result.samples else None,
            "training_seconds": result.training_seconds if result.samples and result.task == "train" else None,
            "share_of_limit": result.share_of_peak,
            "noisy": result.noisy,
        }
        for each in runs
        for result in each.results
    )
