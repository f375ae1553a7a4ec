from dataclasses import dataclass

import msgspec
import numpy as np
import pytest

from samestep.data.choosing import choose
from samestep.data.dataset import Dataset, prepare
from samestep.data.source import Wanted


@dataclass
class Loaded:
    dataset: Dataset

    def __post_init__(self):
        self.schema, self.classes = self.dataset.contents.schema, self.dataset.contents.class_names
        self.notes = "\n".join(self.dataset.contents.notes)
        train, test = self.dataset.train, self.dataset.test
        self.train, self.train_labels = np.load(train.files["inputs"]), np.load(train.files["labels"])
        self.test, self.test_labels = np.load(test.files["inputs"]), np.load(test.files["labels"])
        self.inputs = np.concatenate([self.train, self.test])
        self.names = [self.classes[label] for label in (*self.train_labels, *self.test_labels)] if self.classes else []

    def of(self, name):
        return self.inputs[np.array(self.names) == name]


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("SAMESTEP_CACHE", str(folder))
    return folder


@pytest.fixture
def load(tmp_path_factory):
    """Prepares a file or folder as `--data` does; `fields` go into a dataset file."""

    def load(path, input="table", side=None, label=None, regression=False, **fields):
        if fields:
            lines = [
                f"{key} = {msgspec.json.encode(value).decode()}" for key, value in {"path": str(path), **fields}.items()
            ]
            path = tmp_path_factory.mktemp("choices") / "mine.toml"
            path.write_text("\n".join(lines), encoding="utf-8")
        return Loaded(prepare(*choose(str(path), label), Wanted(input, side, regression)))

    return load


@pytest.fixture
def write(tmp_path):
    """Saves text, bytes, or rows as comma-separated lines."""

    def write(content, name="table.csv"):
        if isinstance(content, list):
            content = "".join(",".join(map(str, row)) + "\n" for row in content)
        file = tmp_path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return file

    return write
