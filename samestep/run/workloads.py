"""From --model, --data and their like to workloads: each model with the data that it takes."""

import math
import re
from dataclasses import replace

from samestep import catalog, options
from samestep.data.choosing import choose
from samestep.data.dataset import Dataset, prepare
from samestep.data.source import Wanted
from samestep.errors import BadInput
from samestep.importers.model_file import Model, load_model
from samestep.importers.network import Network
from samestep.measure.case import Workload
from samestep.options import Options, counts, distinct, number, values


def choose_workloads(given: Options, training: bool = False) -> list[Workload]:
    """A timing doesn't depend on which column is the label, but a `training` must not guess it."""
    loaded = [load_model(choice) for choice in values(given, "model") or options.DEFAULT_MODELS]
    models = list({each.file.resolve(): each for each in loaded}.values())
    distinct("models", [model.name for model in models])
    sizes = counts(given, "batch_size")
    workloads, misfits, used = [], [], set()
    for model in models:
        for choice in values(given, "data") or [_own_data(model)]:
            dataset = _dataset(model, choice, given)
            if (kind := dataset.contents.schema.input) != model.input:
                complaint = f"{model.name} takes {model.input} data, but {dataset.name} is {kind} data"
                misfits.append((model.name, choice, ": ".join(filter(None, [complaint, dataset.contents.misfit]))))
                continue
            if training and dataset.contents.label_doubt:
                raise BadInput(f"{dataset.name}: {dataset.contents.label_doubt}")
            used |= {model.name, choice}
            network = model.network(dataset.contents.schema)
            workloads += [_workload(model, dataset, network, size, given) for size in sizes or [0]]
    for name, choice, complaint in misfits:  # what was asked for by name must be of use
        if choice not in used or (given.get("model") and name not in used):
            raise BadInput(complaint)
    distinct(
        "datasets",
        [each.dataset.name for each in workloads],
        [(each.model.name, each.batch_size) for each in workloads],
    )
    return workloads


def _workload(model: Model, dataset: Dataset, network: Network, size: int, given: Options) -> Workload:
    count, optimizer = dataset.train.count, model.training.optimizer_record()
    if size > count:
        raise BadInput(
            f"{dataset.name} has {count:,} training examples, fewer than a batch of {size:,}; lower --batch-size"
        )
    size = size or min(count, model.training.batch_size)
    optimizer = replace(optimizer, learning_rate=number(given, "learning_rate", 1e6) or optimizer.learning_rate)
    epochs = max(counts(given, "epochs"), default=0) or model.training.epochs_of(math.ceil(count / size))
    return Workload(model, dataset, network, optimizer, size, epochs, _seed(given))


def _seed(given: Options) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", seed := str(given.get("seed") or 0)):
        raise BadInput(f"--seed takes a whole number from 0 to 999,999,999, not {seed!r}")
    return int(seed)


def _own_data(model: Model) -> str:
    if not (data := model.training.data):
        raise BadInput(f"{model.name} has no data of its own; give it some with --data")
    return (
        data if data in catalog.datasets() or not (model.file.parent / data).exists() else str(model.file.parent / data)
    )


def _dataset(model: Model, choice: str, given: Options) -> Dataset:
    name, source = choose(choice, given.get("label"))
    return prepare(
        name, source, Wanted(model.input, model.pretrained.size if model.pretrained else None, model.regression)
    )
