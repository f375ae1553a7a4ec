"""How often does the gate raise a false alarm, and how often does it catch a slowdown?

The baseline has six cases, three in each of two adapters. A trial edits one adapter and gates its three cases at
median:5%, in fresh processes; the other three would be `unchanged`, and take no part in a gate. From trial to trial the
adapter, the slowed case and the way of slowing it change. Half of the trials run on one thread, and half on two.

Each outcome is kept in FOLDER, so the same command goes on where it was stopped, and sums up all that are there.
"""

import argparse
import itertools
import json
import random
import shutil
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import contextmanager, nullcontext
from pathlib import Path

from samestep import catalog
from samestep.launch.cores import usable_cores
from samestep.results.runs import load_run

HERE = Path(__file__).resolve().parent
FRAMEWORKS = "numpy", "mxnet"  # the quickest to start
BATCH_SIZES = 32, 64, 128  # by which the planted slowdown knows its case
WAYS = "spinning", "sleeping", "in_a_child"
GATE = "--benchmark-compare-fail=median:5%"
SERIES = {  # the slowdown, and whether there is a neighbour
    "harmless": (1, False),
    "slower": (1.1, False),
    "harmless-crowded": (1, True),
    "twice-crowded": (2, True),
}
NEIGHBOUR = """
import numpy, sys, time
memory = numpy.ones(2**23)
for seconds in sys.stdin:
    end = time.monotonic() + float(seconds)
    while time.monotonic() < end: memory += 1
"""


def run(folder, *options):
    """`samestep run` in a folder. Returns its exit status, its seconds, and each compared case's verdict."""
    folder.mkdir(parents=True, exist_ok=True)
    began = time.monotonic()
    with (folder / "output.txt").open("w") as log:
        command = [sys.executable, "-m", "samestep", "run", *options, "--json=run.json"]
        status = subprocess.run(command, cwd=folder, stdout=log, stderr=log, check=False).returncode
    saved = load_run(folder / "run.json")
    assert all(result.status == "ok" for result in saved.results), f"see {folder}/output.txt"
    verdicts = {result.name: saved.verdict(result) for result in saved.results}
    return {"status": status, "seconds": time.monotonic() - began, "verdicts": verdicts}


def cases_of(frameworks, threads):
    sizes = ",".join(map(str, BATCH_SIZES))
    selection = "--model=lenet", f"--data={HERE / 'digits.toml'}", f"--batch-size={sizes}", "--style=tuned"
    return *(f"--framework={each}" for each in frameworks), *selection, f"--threads={threads}"


def after(baseline, folder, *options):
    """A folder that holds a copy of the baseline's runs, which is made if need be."""
    if not (baseline / "run.json").exists():
        run(baseline, *options)
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(baseline / ".benchmarks", folder / ".benchmarks")
    return folder


@contextmanager
def neighbour(seed):
    """Streams 64 MB through the first core of the cases, in spells of 0.2 to 3 seconds with as long a rest."""
    generator, done = random.Random(seed), threading.Event()
    command = ["taskset", "-c", str(usable_cores()[0]), sys.executable, "-c", NEIGHBOUR]

    def come_and_go():
        while not done.is_set():
            print(spell := generator.uniform(0.2, 3), file=process.stdin, flush=True)
            done.wait(spell + generator.uniform(0.2, 3))

    with subprocess.Popen(command, stdin=subprocess.PIPE, text=True) as process:
        (thread := threading.Thread(target=come_and_go)).start()
        try:
            yield
        finally:
            done.set()
            thread.join()


def trial(top, series, number):
    factor, crowded = SERIES[series]
    plants = list(itertools.product(BATCH_SIZES, FRAMEWORKS, WAYS, (1, 2)))
    size, name, by, threads = plants[number % len(plants)]
    folder = after(top / f"baseline-{threads}", top / series / str(number), *cases_of(FRAMEWORKS, threads))
    copy = shutil.copytree(catalog.frameworks()[name], folder / name)
    (copy / "adapter.py").rename(copy / "real_adapter.py")
    shutil.copy(HERE / "slowing.py", copy / "adapter.py")
    (copy / "planted.json").write_text(json.dumps({"by": by, "factor": factor, "batch_size": size * (factor > 1)}))
    with neighbour(number) if crowded else nullcontext():
        outcome = run(folder, *cases_of([copy], threads), GATE)
    slower = [case for case, verdict in outcome["verdicts"].items() if verdict == "slower"]
    return outcome | {"threads": threads, "found": factor > 1 and any(f"-b{size}-" in case for case in slower)}


def default_run(top, upgrade):
    """The default run: plain, gated without a change, and gated after one framework's pin has moved."""
    name, version = upgrade.split("==")
    older = shutil.copytree(catalog.frameworks()[name], top / "older" / name, dirs_exist_ok=True)
    pins = [line for line in (older / "requirements.txt").read_text().splitlines() if not line.startswith(f"{name}==")]
    (older / "requirements.txt").write_text("\n".join([upgrade, *pins]))
    (older / "constraints.txt").unlink()  # they fit the pinned version
    frameworks = [f"--framework={older if each == name else each}" for each in catalog.frameworks()]
    runs = {"upgraded": run(after(top / "before", top / "upgraded", *frameworks), GATE)}
    runs["plain"] = run(top / "plain")
    runs["unchanged"] = run(after(top / "plain", top / "unchanged"), GATE)
    print(f"\nThe default run, after {name} {version}")
    for kind, outcome in runs.items():
        undecided = (top / kind / "output.txt").read_text().count("is undecided")
        verdicts = dict(Counter(filter(None, outcome["verdicts"].values())))
        print(f"{kind}: exit {outcome['status']}, {outcome['seconds']:.0f} s, {undecided} undecided, {verdicts}")


def summarise(top):
    print("series | threads | trials | passed | failed | undecided | failed for the slowed case | mean seconds")
    for series, threads in itertools.product(SERIES, (1, 2)):
        outcomes = [json.loads(file.read_text()) for file in top.glob(f"{series}/*/outcome.json")]
        if own := [each for each in outcomes if each["threads"] == threads]:
            statuses, seconds = Counter(each["status"] for each in own), sum(each["seconds"] for each in own) / len(own)
            found = sum(each["found"] and each["status"] == 1 for each in own)
            print(
                series, threads, len(own), *(statuses[each] for each in (0, 1, 3)), found, f"{seconds:.0f}", sep=" | "
            )


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("folder", type=lambda text: Path(text).absolute(), metavar="FOLDER")
parser.add_argument("--trials", type=int, default=20, help="of each series (default: 20)")
parser.add_argument("--minutes", type=float, default=1e9, help="start no trial after so many")
parser.add_argument("--series", choices=SERIES, nargs="+", default=SERIES)
parser.add_argument("--upgrade-from", metavar="NAME==VERSION", help="also make four default runs, to gate an upgrade")
given = parser.parse_args()
end = time.monotonic() + 60 * given.minutes
try:
    for number, series in itertools.product(range(given.trials), given.series):
        if not (file := given.folder / series / str(number) / "outcome.json").exists() and time.monotonic() < end:
            outcome = trial(given.folder, series, number)
            file.write_text(json.dumps(outcome))
finally:
    summarise(given.folder)
if given.upgrade_from:
    default_run(given.folder, given.upgrade_from)
