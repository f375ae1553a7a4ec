"""From a timed case to a folder that has been verified, and that appears whole or not at all."""

import json
import math
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import msgspec

from samestep.environments.installing import Environment
from samestep.errors import BadInput, Failed
from samestep.export.project import write_serving, write_training
from samestep.launch.launchers import Announce, Places
from samestep.launch.local import local_environment, setup_environment
from samestep.measure.case import Case
from samestep.measure.measuring import Measurement
from samestep.results.records import Result
from samestep.results.writing import check_writable
from samestep.verify.conformance.checks import steps_and_predictions
from samestep.worker.contract import Origin

SCRIPT_SECONDS = 1.0  # of steps, in the run of train.py


def check_free(folder: Path) -> None:
    check_writable(folder / "README.md")
    if folder.exists() and any(folder.iterdir()):
        raise BadInput(f"{folder} is not empty, and an export overwrites nothing; name a new folder")


def export(measurement: Measurement, timed: Result, places: Places, folder: Path) -> float | None:
    """Returns the seconds of a step of its train.py. Raises NoTiming."""
    case, announce, seconds = measurement.case, measurement.announce, None
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".unverified-", dir=folder) as name:
        draft = Path(name).absolute()
        announce("writing the project")
        if case.workload.task == "infer":
            write_serving(draft, case, timed)
        else:
            with measurement.launcher.start(case.setup(timed.recipe)) as worker:
                write_training(draft, case, timed, worker)
        announce("verifying the project")
        _verify(draft, case, timed, places, announce)
        if case.workload.task == "train":
            seconds = _run_script(draft, case, timed, places, announce)
        if [each for each in folder.iterdir() if each.name != draft.name]:
            raise Failed(f"{folder} is no longer empty, and an export overwrites nothing")
        for file in list(draft.iterdir()):
            file.rename(folder / file.name)
    return seconds


def _verify(folder: Path, case: Case, timed: Result, places: Places, announce: Announce) -> None:
    """The folder is the `original` of a framework that only loads it, in the interpreter that was timed."""
    workload, serves = case.workload, case.workload.task == "infer"
    manifest = msgspec.structs.replace(
        case.framework.manifest, environment=setup_environment(case.framework, case.setup(timed.recipe))
    )
    loader = replace(case.framework, folder=Path(__file__).with_name("checking"), manifest=manifest, version="")
    python = places.python(Environment(case.framework, case.device), announce)
    launcher = replace(places, pythons={loader.name: python}).launcher(
        loader, announce, device=case.device, threads=case.threads
    )
    own = replace(case, framework=loader, style="original")
    origin = Origin("serve.py" if serves else "train.py", "", str(folder), outputs=workload.timed_graph.outputs)
    if serves:
        network = replace(workload.network, original=None, onnx=origin)
        Measurement(replace(own, workload=replace(workload, network=network)), launcher, announce).take("", "verify")
        return
    with launcher.start(own.setup("")) as worker:
        steps_and_predictions(worker, replace(workload.problem, origin=origin), timed.steps_per_round)


def _run_script(folder: Path, case: Case, timed: Result, places: Places, announce: Announce) -> float:
    """As its README says, but without the settings, which it must make for itself."""
    setup, steps = case.setup(timed.recipe), 4 + math.ceil(SCRIPT_SECONDS / timed.step_seconds)
    settings = setup_environment(case.framework, setup)
    variables = {
        name: value for name, value in local_environment(case.framework, setup).items() if name not in settings
    }
    python = places.python(Environment(case.framework, case.device), announce)
    command = [str(python), "-B", "train.py", "--steps", str(steps)]
    done = subprocess.run(command, cwd=folder, env=variables | dict(places.variables), capture_output=True, text=True)
    if done.returncode:
        raise Failed(f"train.py failed: {done.stderr.strip().rpartition(chr(10))[2]}")
    return json.loads(done.stdout.splitlines()[-1])["ms_per_step"] / 1000
