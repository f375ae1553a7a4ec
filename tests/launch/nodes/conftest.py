import contextlib
import os
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest
from uv import find_uv_bin

from samestep import cache, catalog
from samestep.environments.installing import Environment
from samestep.environments.manifest import load_framework
from samestep.launch import launchers
from samestep.launch.cores import usable_cores
from samestep.launch.nodes.namespaces import SUBNET, Network, emulated_network
from samestep.run.launching import launcher_for
from samestep.run.plan import make_plan


@pytest.fixture(autouse=True)
def nodes_may_share_cores(monkeypatch):
    """These tests time nothing, so they run on any number of cores."""
    monkeypatch.setattr(launchers, "usable_cores", lambda: usable_cores() * 4)


@pytest.fixture
def started():
    """The first recipe of a case on its nodes, with the case's problem."""

    @contextlib.contextmanager
    def start(**given):
        plan = make_plan({"threads": 1, "nodes": 2, "style": "tuned"} | given)
        case = plan.cases[0]
        with launcher_for(case, plan, print).start(case.setup(case.recipes()[0])) as worker:
            yield worker, case.workload.problem

    return start


@dataclass
class Hosts:
    network: Network
    daemons: list[subprocess.Popen]
    homes: list[Path]
    names = ("alpha-host", "beta-host")

    def processes(self, number):
        """Everything that runs on a host, but for sshd."""
        own, found = Path(f"/proc/{self.daemon(number).pid}/ns/net").readlink(), []
        for process in psutil.Process().children(recursive=True):
            with contextlib.suppress(OSError, psutil.Error):
                if Path(f"/proc/{process.pid}/ns/net").readlink() == own and not process.name().startswith("sshd"):
                    found.append(process)
        return found

    def daemon(self, number):
        return psutil.Process(self.daemons[number - 1].pid).children()[0]


# A host sees neither this checkout nor the driver's data, and has one core.
SSHD = """
for hidden in /run "$2" "$3"; do mount -t tmpfs tmpfs "$hidden"; done
mkdir /run/sshd
exec taskset -c "$4" /usr/sbin/sshd -D -e -f "$1"
"""


@pytest.fixture
def hosts(tmp_path_factory, monkeypatch):
    """Two sshd in network namespaces of their own, which only this test's `ssh` reaches."""
    if os.geteuid() or not Path("/usr/sbin/sshd").exists():
        pytest.skip("needs root and openssh-server")
    folder = tmp_path_factory.mktemp("hosts")
    for key in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
    (folder / "known").write_text(f"* {(folder / 'host.pub').read_text()}")
    (folder / "config").write_text(
        "".join(f"Host {name}\nHostName {SUBNET}.{number}\n" for number, name in enumerate(Hosts.names, start=1))
        + f"Host closed-host\nHostName {SUBNET}.2\nPort 23\n"
        + f"Host *\nIdentityFile {folder}/user\nIdentitiesOnly yes\nIdentityAgent none\n"
        + f"UserKnownHostsFile {folder}/known\n"
    )
    (data := cache.root() / "data").mkdir(parents=True, exist_ok=True)
    with emulated_network(2, "1gbit", folder) as network:
        subprocess.run([*network.switch(), "ip", "address", "add", f"{SUBNET}.254/24", "dev", "switch"], check=True)
        (folder / "bin").mkdir()
        ssh = shlex.join([*network.switch(), "/usr/bin/ssh", "-F", str(folder / "config")])
        (folder / "bin/ssh").write_text(f'#!/bin/sh\nexec {ssh} "$@"\n')
        (folder / "bin/ssh").chmod(0o755)
        monkeypatch.setenv("PATH", f"{folder}/bin:{os.environ['PATH']}")
        made = Hosts(network, [], [folder / f"home {number}; it's mine" for number in (1, 2)])
        for number, home in enumerate(made.homes, start=1):
            home.mkdir()
            (home / ".bashrc").write_text("echo Welcome\n")
            (config := folder / f"sshd{number}").write_text(_sshd_config(folder, number, home))
            core = (usable_cores() * 2)[number - 1]
            arguments = config, catalog.ROOT, data, core
            command = [*network.node(number), "sh", "-ec", SSHD, "sh", *map(str, arguments)]
            made.daemons.append(daemon := subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
            assert "listening" in daemon.stderr.readline()
        yield made
    for daemon in made.daemons:
        daemon.communicate()


def _sshd_config(folder, number, home):
    # The hosts have no network, so they install from uv's cache, which `cached_packages` fills.
    settings = {name: value for name, value in os.environ.items() if name.startswith(("UV_", "OPENBLAS_"))} | {
        "HOME": home,
        "PATH": f"{Path(sys.executable).resolve().parent}:/usr/bin:/bin",
        "XDG_CONFIG_HOME": os.environ.get("XDG_CONFIG_HOME", Path.home() / ".config"),
        "UV_CACHE_DIR": subprocess.check_output([find_uv_bin(), "cache", "dir"], text=True).strip(),
        "UV_OFFLINE": 1,
    }
    if links := os.environ.get("PIP_FIND_LINKS"):
        settings["UV_FIND_LINKS"] = ",".join(links.split())
    return (
        f"ListenAddress {SUBNET}.{number}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\n"
        "PidFile none\nStrictModes no\nUsePAM no\nPasswordAuthentication no\nPermitUserRC no\n"
        "SetEnv " + " ".join(f'"{name}={value}"' for name, value in settings.items()) + "\n"
    )


@pytest.fixture
def cached_packages(tmp_path):
    def fill(name):
        file = tmp_path / "requirements.txt"
        file.write_text(Environment(load_framework(name), "cpu", distributed=True).requirements)
        links = [f"--find-links={each}" for each in os.environ.get("PIP_FIND_LINKS", "").split()]
        target = ["--python", sys.executable, "--target", tmp_path / "packages"]
        subprocess.run([find_uv_bin(), "pip", "install", "--quiet", *links, *target, "-r", file], check=True)

    return fill


@pytest.fixture
def engine_python():
    return lambda name: Environment(load_framework(name), "cpu", distributed=True).install(print)
