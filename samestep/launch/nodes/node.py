"""One node as the driver sees it: the process that leads to its agent, and the frames to and from that."""

import contextlib
import io
import json
import os
import queue
import shlex
import signal
import subprocess
import threading
import time
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO, Any

import msgspec

from samestep.errors import Failed
from samestep.launch.nodes import agent

Frame = tuple[dict[str, Any], bytes]

GREETING = "samestep agent"
BOOTSTRAP = f"import json, sys; print('{GREETING}', flush=True); exec(json.loads(sys.stdin.buffer.readline()))"
PARTING_SECONDS = 3


class Host(msgspec.Struct, frozen=True):
    """What an agent says about its node."""

    pid: int
    name: str
    platform: str
    processor: str
    cores: list[int]
    address: str
    interface: str
    probe_port: int
    ports: list[int]  # free ones, for the engine
    cache: str
    scratch: str
    uv: str | None


@dataclass(frozen=True)
class Beat:
    time: float
    gaps: list[tuple[int, float]]  # each other node's number, and the seconds since it was last reached
    stopped: bool  # its worker, by a signal or a debugger
    busy: float  # its worker's CPU seconds so far
    sent: int  # bytes so far


@dataclass(frozen=True)
class Event:
    """`kind` is "reply", "error", "exited" (the worker, with this status) or "lost" (the agent)."""

    node: "Node"
    kind: str
    value: Any = None


class Node:
    host: Host

    def __init__(
        self, number: int, prefix: Sequence[str], python: str, patience: float, log: Path, events: "queue.Queue[Event]"
    ) -> None:
        self.number, self.prefix, self.log, self.events = number, prefix, log, events
        self.heard = time.monotonic()
        self.beats: deque[Beat] = deque(maxlen=10_000)
        self.received = io.BytesIO()
        self._outbox: queue.SimpleQueue[Iterable[Frame] | None] = queue.SimpleQueue()
        self._greeted = threading.Event()
        with log.open("wb") as output:
            self.process = self._shell(f"exec {shlex.join([python, '-I', '-c', BOOTSTRAP, str(patience)])}", output)
        agent.background(self._listen)
        agent.background(self._speak, min(1, patience / agent.BEATS))

    def __str__(self) -> str:
        return f"node {self.number}"

    def ask(self, request: str, **arguments: object) -> None:
        """The reply comes as an event."""
        self._outbox.put([({"request": request, "arguments": msgspec.to_builtins(arguments)}, b"")])

    def write(self, path: Path | str, chunks: Iterable[bytes]) -> None:
        """Queue a file. It is there before any later request is answered."""
        self._outbox.put(({"write": str(path)}, chunk) for chunk in chain(filter(None, chunks), [b""]))

    def hang_up(self) -> None:
        self._outbox.put(None)

    def close(self, deadline: float) -> None:
        """After `hang_up`. An agent that doesn't leave may have been stopped, and cleans up once it runs again."""
        if not _reap(self.process, deadline - time.monotonic()) and hasattr(self, "host"):
            _reap(waker := self._shell(f"kill -CONT {self.host.pid:d}; exit", subprocess.DEVNULL), PARTING_SECONDS)
            waker.communicate()

    def said(self) -> str:
        """The end of what the launcher, the agent and the worker printed."""
        return self.log.read_bytes()[-20_000:].decode(errors="replace")

    def _shell(self, line: str, errors: IO[bytes] | int) -> "subprocess.Popen[bytes]":
        """ssh hands its words to a shell, and srun doesn't. Both do the same with the one word `sh`."""
        try:
            process = subprocess.Popen(
                [*self.prefix, "sh"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                start_new_session=True,
            )
        except OSError as error:
            raise Failed(
                f"the launcher of {self} didn't start: {error.strerror}; install it or check --launcher"
            ) from None
        assert process.stdin
        with contextlib.suppress(BrokenPipeError):
            os.write(process.stdin.fileno(), f"{line}\n".encode())
        return process

    def _speak(self, interval: float) -> None:
        assert self.process.stdin
        self._greeted.wait()  # until then, the shell would read on past its line
        with contextlib.suppress(BrokenPipeError), self.process.stdin as stream:
            stream.write(json.dumps(Path(agent.__file__).read_text()).encode() + b"\n")
            while True:
                try:
                    frames = self._outbox.get(timeout=interval)
                except queue.Empty:
                    frames = [({}, b"")]
                if frames is None:
                    return
                for frame in frames:
                    agent.write_frame(stream, *frame)

    def _listen(self) -> None:
        assert self.process.stdout
        with self.process.stdout as stream:
            any(line.endswith(f"{GREETING}\n".encode()) for line in stream)  # a login script may print first
            self._greeted.set()
            for header, payload in agent.read_frames(stream):
                self.heard = time.monotonic()
                self.received.write(payload)
                for kind, value in header.items():
                    if kind == "beat":
                        self.beats.append(Beat(self.heard, **value))
                    else:
                        self.events.put(Event(self, kind, value))
        self.events.put(Event(self, "lost"))


def _reap(process: "subprocess.Popen[bytes]", seconds: float) -> bool:
    """Whether the process ended by itself within that time. If not, it is killed."""
    try:
        process.wait(seconds)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        return False
    return True
