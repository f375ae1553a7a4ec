"""The commands that repeat and export a case. Runs hold no folders, so a user's own files go by their names."""

import shlex
from collections.abc import Mapping

from samestep import catalog
from samestep.environments.manifest import load_framework
from samestep.results.records import Result

USUAL = [("data", "generated"), ("device", "cpu"), ("precision", "fp32")]


def command(result: Result, mode: str) -> str:
    settings = {"style": result.style, "epochs": result.epochs * (result.task == "train"), "target": result.target}
    settings |= {name: count for name, count in (("nodes", result.nodes), ("repeat", len(result.samples))) if count > 1}
    settings["link"] = result.link if result.nodes > 1 else ""
    flags = [flag for flag, used in (("--full", mode == "full"), ("--container", result.image)) if used]
    return _joined(mode if mode in ("train", "infer") else "run", result, settings, flags)


def export_command(result: Result) -> str:
    """Nothing for a case that no export reproduces."""
    if result.nodes > 1 or result.extraction:
        return ""
    if result.task == "infer":
        bundled = result.framework in catalog.frameworks()
        if not bundled or "train" in load_framework(result.framework).manifest.tasks:
            return ""
    return _joined("export", result, {}, ["-o", "fast"])


def _joined(name: str, result: Result, settings: Mapping[str, object], flags: list[str]) -> str:
    given: list[tuple[str, object]] = [("framework", result.label), ("model", result.model_source or result.model)]
    given += [("with", each) for each in result.added_packages]
    given += [
        (each, getattr(result, each)) for each in ("data", "device", "threads", "precision", "batch_size", "recipe")
    ]
    given += settings.items()
    words = [
        f"--{option.replace('_', '-')}={value}" for option, value in given if value and (option, value) not in USUAL
    ]
    return shlex.join(["samestep", name, *words, *flags])
