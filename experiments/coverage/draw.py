"""How many architectures of `transformers` or of Keras verify, of a draw that nobody chose.

    python experiments/coverage/draw.py SEED [--keras] [--count 40] [--framework jax] [--only 0:10]

Each is verified as `original`, and then as `tuned` in the framework, if one is named.
"""

import argparse
import json
import subprocess
from collections import Counter
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import keras_models

from samestep import cache
from samestep.environments.installing import Environment
from samestep.environments.manifest import load_framework
from samestep.errors import BadInput, Failed, NoTiming
from samestep.launch.launchers import Places
from samestep.measure.case import Case
from samestep.measure.measuring import Measurement
from samestep.run.recipes import take_best
from samestep.run.workloads import choose_workloads

ARCHITECTURES = Path(__file__).with_name("architectures.py")


def drawn(seed, count, size="small"):
    python = Environment(replace(load_framework("torch"), packages=("transformers",)), "cpu").install(print)
    command = [python, "-B", ARCHITECTURES, str(seed), str(count), size]

    def build(folder):
        (folder / "draw").write_bytes(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)

    folder = cache.built(
        cache.root() / "draws" / cache.digest(list(map(str, command)), ARCHITECTURES.read_bytes()), build
    )
    return json.loads((folder / "draw").read_text().splitlines()[-1])


class Shared:
    """A launcher that keeps one worker for each setup, since starting it takes longer than checking a small model."""

    def __init__(self, stack, launcher):
        self.stack, self.own, self.workers = stack, launcher, {}
        self.identity, self.fields = launcher.identity, launcher.fields

    @contextmanager
    def start(self, setup):
        if setup not in self.workers:
            self.workers[setup] = self.stack.enter_context(self.own.start(setup))
        try:
            yield self.workers[setup]
        except Failed:
            self.workers.pop(setup).channel.close()
            raise


@dataclass(frozen=True)
class Keeping(Places):
    stack: ExitStack = field(default_factory=ExitStack)
    kept: dict = field(default_factory=dict)

    def launcher(self, framework, announce):
        key = framework.name, framework.packages
        return self.kept.get(key) or self.kept.setdefault(
            key, Shared(self.stack, super().launcher(framework, announce))
        )


def outcome(options, framework, places):
    """A word for the tally, and the details."""
    try:
        (workload,) = choose_workloads(options, places=places)
    except BadInput as error:
        return "refused", " ".join(str(error).split())
    cases, details = [Case(workload.network.original.framework, workload, "original")], []
    for case in cases + ([Case(load_framework(framework), workload, "tuned")] if framework else []):
        try:
            result = take_best(Measurement(case, places.launcher(case.framework, print), lambda _: None), "verify")
        except NoTiming as error:
            return f"{error.status} as {case.style}", str(error)
        details.append(f"{case.style} {result.update_error:.0e}")
    return (
        "verified",
        f"{', '.join(details)}; {len(result.unchecked)} of {len(workload.problem.graph.parameters)} unchecked",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seed", type=int)
    parser.add_argument("--keras", action="store_true", help="its applications, and recurrent and attention layers")
    parser.add_argument("--count", type=int, help="40, or with --keras 10")
    parser.add_argument("--framework")
    parser.add_argument("--only", default="0:", help="a slice of the draw")
    given = parser.parse_args()
    if given.keras:
        draw, file, options = keras_models.draw(given.seed, given.count or 10), keras_models.__file__, {}
    else:
        draw, file, options = drawn(given.seed, given.count or 40), ARCHITECTURES, {"with": "transformers"}
        print(f"Passed over, because PyTorch itself can't train them at this size: {', '.join(draw['passed_over'])}")
    places, tally = Keeping(deadline=900), Counter()
    with places.stack:
        for name in draw["drawn"][slice(*(int(each) if each else None for each in given.only.split(":")))]:
            word, details = outcome({"model": f"{file}:{name}", **options}, given.framework, places)
            tally[word] += 1
            print(f"{name}: {word}: {details}", flush=True)
    print(", ".join(f"{count} {word}" for word, count in tally.most_common()))


if __name__ == "__main__":
    main()
