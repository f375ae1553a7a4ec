"""Where things lie in an image, and the stamp that says what it was made from. docker/Dockerfile agrees with this."""

from collections.abc import Iterable
from pathlib import Path

import msgspec

import samestep
from samestep import catalog
from samestep.cache import digest
from samestep.environments.installing import Environment
from samestep.environments.manifest import Framework
from samestep.worker import boot

PACKAGE = Path(samestep.__file__).parent

PYTHON = "/opt/samestep/framework/bin/python"
BOOT = "/opt/samestep/code/samestep/worker/boot.py"
FRAMEWORKS = Path("/opt/samestep/code/samestep/bundled/frameworks")
STAMP = Path("/opt/samestep/code/stamp.json")

WORKER_PARTS = ("pins", "adapter", "worker")
"""What runs under --container. The image's own driver runs only under a plain `docker run`."""


class Stamp(msgspec.Struct, frozen=True):
    """A file and not a label, because a plain `docker build` can't compute labels."""

    framework: str
    device: str
    parts: dict[str, str]

    @classmethod
    def of(cls, framework: Framework, device: str) -> "Stamp":
        code = [file for file in PACKAGE.rglob("*.py") if "bundled" not in file.relative_to(PACKAGE).parts]
        data = (
            "benchmarks/*.py",
            "datasets/*.toml",
            "models/*.toml",
            "models/*.py",
            "docker/requirements.txt",
        )
        parts = {
            "pins": Environment(framework, device).contents,
            "adapter": framework.source_digest,
            "worker": _digest(boot.files()),
            "driver": _digest([*code, *(file for pattern in data for file in catalog.ROOT.glob(pattern))]),
        }
        return cls(framework.name, device, parts)

    def differences(self, other: "Stamp") -> list[str]:
        return [name for name, value in self.parts.items() if other.parts.get(name) != value]


def _digest(files: Iterable[Path]) -> str:
    """The same for a checkout and for its wheel, whose folders differ."""
    return digest(sorted((file.name, file.read_bytes()) for file in files))
