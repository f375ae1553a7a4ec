"""Writes the files of an exported project."""

import json
import subprocess
import sys
from dataclasses import asdict
from importlib import metadata
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from packaging.utils import canonicalize_name

from samestep.data.named import LABELS
from samestep.environments.installing import Environment
from samestep.environments.pins import names as pin_names
from samestep.errors import Failed, Unsupported
from samestep.export.pruning import attributes_in, pruned
from samestep.export.specializing import specialized
from samestep.graph.cost import input_bytes
from samestep.graph.operators import IGNORED
from samestep.graph.records import FLOAT, Graph
from samestep.graph.rewrites import rewritten
from samestep.graph.rewrites.predicting import frozen
from samestep.graph.rewriting import for_predicting
from samestep.importers.imported import index_limits
from samestep.launch.local import setup_environment
from samestep.launch.worker import Worker
from samestep.measure.case import Case
from samestep.results.records import Result
from samestep.results.table import Place
from samestep.results.units import milliseconds

TEMPLATES = Path(__file__).with_name("templates")
MADE_UP_BYTES = 2**29
SEEN_EXAMPLES = 256  # for the range of the made-up ones
_ROOTS = [("adapter", name) for name in ("prepare", "trainer", "predictor")]
_ROOTS += [("samestep.worker.contract", name) for name in ("Job", "Optimizer", "Setup", "Tensors", "Trainer")]
_ROOTS += [("samestep.graph.source", "graph_of")]
_TRAINER = "train", "state", "load", "feed", "use_dropout", "device"
_FUNCTIONS = {
    "loss": "The loss of a batch, and the next running statistics by name.",
    "predict": "The outputs for a batch, without dropout and with the running statistics.",
}
_MODEL = '''"""The model, under its own names for the weights.

`op` is the table of operators in recipe/, `w` has the weights, and the other arguments are a batch's arrays.
"""

from math import inf, nan
'''
_RUFF = """line-length = 120

[lint]
select = ["E4", "E7", "E9", "F", "I"]
ignore = ["E402"]  # some settings must be made before a library is imported
"""


def write_training(folder: Path, case: Case, timed: Result, worker: Worker) -> None:
    """`worker` is a fresh one of the recipe that was timed. It tells what it writes for the model."""
    workload, setup = case.workload, case.setup(timed.recipe)
    problem, weights = workload.problem, workload.problem.own_weights()
    worker.build(problem, weights)
    worker.build_predictor(for_predicting(problem.graph_for(problem.batch_size)), weights)
    if len(programs := worker.programs()) < len(_FUNCTIONS):
        raise Unsupported("its adapter doesn't have the model written by `samestep.graph.source.program`")
    written = dict(zip(_FUNCTIONS, programs, strict=True))
    functions = (_function(name, each.pop("source")) for name, each in written.items())
    script, known = (TEMPLATES / "train.py").read_text("utf-8"), asdict(setup) | {"origin": None}
    operators = {node[0] for each in programs for node in each["written"]["nodes"]}
    modules = pruned(
        lambda name: specialized((case.framework.folder / f"{name}.py").read_text("utf-8"), known),
        _ROOTS,
        {*operators, *_TRAINER, *attributes_in(script)},
    )
    inputs = _inputs(case)
    settings = {
        "ENVIRONMENT": setup_environment(case.framework, setup),
        "SETUP": asdict(setup),
        "OPTIMIZER": asdict(workload.optimizer),
        "EPOCHS": workload.epochs,
        "BATCH_SIZE": workload.batch_size,
        "INPUTS": inputs,
        "LOSS": workload.network.loss,
        "CLASS_AXIS": workload.network.class_axis,
        "IGNORED": IGNORED,
        "SHARED_WEIGHTS": dict(workload.network.aliases),
        "MADE_UP_BATCHES": max(1, min(problem.batches, MADE_UP_BYTES // input_bytes(problem.graph))),
    }
    files = {f"recipe/{name}.py": source for name, source in modules.items()}
    files |= {
        "recipe/__init__.py": '"""The code that was timed: the operators, the optimizer and the loop."""\n',
        "recipe/graphs.json": json.dumps(written),
        "model.py": "\n\n".join([_MODEL, *functions]),
        "settings.py": '"""README.md says which of these you may change."""\n\n'
        + "".join(f"{name} = {value!r}\n" for name, value in settings.items()),
        "train.py": script,
    }
    np.savez(folder / "weights.npz", **weights)  # type: ignore[arg-type]
    _finish(folder, files, case, timed, "training", inputs=inputs, modules=sorted(modules))


def write_serving(folder: Path, case: Case, timed: Result) -> None:
    from samestep.to_onnx import write_onnx

    workload, recipe = case.workload, case.framework.manifest.rewrites_for(timed.recipe)
    if not (script := case.framework.folder / "serve.py").is_file():
        raise Unsupported("its folder has no serve.py")
    write_onnx(*frozen(rewritten(workload.timed_graph, recipe), workload.problem.own_weights()), folder / "model.onnx")
    source = script.read_text("utf-8").replace("\nTHREADS = 1\n", f"\nTHREADS = {case.threads}\n")
    source = source.replace('\nPRECISION = "fp32"\n', f"\nPRECISION = {case.precision!r}\n")
    _finish(folder, {"serve.py": source}, case, timed, "serving", inputs=_inputs(case))


def _function(name: str, source: str) -> str:
    first, _, body = source.partition("\n")
    return f'{first.replace("def forward(", f"def {name}(", 1)}\n    """{_FUNCTIONS[name]}"""\n{body}'


def _inputs(case: Case) -> dict[str, dict[str, Any]]:
    """Each input of one example. Of the user's data it tells only the range of the whole numbers."""
    workload, graph, examples = case.workload, case.workload.timed_graph, case.workload.problem.examples
    seen, limits = examples.read(graph, np.arange(min(examples.count, SEEN_EXAMPLES))), index_limits(graph)
    if workload.network.loss == "cross_entropy" and LABELS in graph.inputs:
        whole = workload.problem.graph_for(workload.batch_size)
        limits[LABELS] = whole.shape(whole.outputs[0])[workload.network.class_axis]
    inputs: dict[str, dict[str, Any]] = {}
    for name in graph.inputs:
        own = inputs[name] = {"shape": graph.shape(name)[1:], "dtype": graph.tensors[name].dtype}
        if np.load(examples.files[name], mmap_mode="r").dtype == np.uint8:
            own["pixels"] = tuple(map(float, examples.mean)), tuple(map(float, examples.deviation))
        if name in limits:
            own |= {"rows": limits[name], "made_up": (0, limits[name] - 1)}
        elif own["dtype"] != FLOAT or (name, workload.network.loss) == (LABELS, "binary_cross_entropy"):
            own["made_up"] = max(0, int(seen[name].min())), int(seen[name].max())
        if name == LABELS and _ignores(graph):
            own["ignoring"] = True
    return inputs


def _ignores(graph: Graph) -> bool:
    return any(node.settings.get("ignoring") for node in graph.nodes)


def _finish(folder: Path, files: dict[str, str], case: Case, timed: Result, kind: str, **context: object) -> None:
    pins = Environment(case.framework, case.device)
    if case.device == "cpu" and pins.options:
        context["uv_options"] = " ".join(pins.options)
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES), trim_blocks=True, keep_trailing_newline=True
    )
    original = case.workload.network.original
    readme = templates.get_template(f"{kind}.md.jinja").render(
        context,
        timed=timed,
        place="the GPU" if timed.device == "gpu" else Place.of(timed),
        ms=milliseconds(timed.step_seconds),
        changes=timed.changes,
        home=original.framework.name if original else "",
        has_labels=bool(case.workload.network.loss),
        python=case.framework.manifest.python,
        version=metadata.version("samestep"),
    )
    files |= {"README.md": readme, "ruff.toml": _RUFF, "requirements.txt": _requirements(pins, timed)}
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text, "utf-8")
    for command in (["check", "--fix", "--unsafe-fixes"], ["format"]):
        tidied = subprocess.run(
            [sys.executable, "-m", "ruff", *command, "--no-cache", "--quiet"],
            cwd=folder,
            capture_output=True,
            text=True,
        )
        if tidied.returncode:
            raise Failed(f"the adapter's code doesn't stand without samestep: {(tidied.stdout + tidied.stderr)[:600]}")


def _requirements(pins: Environment, timed: Result) -> str:
    """The direct pins, and then the versions of whatever they pulled in for the timing."""
    direct = {canonicalize_name(name) for name in pin_names(pins.direct)}
    known = {canonicalize_name(name) for name in pin_names(pins.transitive)} - direct
    others = [each for each in timed.packages if canonicalize_name(each.partition("==")[0]) in known]
    return "\n".join([pins.requirements.strip(), *others, ""])
