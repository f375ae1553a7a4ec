"""`samestep list`."""

import math
from collections.abc import Iterator
from typing import Any

from rich.console import Console

from samestep import catalog
from samestep.environments.manifest import load_framework
from samestep.graph.cost import forward_flops, parameters, training_flops
from samestep.graph.records import Graph
from samestep.importers.layers import Layer
from samestep.importers.loading import load_model
from samestep.importers.model_file import LayerModel
from samestep.reading import read_toml
from samestep.report.terminal.console import make_console, make_table
from samestep.results.units import figure


def main(given: dict[str, Any]) -> int:
    (_print_shapes if given["model"] or given["data"] else _print_catalog)(make_console(), given)
    return 0


def _print_catalog(console: Console, given: dict[str, Any]) -> None:
    frameworks = make_table(["framework", "", "styles", "CPU", "GPU", "recipes of tuned"])
    for name in catalog.frameworks():
        manifest = load_framework(name).manifest
        lists = (
            manifest.styles,
            manifest.precisions.get("cpu", ()),
            manifest.precisions.get("gpu", ()),
            manifest.recipes,
        )
        frameworks.add_row(name, manifest.title, *(", ".join(each) or "–" for each in lists))
    models = make_table(["model", "default data", ""])
    for model in map(load_model, catalog.models()):
        models.add_row(model.name, model.own_data or "yours, by --data", model.about)
    datasets = make_table(["dataset", ""])
    for name, file in catalog.datasets().items():
        datasets.add_row(name, read_toml(file)["about"])
    console.print(frameworks, "", models, "", datasets)


def _print_shapes(console: Console, given: dict[str, Any]) -> None:
    from samestep.run.workloads import choose_workloads

    for workload in choose_workloads(given):
        dataset, graph = workload.dataset, workload.problem.graph
        classes = dataset.contents.schema.classes
        console.print(f"\n{workload.model.name} on {dataset.name}", style="bold")
        console.print(
            f"{dataset.train.count:,} training and {dataset.test.count:,} test examples "
            + (f"in {classes:,} classes" if classes else "with a number to predict")
        )
        for note in dataset.contents.notes:
            console.print(note)
        assert isinstance(workload.model, LayerModel)
        layers, single = workload.model.placed(dataset.contents.schema, 1)
        table = make_table(["layer"], ["output", "parameters", "forward FLOPs"])
        table.add_row("input", _shape(layers[0].input))
        for row in _rows(layers, single, ""):
            table.add_row(*row)
        table.add_row("in all", "", f"{parameters(graph):,}", f"{forward_flops(single):,}", style="bold")
        console.print(table)
        step = figure(training_flops(graph) / 1e9)
        console.print(f"A training step on {workload.batch_size:,} examples takes {step} GFLOP in matrix products.")


def _rows(layers: list[Layer], graph: Graph, indent: str) -> Iterator[tuple[str, ...]]:
    for layer in layers:
        names = {f"{layer.name}.{role}" for role in layer.weights}.intersection(graph.parameters)
        own = (sum(math.prod(graph.shape(name)) for name in names), _flops(graph, names))
        yield indent + layer.name, _shape(layer.output), *(f"{count:,}" if count else "" for count in own)
        yield from _rows(layer.layers, graph, f"{indent}  ")
        yield from _rows(layer.shortcut, graph, f"{indent}  + ")


def _flops(graph: Graph, weights: set[str]) -> int:
    """Of the nodes from the first that reads one of the layer's weights to the last."""
    places = [place for place, node in enumerate(graph.nodes) if not weights.isdisjoint(node.inputs)]
    return sum(forward_flops(graph.part(node)) for node in graph.nodes[places[0] : places[-1] + 1]) if places else 0


def _shape(shape: tuple[int, ...]) -> str:
    return "×".join(map(str, shape))
