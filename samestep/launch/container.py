"""Workers that run in a framework's image."""

import contextlib
import csv
import io
import os
import uuid
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from samestep import cache
from samestep.environments.images.contents import BOOT, FRAMEWORKS, PYTHON
from samestep.environments.images.image import Image
from samestep.errors import Failed
from samestep.launch.card import visible_card
from samestep.launch.channel import Channel
from samestep.launch.cores import CAN_PIN, usable_cores
from samestep.launch.local import BLAS_OVERRIDES, boot_command, open_channel, setup_environment
from samestep.launch.worker import Worker
from samestep.results.records import Fields
from samestep.tether import on_death, scratch_folder
from samestep.worker.contract import Setup

# The container ends when its input does, as it will if the driver is killed, even where the worker hangs.
_TETHER = 'trap exit TERM; exec 3< <(cat; kill $$); "$@" <&3 & wait $! 2>/dev/null'


class ContainerLauncher:
    def __init__(self, image: Image, deadline: float) -> None:
        """Raises NoTiming."""
        self.image, self.deadline = image, deadline
        self.digest = image.digest_for_workers()  # not the name, which a build during the run would move

    @property
    def identity(self) -> str:
        return self.digest

    @contextlib.contextmanager
    def start(self, setup: Setup) -> Iterator[Worker]:
        framework, name = self.image.framework, f"samestep-{uuid.uuid4().hex}"
        inside = replace(framework, folder=FRAMEWORKS / framework.name)
        removal = "rm", "--force", name
        with scratch_folder() as scratch, on_death("env", *self.image.engine.command, *removal):
            command = self._command(name, setup, scratch)
            try:
                with open_channel(Channel, framework, command, os.environ, scratch) as channel:
                    yield Worker(channel, inside, setup, scratch, self.deadline)
            finally:  # so that it has gone before the next case starts: the channel ends only the engine's client
                with contextlib.suppress(Failed):  # it has gone by itself
                    self.image.engine.ask(*removal)

    def fields(self) -> Fields:
        return {"image": self.digest, "pinned": CAN_PIN}

    def _command(self, name: str, setup: Setup, scratch: Path) -> list[str]:
        engine = self.image.engine
        settings = {name: os.environ[name] for name in BLAS_OVERRIDES if name in os.environ}
        settings |= {"HOME": str(scratch), "TMPDIR": str(scratch)} | setup_environment(self.image.framework, setup)
        # The worker pins itself as it does outside: --cpuset-cpus needs a controller that rootless engines lack.
        worker = boot_command(PYTHON, usable_cores()[: setup.threads] if CAN_PIN else [], BOOT)
        return [
            *engine.command,
            "run",
            *engine.confinement,
            *([engine.gpu(visible_card())] if setup.device == "gpu" else []),
            "--interactive",
            "--stop-signal=SIGKILL",
            f"--name={name}",
            _mount(cache.root(), "readonly"),
            *(_mount(folder, "readonly") for folder in self.image.framework.mounts),
            _mount(scratch),
            f"--workdir={scratch}",
            *(f"--env={key}={value}" for key, value in settings.items()),
            "--entrypoint=bash",
            self.digest,
            *("-c", _TETHER, "worker", *worker),
        ]


def _mount(folder: Path, *options: str) -> str:
    """At the same path inside, because requests name files by their paths."""
    fields = io.StringIO()
    csv.writer(fields, lineterminator="").writerow(["type=bind", f"source={folder}", f"target={folder}", *options])
    return f"--mount={fields.getvalue()}"
