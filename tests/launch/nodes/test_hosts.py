"""Real hosts, through a real sshd."""

import json
import shlex
import shutil
import subprocess

import pytest
from trainers import trainers

from samestep.errors import BadInput, Failed
from samestep.launch.nodes.namespaces import SUBNET
from samestep.run.plan import make_plan
from samestep.verify.proof import prove

PATIENCE = 4


@pytest.mark.parametrize(
    "name",
    trainers("numpy"),
)
def test_a_run_installs_itself_on_the_hosts_and_times_there(
    hosts, cached_packages, samestep, small_model, tmp_path, name
):
    cached_packages(name)
    select = "--framework", name, "--style", "tuned", "--model", small_model("recurrent"), "--threads", 1
    done = samestep("run", *select, "--nodes", "1,2", "--hosts", ",".join(hosts.names), "--json", "run.json")
    assert done.returncode == 0, done.stdout + done.stderr
    saved = (tmp_path / "run.json").read_text()
    one, two = sorted((each["extra_info"] for each in json.loads(saved)["benchmarks"]), key=lambda each: each["nodes"])
    assert (one["nodes"], two["nodes"], two["link"]) == (1, 2, "")
    assert two["bytes_per_step"] > 0
    assert one["hosts"] and one["limit"] is None  # so it is neither a baseline here nor set against these cores
    assert "2 nodes" in done.stdout
    assert "emulated" not in done.stdout
    assert not any(private in saved for private in (*hosts.names, SUBNET))
    for number, home in enumerate(hosts.homes, start=1):
        assert list(home.glob(f".cache/samestep/node-environments/{name}-*/.complete"))
        assert list(home.glob(".cache/samestep/examples/*.npy"))
        assert not hosts.processes(number)
    next(hosts.homes[1].glob(".cache/samestep/node-environments/*/lib/*/site-packages/numpy/version.py")).unlink()
    again = samestep("verify", *select, "--hosts", ",".join(hosts.names))
    assert again.returncode == 0 and [f"on {host}" in again.stderr for host in hosts.names] == [False, True], again


@pytest.fixture
def on_hosts(hosts, engine_python, small_model):
    """Options for NumPy on the hosts, in an interpreter that they have already."""
    python = f"numpy={engine_python('numpy')}"
    return {"framework": "numpy", "model": small_model(), "hosts": hosts.names, "python": python, "patience": PATIENCE}


def test_a_launcher_takes_the_place_of_ssh(hosts, on_hosts, measure):
    """Like srun, and unlike ssh, this one passes its words on without a shell."""
    launcher = shlex.join(hosts.network.node("{host}"))
    (result,) = measure("verify", **on_hosts | {"hosts": "1,2", "launcher": launcher})
    assert (result.status, result.nodes) == ("ok", 2), result.reason


def test_an_unreachable_host_is_named_by_its_number(hosts, on_hosts, measure):
    (result,) = measure(**on_hosts | {"hosts": [hosts.names[0], "closed-host"]})
    assert result.status == "failed"
    assert result.reason.startswith("node 2 is unreachable: Connection refused")
    assert not hosts.processes(1)


def test_hosts_that_do_not_reach_each_other_are_found_out_first(hosts, on_hosts, measure):
    for cable in ("cable1", "cable2"):
        subprocess.run([*hosts.network.switch(), "bridge", "link", "set", "dev", cable, "isolated", "on"], check=True)
    (result,) = measure(**on_hosts)
    assert result.reason.startswith("node 2 has been cut off from node 1")


def test_hosts_with_other_versions_are_refused(hosts, on_hosts, measure, engine_python, tmp_path):
    own = engine_python("numpy").parents[1]
    other = shutil.copytree(own, tmp_path / "other", symlinks=True)
    (record,) = other.glob("lib/python*/site-packages/mpi4py-*.dist-info/METADATA")
    record.write_text("Name: mpi4py\nVersion: 0.1\n")
    in_second = ["nsenter", "--mount", f"--target={hosts.daemon(2).pid}"]
    subprocess.run([*in_second, "mount", "--no-mtab", "--bind", other, own], check=True)
    (result,) = measure(**on_hosts)
    assert result.reason.startswith("the versions differ: node 2 has mpi4py==0.1 where node 1 has mpi4py==")


@pytest.mark.exhaustive
def test_a_host_that_is_cut_off_cleans_up_by_itself(hosts, on_hosts, started, ended):
    with pytest.raises(Failed, match=r"^no sign of life from node 2"), started(**on_hosts) as (worker, problem):
        prove(worker, problem)
        everything = hosts.processes(1) + hosts.processes(2)
        subprocess.run([*hosts.network.switch(), "ip", "link", "set", "cable2", "nomaster"], check=True)
        worker.train(0, 1)
    assert ended(everything)


@pytest.mark.exhaustive
def test_a_host_that_was_stopped_is_woken_to_clean_up(hosts, on_hosts, started, ended):
    with pytest.raises(Failed, match=r"^no sign of life from node 2"), started(**on_hosts) as (worker, problem):
        prove(worker, problem)
        for process in (everything := hosts.processes(2)):
            process.suspend()
        worker.train(0, 1)
    assert ended(everything)


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ({"hosts": "a,b;c"}, "--hosts takes names like"),
        ({"hosts": "-v"}, "--hosts takes names like"),
        ({"hosts": "a,a", "nodes": 2}, "--nodes 2 needs as many different hosts"),
        ({"hosts": "a,b", "link": "1gbit"}, "leave it out with --hosts"),
        ({"hosts": "a,b", "launcher": "srun"}, "must hold {host}"),
        ({"hosts": "a,b", "launcher": "srun '{host}"}, "no closing quotation"),
        ({"launcher": "srun -w {host}"}, "--launcher needs --hosts"),
        ({"nodes": 2, "link": "fast"}, "--link takes a speed like"),
        ({"link": "10gbit"}, "add --nodes 2"),
        ({"nodes": 0}, "--nodes takes whole numbers"),
        ({"nodes": 2, "patience": "0.1"}, "1 second or more"),
    ],
)
def test_bad_options_are_refused_before_anything_starts(small_model, given, complaint):
    with pytest.raises(BadInput, match=complaint):
        make_plan({"model": small_model()} | given)
