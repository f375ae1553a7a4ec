"""The real NumPy adapter, in the trouble that the file `trouble` beside this one names."""

import ctypes
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from samestep import catalog
from samestep.worker.boot import load_package

real = load_package("real_numpy_adapter", catalog.frameworks()["numpy"] / "adapter.py")
predictor = real.predictor
HERE = Path(__file__).parent
TROUBLE = (HERE / "trouble").read_text()


def prepare(setup):
    os.write(1, b"a framework's chatter\n")
    (HERE / "environment").write_text("\n".join(os.environ))
    if TROUBLE == "library":
        raise ImportError("libgomp.so.1: cannot open shared object file: No such file or directory")
    return real.prepare(setup)


def trainer(job, weights, examples):
    if TROUBLE == "memory" and job.batch_size > 5:
        np.ones(2**55)
    inner = real.trainer(job, weights, examples)
    train, calls = inner.train, []

    def troubled(start, steps):
        calls.append(steps)
        if TROUBLE == "raises":
            raise RuntimeError(f"no such kernel in {Path.home()}/private/folder/kernels.so")
        if TROUBLE == "segfault":
            ctypes.string_at(0)
        if TROUBLE == "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        if TROUBLE == "hangs":
            child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(120)"])
            (HERE / "pids.partial").write_text(f"{os.getpid()} {child.pid}")
            (HERE / "pids.partial").rename(HERE / "pids")
            time.sleep(120)
        if TROUBLE == "diverges" and len(calls) > 4:
            return float("nan")
        if job.recipe == "slow" or (TROUBLE == "mistuned" and job.style == "tuned"):
            time.sleep(0.002 * steps)
        return train(start, steps)

    inner.train = troubled
    if TROUBLE == "elsewhere":
        inner.device = lambda: "gpu"
    return inner
