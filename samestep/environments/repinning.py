"""`make pins`: the newest versions of everything that the direct pins, and the images' driver, pull in."""

import os
import sys
import tempfile
from pathlib import Path

from samestep import catalog
from samestep.environments import pins
from samestep.environments.installing import Environment, run_uv
from samestep.environments.manifest import load_framework

HEADER = "# Written by `make pins`.\n"
EVERYWHERE = "--universal", "--python-version", "3.11", "--fork-strategy", "fewest"


def refresh(source: Path, target: Path, leave_out: list[str], sources: dict[str, str]) -> None:
    """`leave_out` has the direct pins, which stand in one place only."""
    with tempfile.TemporaryDirectory() as folder:
        omitted = [f"--no-emit-package={name}" for name in leave_out]
        arguments = "pip", "compile", "--no-header", "--no-annotate", *EVERYWHERE, *omitted, str(source), "-o", "out"
        if said := run_uv(Path(folder), *arguments, environment=os.environ | sources):
            print(f"{target.relative_to(catalog.ROOT)} is left as it was: {said}", file=sys.stderr)
            return
        lines = Path(folder, "out").read_text().splitlines(keepends=True)
    target.write_text(HEADER + "".join(line for line in lines if line.strip() and not line.startswith("#")))


def main() -> None:
    refresh(catalog.ROOT / "pyproject.toml", catalog.ROOT / "docker/requirements.txt", [], {})
    for framework in map(load_framework, catalog.frameworks()):
        devices = [Environment(framework, device, distributed=True) for device in framework.manifest.precisions]
        for target, environment in {each.constraints_file: each for each in devices}.items():
            with tempfile.NamedTemporaryFile("w", suffix=".txt") as direct:
                print(environment.direct, file=direct, flush=True)
                refresh(Path(direct.name), target, pins.names(environment.direct), environment.sources)


if __name__ == "__main__":
    main()
