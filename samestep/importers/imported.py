"""A model from another framework. An importer reads it, and its loss and its data are added here."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache as remembered
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from samestep import cache
from samestep.data import generated
from samestep.data.dataset import Dataset
from samestep.data.named import LABELS, Intake
from samestep.data.schema import Schema
from samestep.errors import BadInput
from samestep.graph import forms
from samestep.graph.building import batch_input, build
from samestep.graph.cost import parameters
from samestep.graph.forms.recovering import recovered
from samestep.graph.operators import reshape
from samestep.graph.records import FLOAT, INT, Array, Graph, Tensors
from samestep.graph.rewriting import values_of
from samestep.importers.losses import Objective, objective
from samestep.importers.network import Network, Original
from samestep.importers.training import MAX_PARAMETERS, Training
from samestep.reading import at, convert
from samestep.worker.contract import COUNTED, PENALTY, Origin

USUAL_TRAINING = {"optimizer": "adamw", "learning_rate": 1e-3}
USUAL_BATCH = 32  # where no batch came with the model


@dataclass(frozen=True)
class Imported:
    """What an importer gives."""

    graph_for: Callable[[int], Graph]  # by `building.forward`, or with the model's own loss. The first output counts
    weights: Callable[[], Tensors]  # the graph's, and whatever else the user's object needs to load them
    content: str  # changes with those weights, and with the code behind them
    inputs: Tensors | None = None  # one batch, in the graph's types; made up where there is none
    targets: Array | None = None
    batch_size: int = USUAL_BATCH  # of those, or the one that the file was written for
    fixed_batch: bool = False  # so that it trains at no other size
    loss: str = ""  # where the source names one
    channels_last: bool = False  # in its pictures, and for the classes of each pixel
    aliases: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    original: Original | None = None
    onnx: Origin | None = None


@dataclass(frozen=True)
class ImportedModel:
    """It is imported when it is first used."""

    name: str
    file: Path
    place: str  # as the user wrote it
    read: Callable[[], Imported]
    about: str = ""
    loss: str = ""
    settings: Mapping[str, Any] = field(default_factory=dict)  # its `[training]`

    @cached_property
    def imported(self) -> Imported:
        with at(self.place):
            return self.read()

    @cached_property
    def training(self) -> Training:
        return convert({**USUAL_TRAINING, "batch_size": self.imported.batch_size, **self.settings}, Training)

    @property
    def own_data(self) -> str:
        return self.settings.get("data", generated.NAME)

    def dataset(self, choice: str, label: str | None, batch_size: int) -> Dataset:
        from samestep.data.adapting import adapted

        if choice == generated.NAME:
            return generated.generated(self._intake, batch_size)
        return adapted(self._intake, choice, label)

    def network(self, schema: Schema) -> Network:
        return self._network

    @cached_property
    def _network(self) -> Network:
        imported, aim, graph_for = self.imported, self._objective, remembered(self._graph_for)
        graph, loss, axis = graph_for(imported.batch_size), aim.loss if aim else "", aim.axis if aim else 1
        with at(self.place):
            if not graph.parameters:
                raise BadInput("no gradient reaches any of its weights, so there is nothing to train")
            if (count := parameters(graph)) > MAX_PARAMETERS:
                raise BadInput(f"{count:,} parameters are more than the limit of {MAX_PARAMETERS:,}")
        if original := imported.original:
            original = replace(original, origin=replace(original.origin, loss=loss, class_axis=axis))
        return Network(
            graph_for,
            lambda seed: imported.weights(),
            cache.digest(graph.to_json()),
            loss,
            pretrained=imported.content,
            class_axis=axis,
            aliases=imported.aliases,
            notes=imported.notes,
            original=original,
            onnx=imported.onnx,
            fixed_batch=imported.batch_size * imported.fixed_batch,
        )

    def _graph_for(self, size: int) -> Graph:
        imported, aim = self.imported, self._objective
        with at(self.place if size == imported.batch_size else f"{self.place} at a batch of {size:,}"):
            graph = imported.graph_for(size)
            if not aim:
                return recovered(graph)
            values = values_of(graph)
            outputs = [values[name] for name in graph.outputs if name not in (PENALTY, COUNTED)]
            # In a batch of one, a model that squeezes its output loses the first axis too.
            outputs[0] = reshape(outputs[0], shape=(size, *self._given.shape(self._given.outputs[0])[1:]))
            targets = batch_input(LABELS, (size, *aim.targets.shape[1:]), aim.targets.dtype.name)
            updates = {values[old]: values[new] for old, new in graph.updates.items()}
            extras = {name: values[name] for name in graph.outputs}
            loss = forms.add(aim.of(outputs[0], targets, extras.get(COUNTED)), extras.get(PENALTY, 0))
            return recovered(build(outputs, loss, updates))

    @cached_property
    def _given(self) -> Graph:
        return self.imported.graph_for(self.imported.batch_size)

    @cached_property
    def _objective(self) -> Objective | None:
        imported, graph = self.imported, self._given
        loss = self.loss or imported.loss
        with at(self.place):
            if graph.loss and self.loss:
                raise BadInput("it computes its own loss; remove `loss`, or return targets")
            if graph.loss:
                return None
            if LABELS in graph.inputs:
                raise BadInput(f"an input is called {LABELS}, as the targets are; rename it, or return no targets")
            shape = graph.shape(graph.outputs[0])
            if shape[:1] != (imported.batch_size,) or graph.tensors[graph.outputs[0]].dtype != FLOAT:
                raise BadInput(f"its output should be floats whose first axis counts the examples, but is {shape}")
            targets = _made_up_targets(shape, loss, imported) if imported.targets is None else imported.targets
            return objective(shape, targets, loss, imported.channels_last)

    @cached_property
    def _intake(self) -> Intake:
        imported, aim, limits = self.imported, self._objective, index_limits(self._given)
        batch = imported.inputs or _made_up_inputs(self._given, index_limits(self._given, ("narrow", "split")))
        for name, rows in limits.items():
            if batch[name].max() >= rows:
                raise BadInput(
                    f"{self.place}: {name} holds {batch[name].max():,}, but indexes a table of {rows:,} rows"
                )
        targets = {LABELS: aim.targets} if aim else {}
        return Intake(batch | targets, limits, aim.classes if aim else 0, imported.channels_last)


def index_limits(graph: Graph, also_through: tuple[str, ...] = ()) -> dict[str, int]:
    """For each input that is looked up in a table, as it is or counted from the end, that table's rows."""
    sources, limits = {name: name for name in graph.inputs}, dict[str, int]()
    for node in graph.nodes:
        if node.operator in ("reshape", "transpose", "cast", "where", *also_through) and node.inputs[-1] in sources:
            sources |= dict.fromkeys(node.outputs, sources[node.inputs[-1]])
        if node.operator == "gather" and (name := sources.get(node.inputs[1])):
            rows = graph.shape(node.inputs[0])[node.settings["axis"]]
            limits[name] = min(rows, limits.get(name, rows))
    return limits


def _made_up_inputs(graph: Graph, limits: Mapping[str, int]) -> Tensors:
    """Tokens are any but 0, which pads them where there is a mask: an input of that name, or of bool."""
    random, batch = np.random.default_rng(0), {}
    masks = [name for name in graph.inputs if "mask" in name.lower() or graph.tensors[name].dtype == "bool"]
    shares = np.linspace(1, 0.5, graph.batch_size)
    for name in graph.inputs:
        shape, dtype = graph.shape(name), graph.tensors[name].dtype
        padded = len(shape) > 1 and (name in masks or any(graph.shape(each) == shape for each in masks))
        real = np.arange(shape[-1]) < shares.reshape(-1, *[1] * (len(shape) - 1)) * shape[-1] if padded else True
        if name in limits and name not in masks:
            values: Array = random.integers(limits[name] > 2, limits[name], shape)
        else:
            values = np.ones(shape) if name in masks or dtype != FLOAT else random.standard_normal(shape)
        batch[name] = (values * real).astype(dtype)
    return batch


def _made_up_targets(outputs: tuple[int, ...], loss: str, imported: Imported) -> Array:
    """A row of several outputs is taken for the scores of classes, and anything else for numbers to predict."""
    random = np.random.default_rng(0)
    if loss == "cross_entropy" or (not loss and len(outputs) == 2 and outputs[1] > 1):
        axis = 1 if len(outputs) > 3 and not imported.channels_last else len(outputs) - 1
        return random.integers(outputs[axis], size=outputs[:axis] + outputs[axis + 1 :]).astype(INT)
    return (random.random(outputs).round() if loss == "binary_cross_entropy" else random.normal(size=outputs)).astype(
        FLOAT
    )
