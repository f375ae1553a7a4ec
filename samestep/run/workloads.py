"""From --model, --data and their like to workloads: each model with the data that it takes."""

import itertools
import math
import os
import re
import sys
from dataclasses import replace
from functools import cache as remembered

from samestep import catalog, options
from samestep.data.dataset import Dataset, Misfit
from samestep.errors import BadInput
from samestep.importers.loading import load_model
from samestep.importers.network import Model, Network
from samestep.launch.launchers import Places
from samestep.measure.case import Workload
from samestep.options import Options, counts, distinct, number, values
from samestep.results.records import Task
from samestep.results.units import printable


def choose_workloads(
    given: Options, training: bool = False, places: Places | None = None, task: Task = "train"
) -> list[Workload]:
    """A timing doesn't depend on which column is the label, but a `training` must not guess it.

    Models are imported here, and the users' code runs in `places`.
    """
    packages = options.entries(given, "with")
    chosen = {os.path.realpath(catalog.models().get(each.lower(), each)): each for each in values(given, "model")}
    models = [load_model(each, packages, places, _announce) for each in chosen.values() or options.DEFAULT_MODELS]
    distinct("models", [model.name for model in models])
    sizes, seed, serving = counts(given, "batch_size"), _seed(given), task == "infer"
    workloads, misfits, used = [], [], set()
    for model in models:
        networks = remembered(model.network)
        for choice, size in itertools.product(
            values(given, "data") or [_own_data(model)], [0] if serving else sizes or [0]
        ):
            try:
                dataset = model.dataset(choice, given.get("label"), size or model.training.batch_size)
            except Misfit as misfit:
                misfits.append((model.name, choice, f"{model.name} {misfit}"))
                continue
            if training and dataset.contents.label_doubt:
                raise BadInput(f"{dataset.name}: {dataset.contents.label_doubt}")
            used |= {model.name, choice}
            workload = _workload(model, dataset, networks(dataset.contents.schema), size, seed, given)
            workloads += _served(workload, sizes) if serving else [workload]
    for name, choice, complaint in misfits:  # what was asked for by name must be of use
        if choice not in used or (given.get("model") and name not in used):
            raise BadInput(complaint)
    if packages and not any(each.network.original for each in workloads):
        raise BadInput("--with adds packages for a model's own code; give one, as in --model net.py:make")
    distinct(
        "datasets",
        [each.dataset.name for each in workloads],
        [(each.model.name, each.batch_size) for each in workloads],
    )
    return workloads


def _announce(text: str) -> None:
    """An import can take a minute, before there is any run whose progress could be shown."""
    print(f"{printable(text)} …", file=sys.stderr)


def _workload(model: Model, dataset: Dataset, network: Network, size: int, seed: int, given: Options) -> Workload:
    count, optimizer = dataset.train.count, model.training.optimizer_record()
    if size > count:
        raise BadInput(
            f"{dataset.name} has {count:,} training examples, fewer than a batch of {size:,}; lower --batch-size"
        )
    size = size or min(count, model.training.batch_size)
    optimizer = replace(optimizer, learning_rate=number(given, "learning_rate", 1e6) or optimizer.learning_rate)
    epochs = max(counts(given, "epochs"), default=0) or model.training.epochs_of(math.ceil(count / size))
    return _checked(Workload(model, dataset, network, optimizer, size, epochs, seed))


def _served(trained: Workload, sizes: list[int]) -> list[Workload]:
    """A call's examples are drawn at random, so a batch may be larger than the data."""
    usual = [trained.network.fixed_batch] if trained.network.fixed_batch else options.SERVED_BATCHES
    return [_checked(replace(trained, batch_size=size, task="infer")) for size in sizes or usual]


def _checked(workload: Workload) -> Workload:
    """A size that the model can't take is bad input, and not a failed case."""
    network, size = workload.network, workload.batch_size
    if network.fixed_batch not in (0, size):
        raise BadInput(
            f"{workload.model.name} was exported for batches of {network.fixed_batch:,}, not {size:,}; "
            "keep that size, or export it with a dynamic batch axis"
        )
    network.graph_for(size)
    return workload


def _seed(given: Options) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", seed := str(given.get("seed") or 0)):
        raise BadInput(f"--seed takes a whole number from 0 to 999,999,999, not {seed!r}")
    return int(seed)


def _own_data(model: Model) -> str:
    if not (data := model.own_data):
        raise BadInput(f"{model.name} has no data of its own; give it some with --data")
    return (
        data if data in catalog.datasets() or not (model.file.parent / data).exists() else str(model.file.parent / data)
    )
