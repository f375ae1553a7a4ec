"""A framework's image as the engine knows it."""

import os
import re
import shlex
from dataclasses import dataclass
from functools import cache as remembered

import msgspec

from samestep import catalog
from samestep.cache import digest as digest_of
from samestep.environments.images.contents import STAMP, WORKER_PARTS, Stamp
from samestep.environments.images.engine import Engine
from samestep.environments.manifest import Framework
from samestep.errors import Failed, Unavailable


@dataclass(frozen=True)
class Built:
    digest: str
    size_bytes: int
    stale: list[str]  # the parts that differ from this installation's


@dataclass(frozen=True)
class Image:
    engine: Engine
    framework: Framework
    device: str

    @property
    def name(self) -> str:
        words = re.findall(r"[a-z0-9]+", f"samestep {self.framework.name.lower()}")
        tag = re.sub(r"[^\w.-]", "_", f"{self.device}-{self.framework.version}").removesuffix("-")
        added = f"-with-{digest_of(self.framework.packages)}" if self.framework.packages else ""
        return f"{'-'.join(words)}:{tag}{added}"

    @property
    def build_command(self) -> str:
        framework = self.framework
        choice = framework.label
        if framework.folder not in catalog.frameworks().values():
            choice = f"./{os.path.relpath(framework.folder)}{choice.removeprefix(framework.name)}"
        device = "" if self.device == "cpu" else f" --device {self.device}"
        added = "".join(f" --with {shlex.quote(each)}" for each in framework.packages)
        return f"samestep image build --framework {shlex.quote(choice)}{device}{added}"

    def find(self) -> Built | None:
        """Raises Failed."""
        if not (ids := self.engine.ask("images", "--quiet", "--no-trunc", self.name).split()):
            return None
        size, stamp = _examine(self.engine, ids[0])
        wanted = Stamp.of(self.framework, self.device)
        return Built(ids[0], size, wanted.differences(stamp) if stamp else list(wanted.parts))

    def digest_for_workers(self) -> str:
        """Raises NoTiming, with the fix, unless the image would run just what a virtual environment would."""
        if not (built := self.find()):
            raise Unavailable(f"the image {self.name} is missing; run `{self.build_command}`")
        if stale := [part for part in built.stale if part in WORKER_PARTS]:
            raise Unavailable(f"the image {self.name} is stale in its {', '.join(stale)}; run `{self.build_command}`")
        return built.digest


@remembered
def _examine(engine: Engine, digest: str) -> tuple[int, Stamp | None]:
    """The size and the stamp, which an image that something else made lacks."""
    size = int(engine.ask("image", "inspect", "--format", "{{.Size}}", digest))
    try:
        text = engine.ask("run", *engine.confinement, "--entrypoint=cat", digest, str(STAMP))
    except Failed as error:
        if f"cat: {STAMP}" in str(error):
            return size, None
        raise
    return size, msgspec.json.decode(text, type=Stamp)
