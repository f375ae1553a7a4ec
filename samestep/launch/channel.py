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
import psutil

from samestep.errors import Failed, Unavailable, Unsupported
from samestep.launch.diagnosis import explain
from samestep.tether import on_death, signal_group, tethered


class Caller(Protocol):
    """What carries a Worker's calls: a Channel, or several nodes."""

    def call(self, name: str, deadline: float, **arguments: object) -> Any: ...


class Channel:
    def __init__(self, command: Sequence[str], environment: Mapping[str, str], log: Path) -> None:
        self.log, self._held = log, contextlib.ExitStack()
        try:
            with log.open("wb") as output:
                pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": output}
                self.process = self._held.enter_context(tethered(command, env=environment, cwd=log.parent, **pipes))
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
        if name == "start" and "from LD_PRELOAD cannot be preloaded" in self._tail():  # the loader only warns
            raise Failed("a library in --env LD_PRELOAD can't be loaded; check its path where the worker runs")
        if "result" in reply:
            return reply["result"]
        if reply["status"] == "crashed":
            raise explain(reply["error"], self._tail())
        raise {each.status: each for each in (Unavailable, Unsupported, Failed)}[reply["status"]](reply["error"])

    def close(self) -> None:
        self._held.close()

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


class LocalChannel(Channel):
    """To a worker that is a process of this machine, and not one behind a container engine or a login."""

    _pause: contextlib.ExitStack | None = None

    def pause(self) -> None:
        """Stop an idle worker and all its children, so that their spinning threads take no core from another."""
        if self._pause:
            return
        self._pause = pause = contextlib.ExitStack()
        signal_group(self.process.pid, signal.SIGSTOP)
        pause.callback(signal_group, self.process.pid, signal.SIGCONT)
        for group in self._other_groups():
            pause.enter_context(on_death("kill", "-s", "KILL", "--", f"-{group}"))  # or it would stay stopped for ever
            signal_group(group, signal.SIGSTOP)
            pause.callback(signal_group, group, signal.SIGCONT)

    def resume(self) -> None:
        if self._pause:
            self._pause.close()
            self._pause = None

    def call(self, name: str, deadline: float, **arguments: object) -> Any:
        self.resume()
        return super().call(name, deadline, **arguments)

    def close(self) -> None:
        for group in self._other_groups():
            signal_group(group, signal.SIGKILL)
        self.resume()
        super().close()

    def _other_groups(self) -> set[int]:
        """The process groups that the worker's children made for themselves."""
        groups = set()
        if self.process.returncode is None:  # or its number may be another's by now
            for child in psutil.Process(self.process.pid).children(recursive=True):
                with contextlib.suppress(ProcessLookupError):
                    groups.add(os.getpgid(child.pid))
        return groups - {self.process.pid}
