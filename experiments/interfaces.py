"""How long does each interface keep its user waiting, on a small and a large input?

Each command runs twice in FOLDER: the first time includes what is then cached, apart from the installed environments.
"""

import argparse
import os
import shlex
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import polars

from samestep.environments.installing import environments_folder

ROOT = Path(__file__).resolve().parents[1]
ONE = "--framework numpy --model lr --threads 1"
COMMANDS = {
    "help": ["samestep --help"],
    "list": ["samestep list", "samestep list --model resnet50"],
    "doctor": ["samestep doctor --framework numpy", "samestep doctor"],
    "data": ["samestep list --model lr --data 1000.csv", "samestep list --model lr --data 1000000.csv"],
    "verify": [f"samestep verify {ONE}", "samestep verify", "samestep verify --framework torch --model resnet50"],
    "run": [f"samestep run {ONE}", f"pytest {shlex.quote(str(ROOT / 'benchmarks'))} {ONE}"],
    "train": [f"samestep train {ONE}", "samestep train --model lenet --data fashion-mnist"],
    "compare": ["samestep compare sample.json sample.json"],
    "report": ["samestep report 1", "samestep report sample.json"],
    "nodes": [f"samestep run {ONE} --nodes 2"],
    "container": [f"samestep run {ONE} --container"],
}


def prepare(folder):
    (folder / "cache").mkdir(parents=True)
    (folder / "cache" / "environments").symlink_to(environments_folder())
    (folder / "sample.json").symlink_to(ROOT / "docs" / "sample" / "run.json")
    for rows in (1000, 1_000_000):
        features = np.random.default_rng(0).standard_normal((rows, 50), np.float32)
        table = polars.DataFrame(features).with_columns(label=features[:, 0] > 0)
        table.write_csv(folder / f"{rows}.csv", float_precision=4)


def seconds(command, folder):
    began, environment = time.monotonic(), os.environ | {"SAMESTEP_CACHE": str(folder / "cache")}
    words = [sys.executable, "-m", *shlex.split(command)]
    done = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True, check=False)
    took = time.monotonic() - began
    with (folder / "output.txt").open("a") as log:
        log.write(f"$ {command}\n{done.stderr}{done.stdout}")
    return f"exit {done.returncode}" if done.returncode else f"{took:.2f}"


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, metavar="FOLDER", help="a new one, which also gets the commands' output")
parser.add_argument("--only", nargs="+", choices=COMMANDS, default=COMMANDS)
given = parser.parse_args()
prepare(folder := given.folder.absolute())
print("command | first time, s | again, s")
for command in (command for name in given.only for command in COMMANDS[name]):
    print(command, seconds(command, folder), seconds(command, folder), sep=" | ", flush=True)
