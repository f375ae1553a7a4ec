"""One worker process, and the JSON lines to and from it."""

import contextlib
import json
import os
import selectors
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import msgspec

from samestep.errors import Failed, Unavailable, Unsupported
from samestep.launch.diagnosis import explain


class Caller(Protocol):
    """What carries a Worker's calls: a Channel, or several nodes."""

    def call(self, name: str, deadline: float, **arguments: object) -> Any: ...


class Channel:
    def __init__(self, command: Sequence[str], environment: Mapping[str, str], log: Path) -> None:
        self.log = log
        try:
            with log.open("wb") as output:
                # In a session of its own, Ctrl-C reaches the driver alone, and one signal ends all its children.
                self.process = subprocess.Popen(
                    command,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=output,
                    env=environment,
                    cwd=log.parent,
                    start_new_session=True,
                )
        except OSError as error:
            raise Failed(f"can't start {command[0]}: {error.strerror}") from None

    def call(self, name: str, deadline: float, **arguments: object) -> Any:
        """Ask, and sleep until the answer comes: a polling parent would take a core from the worker."""
        assert self.process.stdin and self.process.stdout
        with contextlib.suppress(BrokenPipeError):  # the read below finds out why
            self.process.stdin.write(msgspec.json.encode({"call": name, "arguments": arguments}) + b"\n")
            self.process.stdin.flush()
        with selectors.DefaultSelector() as selector:
            selector.register(self.process.stdout, selectors.EVENT_READ)
            if not selector.select(deadline):
                raise Failed(f"no answer to `{name}` within {deadline:.0f} s; if it is only slow, raise --deadline")
        line = self.process.stdout.readline()
        if not line.endswith(b"\n"):
            raise self._death()
        try:
            reply = json.loads(line)
        except ValueError:
            raise Failed(f"the interpreter printed {line[:80]!r} instead of an answer") from None
        if "result" in reply:
            return reply["result"]
        if reply["status"] == "crashed":
            raise explain(reply["error"], self._tail())
        raise {each.status: each for each in (Unavailable, Unsupported, Failed)}[reply["status"]](reply["error"])

    def close(self) -> None:
        assert self.process.stdin and self.process.stdout
        with contextlib.suppress(OSError):
            self.process.stdin.close()
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self.process.stdout.close()

    def _death(self) -> Exception:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(5)
        self.close()
        code, tail = self.process.returncode, self._tail()
        number = -code if code < 0 else code - 128  # as a container engine passes a signal on
        how = f"was killed by {signal.Signals(number).name}" if 0 < number < 32 else f"exited with status {code}"
        last = tail.strip().rpartition("\n")[2]
        return explain(f"the worker {how}" + (f" after printing: {last}" if last else ""), tail)

    def _tail(self) -> str:
        with self.log.open("rb") as stream:
            stream.seek(max(0, self.log.stat().st_size - 20_000))
            return stream.read().decode(errors="replace")
