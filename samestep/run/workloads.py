"""From --model, --data and their like to workloads: each model with the data that it takes."""

from samestep import catalog, options
from samestep.data.choosing import choose
from samestep.data.dataset import Dataset, prepare
from samestep.data.source import Wanted
from samestep.errors import BadInput
from samestep.importers.model_file import Model, load_model
from samestep.importers.pretrained import pretrained_weights
from samestep.measure.case import Workload
from samestep.options import Options, counts, distinct, values


def choose_workloads(given: Options, training: bool = False) -> list[Workload]:
    """A timing doesn't depend on which column is the label, but a `training` must not guess it."""
    loaded = [load_model(choice) for choice in values(given, "model") or options.DEFAULT_MODELS]
    models = list({each.file.resolve(): each for each in loaded}.values())
    distinct("models", [model.name for model in models])
    sizes, epochs = counts(given, "batch_size"), max(counts(given, "epochs"), default=0)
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
            layers = model.layers(dataset.contents.schema)
            pretrained = pretrained_weights(model, layers) if model.pretrained else None
            for size in sizes or [model.training.batch_size]:
                if size > dataset.train.count:
                    raise BadInput(
                        f"{dataset.name} has {dataset.train.count:,} training examples, "
                        f"fewer than a batch of {size:,}; lower --batch-size"
                    )
                workloads.append(Workload(model, dataset, layers, size, epochs or model.training.epochs, pretrained))
    for name, choice, complaint in misfits:  # what was asked for by name must be of use
        if choice not in used or (given.get("model") and name not in used):
            raise BadInput(complaint)
    distinct(
        "datasets",
        [each.dataset.name for each in workloads],
        [(each.model.name, each.batch_size) for each in workloads],
    )
    return workloads


def _own_data(model: Model) -> str:
    if not (data := model.training.data):
        raise BadInput(f"{model.name} has no data of its own; give it some with --data")
    return (
        data if data in catalog.datasets() or not (model.file.parent / data).exists() else str(model.file.parent / data)
    )


def _dataset(model: Model, choice: str, given: Options) -> Dataset:
    name, source = choose(choice, given.get("label"))
    return prepare(name, source, Wanted(model.input, model.pretrained.size if model.pretrained else None))
