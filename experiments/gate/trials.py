"""How often does the gate raise a false alarm, and how often does it catch a slowdown of 20% in one case of six?

Each trial saves a baseline with a plain run, and gates three runs against a copy of it: unchanged, unchanged beside a
neighbour on the same core, and with the slowdown. Trials are added to FOLDER, and all that are there are summed up.
"""

import argparse
import itertools
import json
import shutil
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

from samestep import catalog
from samestep.launch.cores import usable_cores
from samestep.results.runs import load_run, saved_files

HERE = Path(__file__).resolve().parent
FRAMEWORKS = ("numpy", "mxnet")
LAYERS = {"lr": 1, "lenet": 5, "lenet5": 12}  # by which the planted slowdown knows its model
PLANTS = list(itertools.product(("spinning", "sleeping"), LAYERS, FRAMEWORKS))
GATE = ["--benchmark-compare", "--benchmark-compare-fail=median:10%"]
NEIGHBOUR = "import numpy\nmemory = numpy.ones(2**23)\nwhile True: memory += 1"


def run(folder, frameworks, *options):
    folder.mkdir(exist_ok=True)
    select = [f"--framework={each}" for each in frameworks] + [f"--model={model}" for model in LAYERS]
    select += [f"--data={HERE / name}.toml" for name in ("digits", "table")]
    select += ["--style=tuned", f"--threads={given.threads}"]
    began = time.monotonic()
    with (folder / "output.txt").open("w") as log:
        command = [sys.executable, "-m", "samestep", "run", *select, *options]
        status = subprocess.run(command, cwd=folder, stdout=log, stderr=log, check=False).returncode
    saved = load_run(saved_files(folder / ".benchmarks")[-1])
    assert [result.status for result in saved.results] == ["ok"] * 6, f"see {folder}/output.txt"
    return {
        "status": status,
        "seconds": time.monotonic() - began,
        "processes": sum(len(result.samples) for result in saved.results),
        "verdicts": {f"{each.model} {each.label}": saved.header.verdicts.get(each.fullname) for each in saved.results},
    }


@contextmanager
def neighbour():
    """Streams 64 MB through the caches of the first core that the cases get."""
    process = subprocess.Popen(["taskset", "-c", str(usable_cores()[0]), sys.executable, "-c", NEIGHBOUR])
    try:
        yield
    finally:
        process.kill()
        process.wait()


def slowed(folder, by, model, framework):
    copy = shutil.copytree(catalog.frameworks()[framework], folder / framework)
    (copy / "adapter.py").rename(copy / "real_adapter.py")
    shutil.copy(HERE / "slowing.py", copy / "adapter.py")
    (copy / "planted.json").write_text(json.dumps({"by": by, "layers": LAYERS[model]}))
    return [copy if name == framework else name for name in FRAMEWORKS]


def trial(folder, number):
    by, model, framework = PLANTS[number % len(PLANTS)]
    folder.mkdir(parents=True)
    outcomes = {"baseline": run(folder / "baseline", FRAMEWORKS)}
    for name in ("unchanged", "neighbour", "slowed"):
        shutil.copytree(folder / "baseline", folder / name)
    outcomes["unchanged"] = run(folder / "unchanged", FRAMEWORKS, *GATE)
    with neighbour():
        outcomes["neighbour"] = run(folder / "neighbour", FRAMEWORKS, *GATE)
    outcomes["slowed"] = run(folder / "slowed", slowed(folder, by, model, framework), *GATE)
    outcomes["slowed"]["planted"] = outcomes["slowed"]["verdicts"].pop(f"{model} {framework}")
    (folder / "outcomes.json").write_text(json.dumps(outcomes))


def summarise(folder):
    trials = [json.loads(file.read_text()) for file in folder.glob("*/outcomes.json")]
    print("run | gate failed | mean seconds | mean processes | unchanged cases | slowed case")
    for name in ("baseline", "unchanged", "neighbour", "slowed"):
        runs = [each[name] for each in trials]
        failed = f"{sum(each['status'] != 0 for each in runs)} of {len(runs)}"
        means = (f"{sum(each[key] for each in runs) / len(runs):.1f}" for key in ("seconds", "processes"))
        verdicts = Counter(verdict for each in runs for verdict in each["verdicts"].values() if verdict)
        planted = Counter(each["planted"] for each in runs if "planted" in each)
        print(name, failed, *means, dict(verdicts), dict(planted), sep=" | ")


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, metavar="FOLDER")
parser.add_argument("numbers", type=int, nargs="*", metavar="NUMBER", help="the trials to add")
parser.add_argument("--threads", type=int, default=1)
given = parser.parse_args()
for number in given.numbers:
    trial(given.folder.absolute() / str(number), number)
summarise(given.folder)
