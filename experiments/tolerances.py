"""How large are honest errors, and how small a fault is caught? Takes the options of `samestep verify`.

For each case, from --seeds sets of weights: the worst honest errors, and the smallest error in the learning rate
that the case's own precision refuses from all of them. (A tf32 or bf16 case must also pass at fp32.)
"""

import argparse
from dataclasses import replace

from samestep import options
from samestep.errors import NoTiming
from samestep.run.launching import launcher_for
from samestep.run.plan import make_plan
from samestep.verify.reference import reference
from samestep.verify.tolerance import tolerance
from samestep.verify.updates import update_errors

FAULTS = (0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0)


def errors(worker, problem, seed, fault=0.0):
    truth, optimizer = reference(problem, seed), problem.job.optimizer
    job = replace(problem.job, optimizer=replace(optimizer, learning_rate=optimizer.learning_rate * (1 + fault)))
    worker.build(replace(problem, job=job), truth.weights_file, truth.head)
    stage = truth.stages[0]
    losses = [worker.train(*block).loss for block in stage.blocks]
    update = max(update_errors(worker.job, stage.expected, worker.weights()).values())
    return update, max(abs(ours - true) / max(1, true) for ours, true in zip(losses, stage.losses, strict=True))


parser = argparse.ArgumentParser(description=__doc__)
for option in options.SELECT:
    option.declare(parser.add_argument)
parser.add_argument("--seeds", type=int, default=3)
given = parser.parse_args()
plan, seeds = make_plan(vars(given), "verify"), range(given.seeds)


def row(case):
    problem = case.workload.problem
    with launcher_for(case, plan, print).start(case.setup(case.recipes()[0])) as worker:
        allowed = tolerance(worker.job).update
        updates, losses = zip(*(errors(worker, problem, seed) for seed in seeds), strict=True)
        faults = (fault for fault in FAULTS if fault > allowed / 2)
        caught = next(
            (each for each in faults if all(errors(worker, problem, seed, each)[0] > allowed for seed in seeds)), None
        )
    shown = " ".join(f"{error:.1e}" for error in updates)
    return shown, f"{max(losses):.1e}", f"{allowed:.0e}", f"{caught:.2%}" if caught else "none"


print("case | update errors | worst loss error | allowed | smallest fault caught")
for case in plan.cases:
    try:
        print(case.name, *row(case), sep=" | ", flush=True)
    except NoTiming as error:
        print(case.name, f"{error.status}: {error}", sep=" | ")
