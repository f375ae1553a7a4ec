"""Processes and temporary folders that end with this process, however it ends."""

import os
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any


@contextmanager
def on_death(*command: str) -> Iterator[None]:
    """Run `command` if this process dies inside the block. No handler sees SIGKILL, but a shell sees its pipe close."""
    with subprocess.Popen(
        ["/bin/sh", "-c", 'read -r _ || command -p "$@"', "sh", *command],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as shell:
        try:
            yield
        finally:
            shell.communicate(b"\n")


@contextmanager
def tethered(command: Sequence[str | Path], **options: Any) -> Iterator["subprocess.Popen[bytes]"]:
    """A process in a session of its own: Ctrl-C reaches the driver alone, and one signal ends all its children."""
    process = subprocess.Popen(command, start_new_session=True, **options)
    with on_death("kill", "-s", "KILL", "--", f"-{process.pid}"):
        try:
            yield process
        finally:
            signal_group(process.pid, signal.SIGKILL)
            process.wait()
            for stream in filter(None, (process.stdin, process.stdout, process.stderr)):
                with suppress(BrokenPipeError):
                    stream.close()


def signal_group(leader: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):  # it has ended; macOS then gives the second
        os.killpg(leader, number)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    folder = tempfile.TemporaryDirectory(prefix="samestep-")
    # The pause lets the processes that write there end first.
    with on_death("sh", "-c", 'sleep 1; rm -rf -- "$0"', folder.name), folder:
        yield Path(folder.name)
