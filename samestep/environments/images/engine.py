"""Docker or Podman, through the command line that they share."""

import os
import re
import shlex
import shutil
import subprocess
from dataclasses import dataclass

from samestep.errors import BadInput, Failed

ENGINE, BUILD_OPTIONS = "SAMESTEP_ENGINE", "SAMESTEP_BUILD_OPTIONS"
PATIENCE = 120  # seconds, for anything but a build or a worker


@dataclass(frozen=True)
class Engine:
    command: tuple[str, ...]
    rootless: bool = False
    podman: bool = False  # also under the name `docker`

    def __str__(self) -> str:
        return shlex.join(self.command)

    def ask(self, *arguments: str) -> str:
        """What it prints. Raises Failed."""
        try:
            done = subprocess.run(
                [*self.command, *arguments], stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=PATIENCE
            )
        except subprocess.TimeoutExpired:
            raise Failed(f"`{self} {arguments[0]}` gave no answer within {PATIENCE} s") from None
        if done.returncode:
            raise Failed(f"`{self} {arguments[0]}` failed: {' '.join(done.stderr.split())[:300]}")
        return done.stdout

    @property
    def confinement(self) -> list[str]:
        """Options of `run`: no network, no privileges, and the user to whom the mounted files belong."""
        user = "0:0" if self.rootless else f"{os.getuid()}:{os.getgid()}"  # a rootless engine's root is its user
        security = "--cap-drop=all", "--security-opt=no-new-privileges", "--security-opt=label=disable"
        return ["--rm", "--pull=never", "--network=none", f"--user={user}", *security]

    def gpu(self, card: str) -> str:
        return f"--device=nvidia.com/gpu={card}" if self.podman else f"--gpus=device={card}"

    def check_builder(self) -> None:
        """Raise Failed unless it can build with mounts, secrets and named contexts."""
        if self.podman:
            return
        try:
            self.ask("buildx", "version")
        except Failed:
            raise Failed(
                "the images need BuildKit, and this Docker lacks its buildx plugin; install the package "
                f"docker-buildx or docker-buildx-plugin, or use Podman with {ENGINE}=podman"
            ) from None


def find_engine() -> Engine:
    """Raises BadInput."""
    named = words_of(ENGINE)
    if named and not shutil.which(named[0]):
        raise BadInput(f"{ENGINE} names {named[0]!r}, which is not a program; set it to docker or podman")
    if not (command := tuple(named or [name for name in ("podman", "docker") if shutil.which(name)][:1])):
        raise BadInput("no container engine was found; install Docker, or Podman with `sudo apt-get install podman`")
    try:
        facts = Engine(command).ask("info", "--format", "{{json .}}")
        Engine(command).ask("version")  # Docker's `info` can succeed without a daemon
    except Failed as error:
        raise BadInput(
            f"{error}; start the engine (for Docker, `sudo systemctl start docker`), or choose another with {ENGINE}"
        ) from None
    rootless = bool(re.search(r'"rootless": ?true|name=rootless', facts))
    return Engine(command, rootless, podman='"buildahVersion"' in facts)


def words_of(setting: str) -> list[str]:
    try:
        return shlex.split(os.environ.get(setting, ""))
    except ValueError as error:
        raise BadInput(f"{setting} is split as a shell would split it, which fails: {error}") from None
