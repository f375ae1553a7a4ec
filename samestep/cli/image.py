"""`samestep image build|list`."""

import sys
import time
from dataclasses import replace
from pathlib import Path

from samestep.environments.images.building import build
from samestep.environments.images.contents import WORKER_PARTS
from samestep.environments.images.engine import find_engine
from samestep.environments.images.image import Built, Image
from samestep.errors import BadInput, Failed
from samestep.importers.sources import requirement
from samestep.options import entries
from samestep.report.terminal.console import make_console, make_table
from samestep.results.units import duration, size
from samestep.run.plan import Options, choose_installations


def main(given: Options) -> int:
    chosen = choose_installations(given, ["cpu"] if given["action"] == "build" else ["cpu", "gpu"])
    packages = tuple(sorted({requirement(each, Path.cwd()) for each in entries(given, "with")}))
    if any("file://" in each for each in packages):
        raise BadInput("an image can't hold a package from a folder; put it beside the model's file, which is mounted")
    engine = find_engine()
    images = [Image(engine, replace(framework, packages=packages), device) for framework, device in chosen]
    try:
        return (_build if given["action"] == "build" else _list)(images)
    except Failed as error:  # the engine itself
        raise BadInput(str(error)) from None


def _build(images: list[Image]) -> int:
    status = 0
    for image in images:
        began = time.perf_counter()
        try:
            build(image)
        except Failed as error:
            print(f"samestep: {error}", file=sys.stderr)
            status = 1
            continue
        seconds, built = time.perf_counter() - began, image.find()
        print(f"Built {image.name} in {duration(seconds)}" + (f": {size(built.size_bytes)}" if built else ""))
    return status


def _list(images: list[Image]) -> int:
    table, fixes = make_table(["image", "state", "digest"], ["size"]), []
    for image in images:
        built = image.find()
        if built:
            table.add_row(image.name, _state(built), built.digest[:19], size(built.size_bytes))
        else:
            table.add_row(image.name, "not built")
        if built and built.stale:
            fixes.append(f"To refresh {image.name}, run `{image.build_command}`")
    console = make_console()
    console.print(table)
    for fix in fixes:
        console.print(fix, soft_wrap=True)
    return 0


def _state(built: Built) -> str:
    if not built.stale:
        return "current"
    return f"stale: {', '.join(built.stale)}" + (" (fit for --container)" * set(built.stale).isdisjoint(WORKER_PARTS))
