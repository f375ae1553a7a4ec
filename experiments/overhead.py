"""Does the harness add to a timing, and is a projected epoch right? Takes the options of `samestep run`.

For each case: the projected step time, whole epochs measured in the same worker, and the same loop in a bare
script. With --repeat, the medians of that many alternating rounds.
"""

import argparse
import statistics
import subprocess
from pathlib import Path

import msgspec

from samestep import options
from samestep.environments.installing import Environment
from samestep.launch.cores import usable_cores
from samestep.launch.local import local_environment
from samestep.measure.sampling import Epochs, Rounds
from samestep.run.launching import launcher_for
from samestep.run.plan import make_plan
from samestep.verify.proof import prove
from samestep.verify.reference import reference


def in_harness(case, plan):
    problem = case.workload.problem
    with launcher_for(case, plan, print).start(case.setup(case.recipes()[0])) as worker:
        warm, epochs = prove(worker, problem).blocks[-1], Epochs(worker, problem.steps_per_epoch)
        rounds = Rounds(epochs, warm)
        rounds.take_enough()
        sample, measured = rounds.sample, []
        while sum(measured) < 1:
            measured.append(epochs.block(problem.steps_per_epoch).seconds)
    busy = sample.fields()["cores_busy"]
    return statistics.median(sample.step_seconds), statistics.median(measured) / problem.steps_per_epoch, busy


def bare(case, plan):
    job, problem = case.setup(case.recipes()[0]), case.workload.problem
    given = {"job": job, "examples": problem.examples, "cores": usable_cores()[: case.threads]}
    given |= {"folder": str(case.framework.folder), "weights": str(reference(problem, 0).weights_file)}
    script = Path(__file__).with_name("bare_loop.py")
    python = plan.places.python(Environment(case.framework, case.device), print)
    command = [python, "-I", "-B", script, msgspec.json.encode(given)]
    done = subprocess.run(command, env=local_environment(case.framework, job), capture_output=True, check=True)
    return float(done.stdout.split()[-1])


parser = argparse.ArgumentParser(description=__doc__)
for option in options.SELECT + options.RUN:
    option.declare(parser.add_argument)
plan = make_plan(vars(parser.parse_args()))
print("case | projected ms | projected / measured | measured / bare | cores busy")
for case in plan.cases:
    rounds = [(*in_harness(case, plan), bare(case, plan)) for _ in range(plan.repeat)]
    rows = [(1000 * projected, projected / epoch, epoch / alone, busy) for projected, epoch, busy, alone in rounds]
    print(case.name, *(f"{statistics.median(column):.3f}" for column in zip(*rows, strict=True)), sep=" | ", flush=True)
