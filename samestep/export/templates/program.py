"""Takes the place of samestep.graph.source in an exported project, whose functions are already written."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import model

from samestep.graph.records import Graph, Tensors


@dataclass(frozen=True)
class Program:
    """One of the two functions in model.py, with its shapes and its constants."""

    graph: Graph
    forward: Callable[..., Any]
    constants: Tensors


def _saved(name: str) -> dict[str, Any]:
    return json.loads(Path(__file__).with_name("graphs.json").read_text())[name]


def graph_of(name: str) -> Graph:
    """That of "loss" or of "predict"."""
    return Graph.from_json(_saved(name)["given"])


def program(graph: Graph) -> Program:
    saved = _saved("loss" if graph.loss else "predict")
    written = Graph.from_json(saved["written"])
    constants = {name: written.constants[name].astype(written.tensors[name].dtype) for name in saved["constants"]}
    return Program(written, model.loss if graph.loss else model.predict, constants)
