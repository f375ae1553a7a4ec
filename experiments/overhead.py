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
from samestep.launch.worker import Worker
from samestep.measure.sampling import Rounds, Walk
from samestep.run.launching import launcher_for
from samestep.run.plan import make_plan
from samestep.tether import scratch_folder
from samestep.verify.proof import prove


def in_harness(case, plan):
    problem = case.workload.problem
    with launcher_for(case, plan, print).start(case.setup(case.recipes()[0])) as worker:
        walk = Walk(worker, problem.batches)
        rounds = Rounds(walk, prove(worker, problem).warm)
        rounds.take_enough()
        sample, measured = rounds.sample, []
        while sum(measured) < 1:
            measured.append(walk.block(problem.batches).seconds)
    busy = sample.fields()["cores_busy"]
    return statistics.median(sample.step_seconds), statistics.median(measured) / problem.batches, busy


def bare(case, plan):
    setup, problem = case.setup(case.recipes()[0]), case.workload.problem
    python = plan.places.python(Environment(case.framework, case.device), print)
    with scratch_folder() as scratch:
        calls = Recorder()
        Worker(calls, case.framework, setup, scratch, 0).build(problem, problem.own_weights())
        given = {"calls": calls.made, "cores": usable_cores()[: case.threads], "steps": problem.batches}
        command = [python, "-I", "-B", Path(__file__).with_name("bare_loop.py")]
        environment = local_environment(case.framework, setup)
        done = subprocess.run(
            command, input=msgspec.json.encode(given), env=environment, capture_output=True, check=True
        )
    return float(done.stdout.split()[-1])


class Recorder:
    """Notes the calls that build a trainer, for the bare script to make."""

    def __init__(self):
        self.made = {}

    def call(self, name, deadline, **arguments):
        self.made[name] = arguments
        return {"seconds": 0, "versions": {}}


parser = argparse.ArgumentParser(description=__doc__)
for option in options.SELECT + options.RUN:
    option.declare(parser.add_argument)
plan = make_plan(vars(parser.parse_args()))
print("case | projected ms | projected / measured | measured / bare | cores busy")
for case in plan.cases:
    rounds = [(*in_harness(case, plan), bare(case, plan)) for _ in range(plan.repeat)]
    rows = [(1000 * projected, projected / epoch, epoch / alone, busy) for projected, epoch, busy, alone in rounds]
    print(case.name, *(f"{statistics.median(column):.3f}" for column in zip(*rows, strict=True)), sep=" | ", flush=True)
