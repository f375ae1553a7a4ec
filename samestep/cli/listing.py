"""`samestep list`."""

from collections.abc import Iterator
from typing import Any

from rich.console import Console

from samestep import catalog
from samestep.environments.manifest import load_framework
from samestep.importers.model_file import load_model
from samestep.reading import read_toml
from samestep.report.terminal.console import make_console, make_table
from samestep.results.units import figure
from samestep.worker.contract import Layer
from samestep.worker.cost import forward_flops, parameters, training_flops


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
        models.add_row(model.name, model.training.data or "yours, by --data", model.about)
    datasets = make_table(["dataset", ""])
    for name, file in catalog.datasets().items():
        datasets.add_row(name, read_toml(file)["about"])
    console.print(frameworks, "", models, "", datasets)


def _print_shapes(console: Console, given: dict[str, Any]) -> None:
    from samestep.run.workloads import choose_workloads

    for workload in choose_workloads(given):
        layers, dataset = workload.layers, workload.dataset
        console.print(f"\n{workload.model.name} on {dataset.name}", style="bold")
        console.print(
            f"{dataset.train.count:,} training and {dataset.test.count:,} test examples "
            f"in {dataset.contents.schema.classes:,} classes"
        )
        for note in dataset.contents.notes:
            console.print(note)
        table = make_table(["layer"], ["output", "parameters", "forward FLOPs"])
        table.add_row("input", _shape(layers[0].input))
        for row in _rows(layers, ""):
            table.add_row(*row)
        table.add_row("in all", "", f"{parameters(layers):,}", f"{forward_flops(layers):,}", style="bold")
        console.print(table)
        step = figure(workload.batch_size * training_flops(layers) / 1e9)
        console.print(f"A training step on {workload.batch_size:,} examples takes {step} GFLOP in matrix products.")


def _rows(layers: tuple[Layer, ...], indent: str) -> Iterator[tuple[str, ...]]:
    for layer in layers:
        own = (parameters([layer]), forward_flops([layer])) if layer.weights else ()
        yield indent + layer.name, _shape(layer.output), *(f"{count:,}" if count else "" for count in own)
        yield from _rows(layer.layers, f"{indent}  ")
        yield from _rows(layer.shortcut, f"{indent}  + ")


def _shape(shape: tuple[int, ...]) -> str:
    return "×".join(map(str, shape))
