"""How many architectures of `transformers` verify, of a draw that nobody chose.

    python experiments/coverage/draw.py SEED [--count 40] [--framework jax] [--only 0:10]

Each is verified as `original`, and then as `tuned` in the framework, if one is named.
"""

import argparse
import json
import subprocess
from collections import Counter
from dataclasses import replace
from pathlib import Path

from samestep.environments.installing import Environment
from samestep.environments.manifest import load_framework
from samestep.errors import BadInput
from samestep.run.engine import run
from samestep.run.plan import make_plan

ARCHITECTURES = Path(__file__).with_name("architectures.py")


def drawn(seed, count):
    python = Environment(replace(load_framework("torch"), packages=("transformers",)), "cpu").install(print)
    command = [python, "-B", ARCHITECTURES, str(seed), str(count)]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines()[-1])


def outcome(name, framework):
    """A word for the tally, and the details."""
    given = {"model": f"{ARCHITECTURES}:{name}", "with": "transformers", "threads": 1, "deadline": 900}
    given |= {"style": "original,tuned", "framework": framework} if framework else {"style": "original"}
    try:
        results = run(make_plan(given, "verify")).results
    except BadInput as error:
        return "refused", " ".join(str(error).split())
    if failed := [each for each in results if each.status != "ok"]:
        return f"{failed[0].status} as {failed[0].style}", failed[0].reason
    errors = ", ".join(f"{each.title} {each.update_error:.0e}" for each in results)
    return "verified", f"{errors}; {len(results[0].unchecked)} tensors unchecked"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seed", type=int)
    parser.add_argument("--count", type=int, default=40)
    parser.add_argument("--framework")
    parser.add_argument("--only", default="0:", help="a slice of the draw")
    given = parser.parse_args()
    draw, tally = drawn(given.seed, given.count), Counter()
    print(f"Passed over, because PyTorch itself can't train them at this size: {', '.join(draw['passed_over'])}")
    for name in draw["drawn"][slice(*(int(each) if each else None for each in given.only.split(":")))]:
        word, details = outcome(name, given.framework)
        tally[word] += 1
        print(f"{name}: {word}: {details}", flush=True)
    print(", ".join(f"{count} {word}" for word, count in tally.most_common()))


if __name__ == "__main__":
    main()
