"""A node in trouble fails its case by name, and nothing is left behind."""

import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pytest
from trainers import trainers

from samestep import catalog
from samestep.errors import Failed
from samestep.verify.proof import prove

PATIENCE = 3
MOST_BLOCKS = 100_000


def processes(node):
    return psutil.Process(node.process.pid).children(recursive=True)


def workers(node):
    return [each for each in processes(node) if any(word.endswith("boot.py") for word in each.cmdline())][:1]


def send(number, targets):
    for process in targets:
        process.send_signal(number)


def cut(node):
    switch = node.prefix[: node.prefix.index("nsenter")]
    subprocess.run([*switch, "ip", "link", "set", f"cable{node.number}", "nomaster"], check=True)


FAULTS = {
    "worker killed": (lambda node: send(signal.SIGKILL, workers(node)), "node 2 died"),
    "node killed": (lambda node: os.killpg(node.process.pid, signal.SIGKILL), "node 2 died"),
    "worker frozen": (lambda node: send(signal.SIGSTOP, workers(node)), "node 2 is frozen"),
    "node frozen": (lambda node: send(signal.SIGSTOP, processes(node)), "no sign of life from node 2"),
    "link cut": (cut, "node 2 has been cut off from node 1"),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize(
    "name",
    trainers("numpy"),
)
def test_a_fault_in_the_middle_of_a_run_names_the_node(started, ended, small_model, name, fault):
    inflict, reason = FAULTS[fault]
    # Only `--deadline` could end a wait that nothing else noticed, and its reason is another.
    given = {"framework": name, "model": small_model(), "patience": PATIENCE, "deadline": 25}
    with pytest.raises(Failed, match=f"^{reason}"), started(**given) as (worker, problem):
        prove(worker, problem)
        everything = psutil.Process().children(recursive=True)
        threading.Timer(0.2, inflict, [worker.channel.nodes[1]]).start()
        for _ in range(MOST_BLOCKS):
            worker.train(0, problem.batches)
    assert ended(everything)


def test_of_three_nodes_the_one_that_is_cut_off_is_named(started, small_model):
    given = {"framework": "numpy", "model": small_model("recurrent"), "nodes": 3, "patience": PATIENCE}
    with pytest.raises(Failed, match=r"^node 2 has been cut off"), started(**given) as (worker, problem):
        prove(worker, problem)
        cut(worker.channel.nodes[1])
        worker.train(0, 1)


def test_a_worker_that_hangs_is_named_and_the_run_goes_on(measure, small_model, engine_python, tmp_path):
    folder = shutil.copytree(catalog.frameworks()["numpy"], tmp_path / "sleepy")
    with (folder / "distributed.py").open("a") as source:
        source.write(
            "\n    def train(self, start, steps):\n"
            "        time.sleep(120 if start and self.world.rank else 0)\n"
            "        return super().train(start, steps)\n"
        )
    given = {"framework": folder, "python": f"sleepy={engine_python('numpy')}", "model": small_model("recurrent")}
    one, two = measure("verify", **given, nodes="1,2", patience=PATIENCE, deadline=25)
    assert (one.status, two.status) == ("ok", "failed")
    assert two.reason.startswith("node 2 hangs")


DRIVER = """
import sys
from samestep.launch import cores
from samestep.launch import launchers
from samestep.run.launching import launcher_for
from samestep.run.plan import make_plan
from samestep.verify.proof import prove

launchers.usable_cores = lambda: cores.usable_cores() * 2
plan = make_plan({"framework": "numpy", "model": sys.argv[1], "threads": 1, "nodes": 2})
case = plan.cases[0]
with launcher_for(case, plan, lambda text: None).start(case.setup(case.recipes()[0])) as worker:
    prove(worker, case.workload.problem)
    print("verified", flush=True)
    input()
"""


def test_without_root_nodes_are_confined_and_end_with_the_driver(small_model, engine_python, ended, soon, tmp_path):
    engine_python("numpy")
    unprivileged = ["unshare", "--map-user=1000", "--map-group=1000"] if os.geteuid() == 0 else []
    command, settings = [*unprivileged, sys.executable, "-c", DRIVER, small_model()], {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=os.environ | settings) as driver:
        assert driver.stdout.readline() == b"verified\n"
        everything = psutil.Process(driver.pid).children(recursive=True)
        ours = Path("/proc/self/ns/net").readlink()
        pythons = [each for each in everything if each.name().startswith("python")]
        assert len(pythons) == 4  # two agents and two workers
        for process in pythons:
            assert Path(f"/proc/{process.pid}/ns/net").readlink() != ours
            with Path(f"/proc/{process.pid}/net/route").open() as table:
                assert [line.split()[:2] for line in table][1:] == [["eth0", "000012C6"]]  # its own subnet alone
        send(signal.SIGSTOP, pythons)  # so that they can't clean up themselves
        driver.kill()
    assert ended(everything) and soon(lambda: not list(tmp_path.glob("samestep-*")))


def test_nodes_that_cannot_be_confined_do_not_run(measure, small_model, tmp_path, monkeypatch):
    (tmp_path / "unshare").write_text(
        "#!/bin/sh\necho 'unshare: unshare failed: Operation not permitted' >&2\nexit 1\n"
    )
    (tmp_path / "unshare").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    (result,) = measure(framework="numpy", model=small_model(), nodes=2)
    assert result.status == "unavailable"
    assert "can't be confined" in result.reason
    assert "Operation not permitted" in result.reason
