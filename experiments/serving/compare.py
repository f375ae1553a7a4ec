"""The figures of serving: `compare.py FOLDER [MODEL ...]`, by default for the zoo and the three default models.

It runs `samestep infer` on each at a batch of one on two cores. Right after it, a bare loop times ONNX Runtime on
PyTorch's own export. The runs are kept in FOLDER, so the same command goes on where it was stopped.
"""

import os
import subprocess
import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from statistics import geometric_mean, median

from samestep import options
from samestep.environments.installing import Environment
from samestep.environments.manifest import load_framework
from samestep.launch.cores import usable_cores
from samestep.results.runs import load_run
from samestep.results.units import milliseconds
from samestep.run.plan import make_plan
from samestep.run.scheduler import Observer, Scheduler
from samestep.to_onnx import write_onnx

HERE, THREADS, PROCESSES = Path(__file__).resolve().parent, 2, 5
ZOO = HERE.parents[1] / "examples" / "zoo.py"
NAMES = "resnet18", "mobilenet_v2", "vit", "distilbert", "gpt2", "llama", "gru", "dlrm", "unet", "encoder"
QUIET = {"ORT_DISABLE_TELEMETRY": "1"}


def bare(file):
    python = Environment(load_framework("onnxruntime"), "cpu").install(print)
    command = [
        "taskset",
        "-c",
        ",".join(map(str, usable_cores()[:THREADS])),
        python,
        HERE / "bare.py",
        file,
        str(THREADS),
    ]
    return float(subprocess.run(command, capture_output=True, check=True).stdout)


def exported(name, folder):
    if not (file := folder / f"{name}.onnx").exists():
        torch = replace(load_framework("torch"), packages=("onnxscript", "transformers"))
        command = [Environment(torch, "cpu").install(print), HERE / "torch_export.py", f"{ZOO}:{name}", file]
        subprocess.run(command, check=True, env=os.environ | QUIET)
    return file


def measured(name, folder):
    """The timed results, and the bare loop's seconds on PyTorch's export."""
    own, run, theirs = name in NAMES, folder / f"{name}.json", folder / f"{name}.txt"
    if not run.exists():
        file = own and exported(name, folder)
        model = [f"--model={ZOO}:{name}", "--with=transformers"] if own else [f"--model={name}"]
        selection = "--batch-size=1", f"--threads={THREADS}", f"--style={'original,' * own}stock,tuned", f"--json={run}"
        subprocess.run([sys.executable, "-m", "samestep", "infer", *model, *selection], cwd=folder, check=False)
        theirs.write_text(str(bare(file)) if file else "0")
    return [each for each in load_run(run).results if each.samples], float(theirs.read_text())


def overhead(folder):
    given = {"model": "lenet", "framework": "onnxruntime", "style": "stock", "threads": THREADS, "batch_size": 1}
    plan, pairs = make_plan(given, "infer"), []
    (case,) = plan.cases
    write_onnx(case.workload.timed_graph, case.workload.problem.own_weights(), folder / "lenet.onnx")
    for _ in range(PROCESSES):
        (scheduler := Scheduler(plan, Observer())).run()
        pairs.append((scheduler.results[case.name].step_seconds, bare(folder / "lenet.onnx")))
    within, alone = map(median, zip(*pairs, strict=True))
    print(f"lenet in ONNX Runtime: {milliseconds(within)} ms in the harness, {milliseconds(alone)} ms in a bare loop")


def main(folder, *names):
    (folder := Path(folder).absolute()).mkdir(parents=True, exist_ok=True)
    found = {name: measured(name, folder) for name in names or (*NAMES, *options.DEFAULT_MODELS)}
    leads, gains = [], defaultdict(list)
    print("model | original | ONNX Runtime on PyTorch's export | best | which | over the original")
    for name, (results, theirs) in found.items():
        seconds = {(each.title, each.style): each.step_seconds for each in results}
        best, original = min(seconds, key=seconds.get), seconds.get(("PyTorch", "original"), 0)
        leads += [original / seconds[best]] * bool(original)
        times = map(milliseconds, (original, theirs, seconds[best]))
        print(name, *times, " ".join(best), f"{original / seconds[best]:.2f}", sep=" | ")
        for title in (title for title, style in seconds if style == "stock" and (title, "tuned") in seconds):
            gains[title].append(seconds[title, "stock"] / seconds[title, "tuned"])
    print(f"The best over the original: {geometric_mean(leads or [1]):.2f}")
    for title, own in gains.items():
        print(f"{title}, tuned over stock: {geometric_mean(own):.2f} on {len(own)} models, {min(own):.2f} at least")
    overhead(folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
