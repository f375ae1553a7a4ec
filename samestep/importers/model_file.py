"""A model file: a list of layers and how to train them."""

import math
import zlib
from dataclasses import dataclass, replace
from functools import cache as remembered
from pathlib import Path
from typing import Any

import numpy as np

from samestep.data.choosing import choose
from samestep.data.dataset import Dataset, prepare
from samestep.data.schema import PADDING, Input, Schema
from samestep.data.source import Wanted
from samestep.errors import BadInput, unknown
from samestep.graph import operators as op
from samestep.graph.building import batch_input, build
from samestep.graph.cost import parameters
from samestep.graph.records import FLOAT, INT, Graph, Tensors
from samestep.importers.layers import Layer, Stack, Tables, walk
from samestep.importers.losses import CLASS_LOSSES, LOSSES
from samestep.importers.network import Frozen, Network
from samestep.importers.pretrained import Pretrained, pretrained_weights
from samestep.importers.training import MAX_PARAMETERS, Training
from samestep.reading import Record, at, convert
from samestep.worker.files import load_tensors


class _File(Record, frozen=True):
    input: Input
    layers: Tables
    about: str = ""
    loss: str = "cross_entropy"
    training: dict[str, Any] | None = None
    pretrained: dict[str, Any] | None = None


@dataclass(frozen=True)
class LayerModel:
    name: str
    file: Path
    about: str
    input: Input
    tables: Tables
    loss: str
    training: Training
    pretrained: Pretrained | None

    @property
    def place(self) -> str:
        return self.file.name

    @property
    def regression(self) -> bool:
        return self.loss not in CLASS_LOSSES

    @property
    def own_data(self) -> str:
        return self.training.data

    def dataset(self, choice: str, label: str | None, batch_size: int) -> Dataset:
        given = self.pretrained
        dataset = prepare(*choose(choice, label), Wanted(self.input, given.size if given else None, self.regression))
        dataset.expect(self.input)
        if not given:
            return dataset
        train, test = (
            replace(each, mean=given.mean, deviation=given.deviation) for each in (dataset.train, dataset.test)
        )
        return replace(dataset, train=train, test=test)

    def network(self, schema: Schema) -> Network:
        """With the shapes that it takes on this data."""
        with at(self.file.name):
            layers, graph = self.placed(schema, self.training.batch_size)
            if (count := parameters(graph)) > MAX_PARAMETERS:
                raise BadInput(f"{count:,} parameters are more than the limit of {MAX_PARAMETERS:,}")
            with at("[pretrained]"):
                file = pretrained_weights(self.pretrained, self.file.parent, layers) if self.pretrained else None
        frozen = None
        if self.pretrained and self.pretrained.frozen:
            head = replace(self, tables=self.tables[-1:], pretrained=None)
            features = next(node.inputs[0] for node in graph.nodes if node.outputs == graph.outputs)
            frozen = Frozen(features, head.network(Schema("table", layers[-1].input, schema.classes)))
        return Network(
            remembered(lambda size: self.placed(schema, size)[1]),
            lambda seed: _usual_weights(layers, seed) | (load_tensors(file) if file else {}),
            [*map(_identity, walk(layers)), *[self.loss] * self.regression],
            self.loss,
            file.parent.name if file else "",
            frozen,
        )

    def placed(self, schema: Schema, batch_size: int) -> tuple[list[Layer], Graph]:
        if self.loss == "binary_cross_entropy" and schema.classes != 2:
            raise BadInput(f"binary_cross_entropy needs two classes, and the data has {schema.classes:,}")
        inputs = batch_input("inputs", (batch_size, *schema.shape), INT if schema.input == "text" else FLOAT)
        stack = Stack(schema, op.logical_not(op.equal(inputs, PADDING)) if schema.padded else None)
        layers: list[Layer] = []
        outputs = stack.place(self.tables, inputs, layers)
        if not layers or [layer for layer in walk(layers) if layer.kind == "classifier"] != layers[-1:]:
            raise BadInput('the last layer, and no other, must be { kind = "classifier" }')
        labels = batch_input("labels", *(((batch_size,), INT) if schema.classes > 2 else (outputs.shape, FLOAT)))
        loss = LOSSES["binary_cross_entropy" if schema.classes == 2 else self.loss](outputs, labels)
        return layers, build([outputs], loss, stack.updates)


def layer_model(file: Path, table: dict[str, Any]) -> LayerModel:
    content = convert(table, _File)
    if (loss := content.loss.lower()) not in LOSSES:
        raise unknown("loss", content.loss, LOSSES)
    with at("[training]"):
        training = convert(content.training or {}, Training)
        training.optimizer_record()
    with at("[pretrained]"):
        pretrained = None if content.pretrained is None else convert(content.pretrained, Pretrained)
    return LayerModel(file.stem, file, content.about, content.input, content.layers, loss, training, pretrained)


def _identity(layer: Layer) -> dict[str, object]:
    """Only what is set, so that a new field changes no old model's."""
    inside = {"layers": len(layer.layers), "shortcut": len(layer.shortcut), "settings": None}
    return {name: value for name, value in (vars(layer) | layer.settings | inside).items() if value}


def _usual_weights(layers: list[Layer], seed: int) -> Tensors:
    """LeCun's uniform kernels, biases of zero but for an LSTM's forget gate, and norms that change nothing."""
    weights = {}
    for layer in walk(layers):
        random = np.random.default_rng([seed, zlib.crc32(layer.name.encode())])
        for role, shape in layer.weights.items():
            if len(shape) > 1:
                limit = 0.1 if role == "table" else math.sqrt(3 / math.prod(shape[:-1]))
                weights[f"{layer.name}.{role}"] = (2 * random.random(shape, np.float32) - 1) * np.float32(limit)
            else:
                weights[f"{layer.name}.{role}"] = np.full(shape, role in ("scale", "variance"), np.float32)
        if layer.kind == "lstm":
            weights[f"{layer.name}.bias"].reshape(4, -1)[1] = 1
    return weights
