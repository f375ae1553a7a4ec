"""From options, as text, to the cases of a run. All bad input is found here, before any framework starts."""

import itertools
import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec

from samestep import catalog, options
from samestep.compare.baselines import Baseline
from samestep.compare.thresholds import Threshold
from samestep.environments.images.engine import Engine, find_engine
from samestep.environments.manifest import STOCK, Framework, load_framework
from samestep.errors import BadInput, unknown
from samestep.launch.cores import usable_cores
from samestep.launch.launchers import Places
from samestep.launch.local import DEADLINE
from samestep.launch.nodes.settings import Settings, choose_settings
from samestep.launch.variables import choose_variables
from samestep.measure.case import Case, Goals, Workload
from samestep.options import Options, choices, counts, distinct, number, values
from samestep.results.records import Mode, Task
from samestep.results.runs import STORAGE, find_run
from samestep.results.writing import check_writable
from samestep.run.workloads import choose_workloads
from samestep.worker.contract import OWN_STYLES

TRAININGS = Path("trainings")


@dataclass(frozen=True)
class Plan:
    cases: list[Case]
    mode: Mode = "sample"
    places: Places = field(default_factory=Places)
    repeat: int = 1
    recipe: str = ""
    goals: Goals = field(default_factory=Goals)
    output: Path | None = None  # of a training; by default a new folder in TRAININGS
    resume: bool = False
    compare: Baseline | bool = False  # True for each case's default baseline
    gate: Sequence[Threshold] = ()
    storage: Path = STORAGE
    name: str = ""  # of the saved run
    copies: Sequence[Path] = ()  # of its file


def make_plan(given: Options, mode: Mode = "sample") -> Plan:
    task: Task = "infer" if mode == "infer" or given.get("infer") else "train"
    _check_task(given, task)
    mode = ("infer" if task == "infer" else "full" if given.get("full") else mode) if mode == "sample" else mode
    frameworks, pythons = choose_interpreters(given, choose_frameworks(given, task))
    styles = choices(given, "style", options.STYLES)
    devices = choices(given, "device", options.DEVICES) or ["cpu"]
    precisions = choices(given, "precision", options.PRECISIONS) or ["fp32"]
    cluster, nodes = choose_cluster(given)
    cores = len(usable_cores())
    share = cores if cluster.hosts else max(1, cores // max(nodes))  # emulated nodes divide this machine's cores
    threads = counts(given, "threads") or [count for count in options.DEFAULT_THREADS if count <= share]
    if mode in ("verify", "train") and not given.get("threads"):
        threads = threads[-1:]
    if mode == "train" and not styles:
        styles = ["tuned"]
    # A GPU case gets the most cores that were asked for and exist, so that they never hold it back.
    gpu_threads = max((count for count in threads if count <= cores), default=min(threads))
    places = [(device, count) for device in devices for count in (threads if device == "cpu" else [gpu_threads])]
    recipes = {STOCK, *(name for framework in frameworks for name in framework.manifest.recipes)}
    if (recipe := given.get("recipe") or "") and recipe not in recipes:
        raise unknown("recipe", recipe, sorted(recipes))
    settings: dict[str, Any] = {
        "places": Places(
            pythons,
            choose_engine(given, nodes),
            cluster,
            choose_deadline(given),
            choose_variables(given.get("env")),
        ),
        "repeat": max(counts(given, "repeat"), default=1),
        "goals": Goals(
            number(given, "target", 1),
            (limit := number(given, "max_latency", 1e6)) and limit / 1000,
            max(counts(given, "calls"), default=0),
        ),
        "output": _output(given) if mode == "train" else None,
        "resume": bool(given.get("resume")),
        **({} if mode == "verify" else _saving_and_comparing(given)),
    }
    workloads = choose_workloads(given, mode == "train", settings["places"], task)
    cases = [
        Case(framework, workload, style, device, count, precision, size)
        for workload, precision in itertools.product(workloads, precisions)
        for framework, style in _contestants(workload, frameworks, styles)
        for (device, count), size in itertools.product(places, nodes)
    ]
    if not cases:
        whose = "a PyTorch or Keras model of your own" + ", or an ONNX file in a runtime," * (task == "infer")
        raise BadInput(f"only {whose} has the style {styles[0]}; see docs/your-model.md")
    if recipe and not any(case.takes(recipe) for case in cases):
        raise BadInput(f"the recipe {recipe} fits none of the selected cases; `samestep list` shows whose it is")
    plan = Plan(cases, mode, recipe=recipe, **settings)
    if isinstance(plan.compare, Baseline) and not plan.compare.overlaps([case.blank_result() for case in cases]):
        named = given["benchmark_compare"]
        raise BadInput(f"run {named} timed none of the selected cases; name another, or select its cases")
    return plan


def _check_task(given: Options, task: Task) -> None:
    """pytest has the options of both."""
    own, others = (options.INFER, options.RUN) if task == "infer" else (options.RUN, options.INFER)
    for each in (*others, *options.NODES) if task == "infer" else others:
        if each not in own and given.get(each.name):
            raise BadInput(f"{each.flag} is for training" if task == "infer" else f"{each.flag} needs --infer")


def choose_places(given: Options) -> Places:
    """For a command that only imports models."""
    _, pythons = choose_interpreters(given, [])
    return Places(pythons, variables=choose_variables(given.get("env")))


def _contestants(workload: Workload, frameworks: list[Framework], styles: list[str]) -> Iterator[tuple[Framework, str]]:
    """The user's own object comes first. It is what the others are held against, whichever frameworks were named."""
    if original := workload.network.original:
        homes = [each for each in frameworks if each.name.partition("@")[0] == original.framework.name]
        wanted = [each for each in OWN_STYLES if each in (styles or OWN_STYLES[: 2 if homes else 1])]
        yield from itertools.product(map(original.within, homes or [original.framework]), wanted)
    if workload.network.onnx and "original" in (styles or OWN_STYLES):
        folder = Path(workload.network.onnx.folder)
        runtimes = (each for each in frameworks if each.manifest.reads_onnx and workload.task == "infer")
        yield from ((replace(each, mounts=(folder,)), "original") for each in runtimes)
    for framework in frameworks:
        yield from ((framework, each) for each in styles or framework.manifest.styles if each not in OWN_STYLES)


def _saving_and_comparing(given: Options) -> dict[str, Any]:
    storage = str(given.get("benchmark_storage") or STORAGE).removeprefix("file://")
    if "://" in storage:
        raise BadInput("--benchmark-storage must be a folder")
    if re.search(r"[\\/:*?<>|]", name := given.get("benchmark_save") or "") or len(name.encode(errors="replace")) > 200:
        raise BadInput("--benchmark-save takes a name of up to 200 bytes, without any of \\/:*?<>|")
    copies = [Path(file) for file in (given.get("json"), given.get("benchmark_json")) if file]
    for file in (Path(storage, "run.json"), *copies):
        check_writable(file)
    gate = [Threshold.parse(text) for text in values(given, "benchmark_compare_fail")]
    if isinstance(compare := given.get("benchmark_compare") or bool(gate), str):
        named = find_run(compare, Path(storage))
        compare = Baseline([named], named.results)
    return {"compare": compare, "gate": gate, "storage": Path(storage).absolute(), "name": name, "copies": copies}


def choose_cluster(given: Options) -> tuple[Settings, list[int]]:
    """Where the nodes are, and how many of them each case has."""
    hosts = values(given, "hosts")
    cluster = choose_settings(hosts, given.get("launcher"), given.get("link"), number(given, "patience", 3600))
    nodes = counts(given, "nodes") or [len(hosts) or 1]
    if hosts and max(nodes) > len(hosts):
        raise BadInput(f"--nodes {max(nodes)} needs as many different hosts, and --hosts names {len(hosts)}")
    if given.get("link") and max(nodes) == 1:
        raise BadInput("--link joins emulated nodes; add --nodes 2")
    return cluster, nodes


def choose_frameworks(given: Options, task: Task | None = None) -> list[Framework]:
    """Those that can't do the task are left out."""
    loaded = [load_framework(choice) for choice in values(given, "framework") or catalog.frameworks()]
    able = [each for each in loaded if not task or task in each.manifest.tasks]
    if not able:
        does = "predicts; time it with `samestep infer`" if task == "train" else "trains; time it with `samestep run`"
        raise BadInput(f"{loaded[0].manifest.title} only {does}")
    frameworks = list({(each.folder, each.version): each for each in able}.values())
    distinct("frameworks", [each.label for each in frameworks])
    # A copy of a framework's folder still has its title, and rows go by titles.
    bundled = [load_framework(name) for name in catalog.frameworks()]

    def shares_title(own: Framework) -> bool:
        others = [each for each in frameworks + bundled if each.name != own.name]
        return own.name not in catalog.frameworks() and any(
            each.manifest.title == own.manifest.title for each in others
        )

    return [_retitled(each, f"({each.name})") if shares_title(each) else each for each in frameworks]


def _retitled(framework: Framework, suffix: str) -> Framework:
    title = f"{framework.manifest.title} {suffix}"
    return replace(framework, manifest=msgspec.structs.replace(framework.manifest, title=title))


def choose_engine(given: Options, nodes: Sequence[int] = (1,)) -> Engine | None:
    if not given.get("container"):
        return None
    if given.get("python") or given.get("hosts") or max(nodes) > 1:
        raise BadInput("--container runs each image's own Python on one node; leave out --python, --hosts and --nodes")
    return find_engine()


def choose_installations(given: Options, devices: Sequence[str]) -> list[tuple[Framework, str]]:
    """Each framework with each device that it runs on, of those asked for or else of `devices`."""
    devices = choices(given, "device", options.DEVICES) or devices
    frameworks = choose_frameworks(given)
    pairs: list[tuple[Framework, str]] = [
        (each, name) for each in frameworks for name in devices if name in each.manifest.precisions
    ]
    if not pairs:
        raise BadInput(f"{frameworks[0].manifest.title} doesn't run on a {devices[0].upper()}; choose another --device")
    return pairs


def choose_interpreters(given: Options, frameworks: list[Framework]) -> tuple[list[Framework], dict[str, Path]]:
    """A framework with several interpreters runs in each: as NAME, NAME@2 and so on."""
    found, chosen = _interpreters(given, frameworks), []
    pythons = {name: own[0] for name, own in found.items()}  # a model's own framework runs even if it isn't chosen
    for framework in frameworks:
        own = found.get(framework.name, [])
        if len(own) > 1 and framework.version:
            raise BadInput(
                f"the interpreters of {framework.name} have their own versions; leave out =={framework.version}"
            )
        for count, python in enumerate(own, start=1):
            name = f"{framework.name}@{count}".removesuffix("@1")
            chosen.append(replace(_retitled(framework, f"#{count}"), name=name) if len(own) > 1 else framework)
            pythons[name] = python
        chosen += [] if own else [framework]
    return chosen, pythons


def _interpreters(given: Options, frameworks: Sequence[Framework]) -> dict[str, list[Path]]:
    names = dict.fromkeys([*catalog.frameworks(), *(each.name for each in frameworks)])
    pythons: dict[str, list[Path]] = {}
    for entry in values(given, "python"):
        name, separator, path = entry.partition("=")
        if not separator:
            raise BadInput(f"--python takes NAME=PATH, such as torch=.venv/bin/python, not {entry!r}")
        if name not in names:
            raise unknown("framework in --python", name, names)
        if not (found := shutil.which(Path(path).expanduser())):
            raise BadInput(f"--python {name}: {path!r} is not a program")
        pythons.setdefault(name, []).append(Path(found).absolute())  # not resolved: an environment's python is a link
    return pythons


def choose_deadline(given: Options) -> float:
    return number(given, "deadline", 1e6) or DEADLINE


def _output(given: Options) -> Path | None:
    folder = Path(given["output"]).absolute() if given.get("output") else None
    check_writable((folder or TRAININGS) / "curves.csv")
    return folder
