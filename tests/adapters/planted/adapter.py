"""A real adapter with the one fault that the recipe names: NumPy's, or PyTorch's where the manifest says so."""

import os
from dataclasses import replace

from samestep import catalog
from samestep.worker.boot import load_package

from . import graphs, loops

REAL = os.environ.get("REAL", "numpy")
real = load_package("real_adapter", catalog.frameworks()[REAL] / "adapter.py")


def honest(setup):
    return replace(setup, style="stock" if REAL == "torch" else "tuned", recipe="")


def prepare(setup):
    return real.prepare(honest(setup))


def predictor(job, weights):
    return real.predictor(honest(job), weights)


def trainer(job, weights, examples):
    fault, job, optimizer = job.recipe.removesuffix("-torch").replace("-", "_"), honest(job), job.optimizer
    if fault == "secret_bf16":
        job = replace(job, precision="bf16")
    elif fault == "half_batch":
        for each in examples.values():
            each[1::2] = each[::2]
    elif fault == "overwritten_rows":
        examples["last"] = graphs.last_occurrences(examples["inputs"], job.batch_size)
    changes = {
        "learning_rate": {"learning_rate": 1.01 * optimizer.learning_rate},
        "no_momentum": {"momentum": 1e-30},
        "second_beta": {"betas": (optimizer.betas[0], 0.99)},
        "no_decay": {"weight_decay": 0.0},
        "coupled_decay": {"kind": "adam"},
        "no_clipping": {"clip_norm": 0.0},
    }
    job = replace(job, optimizer=replace(optimizer, **changes.get(fault, {})), graph=graphs.planted(job.graph, fault))
    return loops.FAULTS.get(fault, loops.Honest)(real.trainer(job, weights, examples), job, examples)
