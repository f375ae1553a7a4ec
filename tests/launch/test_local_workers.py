"""Stopping and waking a worker with its children, and what a killed driver leaves behind."""

import os
import shutil
import subprocess
import sys

import psutil
import pytest

from samestep import catalog
from samestep.run.plan import make_plan

# Three children that sleep: an ordinary one, one in a session of its own, and an orphan.
CHILDREN = """

def prepare(job):
    import subprocess, sys, tempfile
    tempfile.mkdtemp()
    sleep = "import os, time\\nprint(os.getpid(), flush=True)\\ntime.sleep(300)"
    command, pids = [sys.executable, "-S", "-c", sleep], []
    for prefix, apart in (([], False), ([], True), (["sh", "-c", '"$@" &', "sh"], False)):
        child = subprocess.Popen(prefix + command, stdout=subprocess.PIPE, start_new_session=apart)
        pids.append(child.stdout.readline().decode())
    return {"version": "1", "children": "".join(pids)}
"""

DRIVER = """
import sys
from samestep.run.plan import make_plan

plan = make_plan({"framework": sys.argv[1], "model": sys.argv[2], "threads": 1, "python": f"parent={sys.executable}"})
with plan.places.launcher(plan.cases[0].framework, print).start(plan.cases[0].setup("")) as worker:
    worker.channel.pause()
    print(worker.channel.process.pid, *worker.versions["children"].split(), flush=True)
    input()
"""


@pytest.fixture
def parent(tmp_path):
    folder = shutil.copytree(catalog.frameworks()["numpy"], tmp_path / "parent")
    with (folder / "adapter.py").open("a") as adapter:
        adapter.write(CHILDREN)
    return folder


def test_a_worker_stops_and_wakes_with_all_its_children(parent, small_model, ended, soon):
    plan = make_plan({"framework": parent, "model": small_model(), "threads": 1, "python": f"parent={sys.executable}"})
    with plan.places.launcher(plan.cases[0].framework, print).start(plan.cases[0].setup("")) as worker:
        channel = worker.channel
        family = [psutil.Process(int(pid)) for pid in [channel.process.pid, *worker.versions["children"].split()]]

        def stopped():
            return sum(each.status() == psutil.STATUS_STOPPED for each in family)

        channel.pause()
        assert soon(lambda: stopped() == 4)
        channel.resume()
        assert soon(lambda: stopped() == 0)
        channel.pause()
        assert worker.peak_rss_bytes() > 0  # a call wakes it
        channel.pause()
    assert ended(family)


def test_a_killed_driver_leaves_no_stopped_worker_and_no_folder(parent, small_model, ended, soon, tmp_path):
    (temporary := tmp_path / "temporary").mkdir()
    command, settings = [sys.executable, "-c", DRIVER, parent, small_model()], {"TMPDIR": str(temporary)}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=os.environ | settings) as driver:
        family = [psutil.Process(int(pid)) for pid in driver.stdout.readline().split()]
        assert len(family) == 4 and list(temporary.iterdir())
        driver.kill()
    assert ended(family) and soon(lambda: not list(temporary.iterdir()))
