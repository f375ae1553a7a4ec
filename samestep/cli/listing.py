"""`samestep list`."""

import math
from collections import Counter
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
from samestep.results.units import figure, plural, printable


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
    from samestep.run.plan import choose_places
    from samestep.run.workloads import choose_workloads

    for workload in choose_workloads(given, places=choose_places(given)):
        model, dataset, graph = workload.model, workload.dataset, workload.problem.graph
        classes = dataset.contents.schema.classes
        aim = f" in {classes:,} classes" if classes else " with a number to predict" if workload.network.loss else ""
        console.print(f"\n{printable(model.name)} on {printable(dataset.name)}", style="bold")
        console.print(f"{dataset.train.count:,} training and {dataset.test.count:,} test examples{aim}")
        for note in (*dataset.contents.notes, *workload.network.notes):
            console.print(printable(note))
        if isinstance(model, LayerModel):
            _print_layers(console, *model.placed(dataset.contents.schema, 1))
        else:
            _print_graph(console, workload.network.graph_for(workload.batch_size))
            loss = workload.network.loss.replace("_", " ") or "its own loss"
            console.print(
                f"It trains by {workload.optimizer.kind} at a rate of {workload.optimizer.learning_rate:g} on {loss}."
            )
        step = figure(training_flops(graph) / 1e9)
        console.print(f"A training step on {workload.batch_size:,} examples takes {step} GFLOP in matrix products.")


def _print_graph(console: Console, graph: Graph) -> None:
    """For a whole batch."""
    ends = make_table(["", "name", "type"], ["shape"])
    for role, names in (("input", graph.inputs), ("output", graph.outputs)):
        for name in names:
            shown = printable(name) if role == "input" else ""
            ends.add_row(role, shown, graph.tensors[name].dtype, _shape(graph.shape(name)))
    counts, flops = Counter(node.operator for node in graph.nodes), Counter[str]()
    for node in graph.nodes:
        flops[node.operator] += forward_flops(graph.part(node))
    operators = make_table(["operator"], ["nodes", "forward FLOPs"])
    for name in sorted(counts, key=lambda name: (-flops[name], -counts[name], name)):
        operators.add_row(name, f"{counts[name]:,}", f"{flops[name]:,}" if flops[name] else "")
    operators.add_row("in all", f"{counts.total():,}", f"{flops.total():,}", style="bold")
    console.print(ends, "", operators)
    frozen = sum(math.prod(graph.shape(name)) for name in graph.buffers if name not in graph.updates)
    others = f"; {frozen:,} more are frozen" if frozen else ""
    console.print(f"{parameters(graph):,} parameters train, in {plural(len(graph.parameters), 'tensor')}{others}.")


def _print_layers(console: Console, layers: list[Layer], single: Graph) -> None:
    table = make_table(["layer"], ["output", "parameters", "forward FLOPs"])
    table.add_row("input", _shape(layers[0].input))
    for row in _rows(layers, single, ""):
        table.add_row(*row)
    table.add_row("in all", "", f"{parameters(single):,}", f"{forward_flops(single):,}", style="bold")
    console.print(table)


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
