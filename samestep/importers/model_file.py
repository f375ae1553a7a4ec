"""A model file: a list of layers and how to train them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from samestep import catalog
from samestep.data.schema import Input, Schema
from samestep.errors import BadInput, unknown
from samestep.importers.layers import Stack, Tables
from samestep.reading import Count, Positive, Record, Share, at, convert, read_toml
from samestep.worker.contract import Layer, Optimizer, walk
from samestep.worker.cost import parameters

MAX_PARAMETERS = 1_000_000_000


class Training(Record, frozen=True):
    data: str = ""
    optimizer: Literal["sgd", "adam"] = "sgd"
    learning_rate: Positive = 0.01
    momentum: Share = 0.0
    batch_size: Count = 128
    epochs: Count = 10


class Pretrained(Record, frozen=True):
    weights: str
    revision: str | None = None
    size: Count | None = None
    mean: tuple[float, ...] = (0.0,)
    deviation: tuple[Positive, ...] = (1.0,)
    frozen: bool = False


class _File(Record, frozen=True):
    input: Input
    layers: Tables
    about: str = ""
    training: dict[str, Any] | None = None
    pretrained: dict[str, Any] | None = None


@dataclass(frozen=True)
class Model:
    name: str
    file: Path
    about: str
    input: Input
    tables: Tables
    training: Training
    pretrained: Pretrained | None

    @property
    def optimizer(self) -> Optimizer:
        return Optimizer(self.training.optimizer, self.training.learning_rate, self.training.momentum)

    @property
    def frozen(self) -> bool:
        return bool(self.pretrained and self.pretrained.frozen)

    def layers(self, schema: Schema) -> tuple[Layer, ...]:
        """The layers with the shapes that they take on this data."""
        with at(self.file.name):
            layers = Stack(schema).place(self.tables, schema.shape)
            classifiers = [layer for layer in walk(layers) if layer.kind == "classifier"]
            if not layers or classifiers != [layers[-1]]:
                raise BadInput('the last layer, and no other, must be { kind = "classifier" }')
            if (count := parameters(layers)) > MAX_PARAMETERS:
                raise BadInput(f"{count:,} parameters are more than the limit of {MAX_PARAMETERS:,}")
        return layers


def load_model(name_or_file: str) -> Model:
    file = catalog.models().get(name_or_file.lower(), Path(name_or_file))
    if not file.is_file():
        raise unknown("model", name_or_file, catalog.models(), ", or give a TOML file")
    with at(file.name):
        content = convert(read_toml(file), _File)
        with at("[training]"):
            training = convert(content.training or {}, Training)
            if training.optimizer == "adam" and training.momentum:
                raise BadInput("`momentum` belongs to sgd; remove it, or choose that optimizer")
        with at("[pretrained]"):
            pretrained = None if content.pretrained is None else convert(content.pretrained, Pretrained)
    return Model(file.stem, file, content.about, content.input, content.layers, training, pretrained)
