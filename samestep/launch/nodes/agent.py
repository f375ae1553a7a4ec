"""Runs on every node: starts the worker, carries files and calls, and says that the node is alive.

The driver sends this file's text to the node's own `python3`, so it uses the standard library of Python 3.8
alone. It is a process apart from the worker, because a framework may hold Python's lock for minutes. When the
driver hangs up or falls silent, it ends everything that it started.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import platform
import re
import shutil
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

CHUNK = 1 << 18
BEATS = 10  # within the patience
SIOCGIFADDR = 0x8915


def write_frame(stream: IO[bytes], header: dict[str, Any], payload: bytes = b"") -> None:
    stream.write(json.dumps({**header, "size": len(payload)}).encode() + b"\n" + payload)
    stream.flush()


def read_frames(stream: IO[bytes]) -> Iterator[tuple[dict[str, Any], bytes]]:
    """A line of JSON and the bytes that it announces, until the stream ends."""
    while (line := stream.readline()).endswith(b"\n"):
        header = json.loads(line)
        size = header.pop("size")
        if len(payload := stream.read(size)) < size:
            return
        yield header, payload


def chunks(path: Path | str) -> Iterator[bytes]:
    with Path(path).open("rb") as file:
        yield from iter(lambda: file.read(CHUNK), b"")


def background(function: Callable[..., object], *arguments: object) -> None:
    threading.Thread(target=function, args=arguments, daemon=True).start()


def own_interface() -> tuple[str, str]:
    """The address and interface that ssh came in on, else those of the host's name, else the first there is."""
    interfaces = {}
    with socket.socket() as probe:
        for _, name in socket.if_nameindex():
            with contextlib.suppress(OSError):  # it has no IPv4 address
                address = socket.inet_ntoa(fcntl.ioctl(probe, SIOCGIFADDR, struct.pack("40s", name.encode()))[20:24])
                if not address.startswith("127."):
                    interfaces[address] = name
    wanted = os.environ.get("SSH_CONNECTION", "").split()[2:3]
    if len(interfaces) > 1 and interfaces.keys().isdisjoint(wanted):
        with contextlib.suppress(OSError):
            wanted = [socket.gethostbyname(socket.gethostname())]
    for address in [*wanted, *interfaces]:
        if address in interfaces:
            return address, interfaces[address]
    raise OSError("it has no IPv4 address beside loopback")


def physical_cores(system: Path = Path("/")) -> list[int]:
    """One CPU number for each usable core, so that the first few are the fastest and share a socket and its memory."""
    cores: dict[str, int] = {}
    for cpu in sorted(os.sched_getaffinity(0)):
        cores.setdefault(_about(system, f"system/cpu/cpu{cpu}/topology/thread_siblings_list") or str(cpu), cpu)
    slow = efficiency_cores(system)
    socket_of = {cpu: _about(system, f"system/cpu/cpu{cpu}/topology/physical_package_id") for cpu in cores.values()}
    sockets = [name for name, _ in Counter(socket_of.values()).most_common()]

    def place(cpu: int) -> tuple[bool, int, list[int]]:
        memory = [int(node.name[4:]) for node in system.glob(f"sys/devices/system/cpu/cpu{cpu}/node[0-9]*")]
        return cpu in slow, sockets.index(socket_of[cpu]), memory

    return sorted(socket_of, key=place)


def efficiency_cores(system: Path = Path("/")) -> set[int]:
    """Intel's are listed. On Arm each core has a capacity, which differs a little between equal cores too."""
    spans = re.findall(r"(\d+)(?:-(\d+))?", _about(system, "cpu_atom/cpus"))
    listed = {cpu for first, last in spans for cpu in range(int(first), int(last or first) + 1)}
    files = system.glob("sys/devices/system/cpu/cpu[0-9]*/cpu_capacity")
    capacities = {int(file.parent.name[3:]): int(file.read_text()) for file in files}
    return listed | {cpu for cpu, capacity in capacities.items() if capacity < 0.8 * max(capacities.values())}


def _about(system: Path, name: str) -> str:
    file = system / "sys/devices" / name
    return file.read_text() if file.exists() else ""


class Agent:
    def __init__(self, patience: float) -> None:
        self.patience, self.interval = patience, min(1, patience / BEATS)
        self.scratch = Path(tempfile.mkdtemp(prefix="samestep-node-"))
        self.speaking = threading.Lock()
        self.children: list[subprocess.Popen[bytes]] = []
        self.worker: subprocess.Popen[bytes] | None = None
        self.interface = ""
        self.reached: dict[int, float] = {}  # when each other node last took a connection
        self.partial: Path | None = None

    def serve(self) -> None:
        for number in (signal.SIGALRM, signal.SIGHUP, signal.SIGTERM):
            signal.signal(number, lambda *_: self._quit())
        try:
            background(self._beat)
            for header, payload in read_frames(sys.stdin.buffer):
                signal.alarm(int(self.patience) + 3)  # over a cut link, no end of file ever comes
                if "write" in header:
                    self._write(Path(header["write"]), payload)
                elif "request" in header:
                    background(self._answer, header["request"], header["arguments"])
        except OSError as error:
            print(error.strerror, file=sys.stderr, flush=True)
        finally:
            self._quit()

    def describe(self, ports: int) -> dict[str, Any]:
        address, self.interface = own_interface()
        listener = socket.create_server((address, 0))
        background(self._accept, listener)
        with contextlib.ExitStack() as held:
            free = [held.enter_context(socket.create_server((address, 0))).getsockname()[1] for _ in range(ports)]
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "samestep")
        processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        return {
            "pid": os.getpid(),
            "name": socket.gethostname(),
            "platform": f"{platform.system()} {platform.machine()}",
            "processor": processor[1] if processor else platform.machine(),
            "cores": physical_cores(),
            "address": address,
            "interface": self.interface,
            "probe_port": listener.getsockname()[1],
            "ports": free,
            "cache": str(Path(os.environ.get("SAMESTEP_CACHE") or cache).absolute()),
            "scratch": str(self.scratch),
            "uv": shutil.which("uv"),
        }

    def watch(self, peers: list[tuple[int, str, int]]) -> None:
        """Return once every other node takes a connection, and go on trying them."""
        began = time.monotonic()
        for number, address, port in peers:
            self.reached[number] = began
            background(self._probe, number, address, port)
        while began in self.reached.values():
            time.sleep(0.01)

    def exists(self, path: str) -> bool:
        return Path(path).exists()

    def read(self, path: str) -> None:
        for chunk in chunks(path):
            self._send({}, chunk)
        Path(path).unlink()

    def run(self, command: list[str]) -> str | None:
        """What the command printed, if it fails."""
        process = self._start(command, stdin=subprocess.DEVNULL, stderr=subprocess.STDOUT)
        said = process.communicate()[0].decode(errors="replace")
        self.children.remove(process)
        return said if process.returncode else None

    def spawn(self, command: list[str], inherited: list[str], settings: dict[str, str]) -> None:
        Path(settings["HOME"]).mkdir(parents=True, exist_ok=True)
        environment = {name: os.environ[name] for name in inherited if name in os.environ}
        self.worker = self._start(command, stdin=subprocess.PIPE, env={**environment, **settings})
        background(self._mourn, self.worker)

    def call(self, call: str, arguments: dict[str, Any]) -> dict[str, Any]:
        """The worker's reply, with the bytes that this node sent meanwhile."""
        assert self.worker and self.worker.stdin and self.worker.stdout
        before = self._sent()
        with contextlib.suppress(BrokenPipeError):
            self.worker.stdin.write(json.dumps({"call": call, "arguments": arguments}).encode() + b"\n")
            self.worker.stdin.flush()
        if not (line := self.worker.stdout.readline()).endswith(b"\n"):
            threading.Event().wait()  # `_mourn` says why
        return {**json.loads(line), "sent": self._sent() - before}

    def _answer(self, request: str, arguments: dict[str, Any]) -> None:
        try:
            self._send({"reply": getattr(self, request)(**arguments)})
        except Exception as error:
            self._send({"error": str(error)})

    def _send(self, header: dict[str, Any], payload: bytes = b"") -> None:
        with self.speaking, contextlib.suppress(BrokenPipeError):
            write_frame(sys.stdout.buffer, header, payload)

    def _write(self, path: Path, chunk: bytes) -> None:
        """An empty chunk ends the file, which only then gets its name. Hosts may share a home folder."""
        if self.partial is None:
            path.parent.mkdir(parents=True, exist_ok=True)
            self.partial = path.with_name(f".{self.scratch.name}")
            self.partial.touch(0o700)  # one of the files is uv
        with self.partial.open("ab") as file:
            file.write(chunk)
        if not chunk:
            self.partial.replace(path)
            self.partial = None

    def _start(self, command: list[str], **options: Any) -> subprocess.Popen[bytes]:
        process = subprocess.Popen(command, stdout=subprocess.PIPE, cwd=self.scratch, start_new_session=True, **options)
        self.children.append(process)
        return process

    def _mourn(self, worker: subprocess.Popen[bytes]) -> None:
        self._send({"exited": worker.wait()})

    def _beat(self) -> None:
        while True:
            now = time.monotonic()
            gaps = [(number, now - when) for number, when in list(self.reached.items())]
            state, ticks = "", 0
            if self.worker:
                with contextlib.suppress(OSError):
                    fields = Path(f"/proc/{self.worker.pid}/stat").read_text().rpartition(")")[2].split()
                    state, ticks = fields[0], int(fields[11]) + int(fields[12])
            busy = ticks / os.sysconf("SC_CLK_TCK")
            self._send({"beat": {"gaps": gaps, "stopped": state in ("T", "t"), "busy": busy, "sent": self._sent()}})
            time.sleep(self.interval)

    def _sent(self) -> int:
        for line in Path("/proc/self/net/dev").read_text().splitlines():
            name, _, counters = line.partition(":")
            if name.strip() == self.interface:
                return int(counters.split()[8])
        return 0

    def _accept(self, listener: socket.socket) -> None:
        while True:
            listener.accept()[0].close()

    def _probe(self, number: int, address: str, port: int) -> None:
        while True:
            with contextlib.suppress(OSError), socket.create_connection((address, port), self.patience / 3):
                self.reached[number] = time.monotonic()
            time.sleep(self.interval)

    def _quit(self) -> None:
        for child in self.children:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
        for child in self.children:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(child.pid, 0)
        if self.partial:
            self.partial.unlink(missing_ok=True)
        shutil.rmtree(self.scratch, ignore_errors=True)
        os._exit(0)


if __name__ == "__main__":
    Agent(float(sys.argv[1])).serve()
