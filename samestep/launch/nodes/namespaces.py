"""Nodes on this machine: network namespaces on a bridge that is joined to nothing else.

One process holds them all, and it ends when the driver's pipe closes, even after SIGKILL. It is the first
process of a PID namespace, so the kernel then ends every other process there and removes the network.
"""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from samestep.errors import Unavailable

SUBNET = "198.18.0"  # set aside for benchmarks of networks
MOST_NODES = 250
PACKAGES = {"unshare": "util-linux", "nsenter": "util-linux", "mount": "mount", "ip": "iproute2", "tc": "iproute2"}

# Some engines look their own name up. Each direction of each cable has the link's speed, as on a switch.
SET_UP = """
set -e
count=$1 link=$2 subnet=$3 folder=$4
cd "$folder"
echo 127.0.0.1 localhost > hosts
ip link add switch type bridge
ip link set switch up
for n in $(seq "$count"); do
    touch net$n uts$n
    unshare --net=net$n --uts=uts$n sh -c "echo node$n > /proc/sys/kernel/hostname || hostname node$n"
    ip link add cable$n type veth peer name eth0 netns ./net$n
    ip link set cable$n master switch up
    nsenter --net=net$n sh -ec "ip link set lo up; ip address add $subnet.$n/24 dev eth0; ip link set eth0 up"
    if [ "$link" != none ]; then
        tc qdisc add dev cable$n root tbf rate "$link" burst 72kb latency 100ms
        nsenter --net=net$n tc qdisc add dev eth0 root tbf rate "$link" burst 72kb latency 100ms
    fi
    echo $subnet.$n node$n >> hosts
done
mount --bind hosts /etc/hosts
echo ready
exec cat
"""
OWN_DEVICES = 'mount -t sysfs sysfs /sys && exec "$@"'  # MPI finds the interfaces there


@dataclass(frozen=True)
class Network:
    holder: int
    folder: Path

    def switch(self) -> list[str]:
        """The prefix of a command that runs beside the bridge, where node N hangs on the interface `cableN`."""
        user = ["--user", "--preserve-credentials"] if os.geteuid() else []
        processes = f"--pid=/proc/{self.holder}/ns/pid_for_children"
        # A shell forks instead of nsenter, which stops when its child does and would then hold up the namespace's end.
        fork = "--no-fork", "sh", "-c", '"$@"; exit', "sh"
        return [_program("nsenter"), f"--target={self.holder}", *user, "--mount", "--net", processes, *fork]

    def node(self, number: int) -> list[str]:
        """The prefix of a command that runs on that node."""
        own = [f"--{kind}={self.folder}/{kind}{number}" for kind in ("net", "uts")]
        return [*self.switch(), "nsenter", *own, "unshare", "--mount", "sh", "-c", OWN_DEVICES, "sh"]


@contextmanager
def emulated_network(nodes: int, link: str, folder: Path) -> Iterator[Network]:
    """Raises Unavailable where the nodes can't be confined."""
    if nodes > MOST_NODES:
        raise Unavailable(f"at most {MOST_NODES} nodes can be emulated; use --hosts")
    for name in PACKAGES:
        _program(name)
    user = ["--user", "--map-root-user"] if os.geteuid() else []
    namespaces = [*user, "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
    with subprocess.Popen(
        [_program("unshare"), *namespaces, "sh", "-c", SET_UP, "sh", str(nodes), link, SUBNET, str(folder)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env={"PATH": _search_path()},
        text=True,
        start_new_session=True,
    ) as holder:
        assert holder.stdout
        if not holder.stdout.readline():
            said = holder.communicate()[1].strip().rpartition("\n")[2]
            raise Unavailable(
                f"the nodes can't be confined to network namespaces ({said}); "
                "allow unprivileged user namespaces, run as root, or use --hosts"
            )
        yield Network(holder.pid, folder)


def _search_path() -> str:
    return f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin"  # a user's PATH may lack `tc`


def _program(name: str) -> str:
    if not (found := shutil.which(name, path=_search_path())):
        raise Unavailable(f"emulated nodes need Linux and `{name}`; install {PACKAGES[name]}, or use --hosts")
    return found
