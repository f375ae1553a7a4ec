"""Runs built from records, with timings that follow simple rules, so that a test knows the right answers."""

import itertools
import math

import msgspec

from samestep.results.machine import Machine
from samestep.results.records import Curves, GpuUse, Result, Roofline
from samestep.results.runs import Header
from samestep.results.saving import write_run

TITLES = {
    "jax": "JAX",
    "torch": "PyTorch",
    "tensorflow": "TensorFlow",
    "mxnet": "MXNet",
    "paddle": "PaddlePaddle",
    "numpy": "NumPy",
}
CARD = GpuUse(card="Made-up GPU", driver="580.1", peak_memory_bytes=900_000_000, joules_per_step=0.04)
HOSTILE = "=1+<img src=x onerror=alert(1)>|[a](http://b.invalid) *c* `d` {{7*7}} ]]>\n# e\x07 www.f.invalid &amp;"


def result(framework="jax", ms=1.0, model="lenet", **changes):
    fields = {
        "framework": framework,
        "title": TITLES.get(framework, framework),
        "model": model,
        "data": "synthetic-digits",
        "style": "tuned",
        "device": "cpu",
        "threads": 1,
        "precision": "fp32",
        "batch_size": 128,
        "digest": f"digest-of-{model}",
        "parameters": 29_330,
        "flops_per_step": 10**8,
        "steps_per_epoch": 468,
        "epochs": 10,
    }
    if "status" not in changes:
        fields |= {
            "version": "1.2.3",
            "versions": {"python": "3.11.2"},
            "samples": [[ms * wobble / 1000 for wobble in (0.99, 1, 1.01)]],
            "steps_per_round": 40,
            "update_error": 2.5e-6,
            "tolerance": 1e-3,
            "peak_rss_bytes": 10**8 * len(framework),
            "import_seconds": len(framework) / 4,
            "build_seconds": 0.1,
            "first_step_seconds": 0.4,
        }
    return Result(**fields | changes)


def save(file, results, day=1, processor="Made-up CPU", mode="sample", **header):
    machine = Machine(
        system="Linux",
        release="6.1",
        machine="x86_64",
        processor=processor,
        physical_cores=8,
        memory_bytes=2**35,
        python_version="3.11.2",
    )
    untimed = [each for each in results if not each.samples]
    document = {
        "datetime": f"2026-03-{day:02}T12:00:00+00:00",
        "machine_info": machine,
        "benchmarks": [{"extra_info": each} for each in results if each.samples],
        "samestep": Header(samestep_version="0.1.0", mode=mode, complete=True, untimed=untimed, **header),
    }
    write_run(file, msgspec.to_builtins(document))
    return file


def suite(models=("lr", "lstm", "lenet"), slowed=1.0):
    """For each model, every framework and style on 1 to 8 cores, two emulated nodes and a GPU."""
    results = []
    for (size, model), (rank, framework) in itertools.product(enumerate(models, 1), enumerate(TITLES, 1)):
        for style in ("tuned",) if framework == "numpy" else ("stock", "tuned"):
            ms = slowed * size * (1 + (rank * size) % 7 / 2) * (1 + rank / 2 if style == "stock" else 1)
            case = {"framework": framework, "model": model, "style": style}
            for threads in (1, 2, 4, 8):
                roofline = Roofline(flops_per_second=1e11 * threads, bytes_per_second=3e10)
                gain = min(threads, 4) ** (1 - rank / 10)
                results.append(result(ms=ms / gain, threads=threads, roofline=roofline, **case))
            results.append(result(ms=ms * 0.8, nodes=2, link="1gbit", bytes_per_step=120_000, **case))
            if framework == "mxnet":
                results.append(result(device="gpu", threads=8, status="unavailable", reason="needs CUDA 11", **case))
            elif framework != "numpy":
                results.append(result(ms=ms / 20, device="gpu", threads=8, gpu=CARD, **case))
    return results


def trainings():
    epochs = range(1, 11)
    return [
        result(
            framework,
            projected=False,
            curves=Curves(
                seconds=[rank * epoch / 2 for epoch in epochs],
                loss=[math.exp(-epoch / 3) for epoch in epochs],
                test_accuracy=[0.9 - 0.2 / epoch for epoch in epochs],
            ),
            test_accuracy=0.88,
            predictions_per_second=1e5 / rank,
            latency_seconds=1e-4 * rank,
        )
        for rank, framework in enumerate(TITLES, 1)
    ]


def served(framework="onnxruntime", ms=1.0, batch=1, **changes):
    fields = {"task": "infer", "batch_size": batch, "digest": f"served-{batch}", "epochs": 1, "steps_per_epoch": 1}
    fields |= {"p95_seconds": ms * 1.2e-3, "p99_seconds": ms * 1.5e-3, "calls": 1000, "projected": False}
    return result(framework, ms, **fields | changes).with_latency()


def servings():
    return [
        served(framework, rank * (0.3 + batch / 20) / threads**0.5, batch, threads=threads)
        for rank, framework in enumerate(["openvino", "onnxruntime", *TITLES], 1)
        for batch, threads in itertools.product((1, 8, 32), (1, 2))
    ]


def everything(folder):
    """Two machines, a history, trainings, serving, and names that try to be markup."""
    hostile = [
        result(HOSTILE, model=HOSTILE, data=HOSTILE, version=HOSTILE, notes=[HOSTILE]),
        result("jax", model=HOSTILE, data=HOSTILE, status="failed", reason=HOSTILE),
    ]
    return [
        *(save(folder / f"{day}.json", suite(slowed=slowed), day) for day, slowed in ((1, 1.3), (2, 1.2), (3, 1))),
        save(folder / "trained.json", trainings(), day=4, mode="train"),
        save(folder / "served.json", servings(), day=6, mode="infer", max_latency_seconds=0.001),
        save(folder / "other.json", suite(["lr"], slowed=2) + hostile, day=5, processor="Another CPU"),
    ]
