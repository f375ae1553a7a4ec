"""Takes the place of a framework's adapter.py, and slows one case as planted.json beside it says."""

import json
import subprocess
import sys
import time
from pathlib import Path

from . import real_adapter

prepare, predictor = real_adapter.prepare, real_adapter.predictor
PLANTED = json.loads(Path(__file__).with_name("planted.json").read_text())
CHILD = """
import sys, time
for end in sys.stdin:
    while time.monotonic() < float(end): pass
    print(flush=True)
"""


def spinning():
    def wait(end):
        while time.monotonic() < end:
            pass

    return wait


def sleeping():
    return lambda end: time.sleep(max(0, end - time.monotonic()))


def in_a_child():
    pipe = subprocess.PIPE
    child = subprocess.Popen([sys.executable, "-S", "-c", CHILD], stdin=pipe, stdout=pipe, text=True)

    def wait(end):
        print(end, file=child.stdin, flush=True)
        child.stdout.readline()

    return wait


def trainer(job, weights, batches, *others):
    inner = real_adapter.trainer(job, weights, batches, *others)
    if job.batch_size == PLANTED["batch_size"]:
        train, wait = inner.train, globals()[PLANTED["by"]]()

        def slowed(start, steps):
            began = time.monotonic()
            loss = train(start, steps)
            wait(began + PLANTED["factor"] * (time.monotonic() - began))
            return loss

        inner.train = slowed
    return inner
