"""Does an exported project keep its speed? `exports.py FOLDER [THREADS]` tries four models in every framework.

Each train.py runs in an environment that is made from its own requirements, right after samestep has timed its case.
"""

import json
import math
import os
import subprocess
import sys
from pathlib import Path

from samestep.environments.installing import run_uv, uv_settings
from samestep.results.units import milliseconds
from samestep.run.plan import choose_frameworks, make_plan
from samestep.run.scheduler import Observer, Scheduler

ZOO = Path(__file__).resolve().parents[1] / "examples" / "zoo.py"
MODELS = {"lenet": "lenet", **{name: f"{ZOO}:{name}" for name in ("unet", "gru", "encoder")}}


def fresh_python(project, folder):
    if not folder.exists():
        for command in (
            ["venv", "--python", sys.executable, folder],
            ["pip", "install", "-p", folder, "-r", "requirements.txt"],
        ):
            assert not (said := run_uv(project, *map(str, command), environment=os.environ | uv_settings())), said
    return folder / "bin/python"


def pair(given, project, python):
    """Seconds a step in samestep, and then in the project."""
    (scheduler := Scheduler(make_plan(given | {"style": "tuned"}), Observer())).run()
    (timed,) = scheduler.ordered_results()
    command = [python, "-B", "train.py", "--steps", str(2 + math.ceil(2 / timed.step_seconds))]
    printed = subprocess.run(command, cwd=project, capture_output=True, check=True).stdout
    return timed.step_seconds, json.loads(printed.splitlines()[-1])["ms_per_step"] / 1000


def main(folder, threads="1"):
    print("model | framework | timed | train.py | ratio")
    for name, model in MODELS.items():
        for framework in (each.name for each in choose_frameworks({}, "train")):
            given = {"model": model, "framework": framework, "threads": threads}
            if not (project := Path(folder, f"{name}-{framework}").absolute()).exists():
                options = (f"--{option}={value}" for option, value in given.items())
                subprocess.run(
                    [sys.executable, "-m", "samestep", "export", *options, "-o", project], stdout=sys.stderr, check=True
                )
            subprocess.run([sys.executable, "-m", "ruff", "check", "--quiet", "--no-cache"], cwd=project, check=True)
            timed, own = pair(given, project, fresh_python(project, project.with_name(f"python-{framework}")))
            print(name, framework, milliseconds(timed), milliseconds(own), f"{own / timed:.2f}", sep=" | ", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
