"""What `docker run IMAGE [COMMAND] [OPTIONS]` starts: the `samestep` command, for the image's one framework."""

import os
import sys
from pathlib import Path

import msgspec

from samestep import options
from samestep.cli.main import COMMANDS
from samestep.cli.main import main as samestep
from samestep.environments.images.contents import PYTHON, STAMP, Stamp
from samestep.environments.manifest import load_framework
from samestep.errors import BadInput

SAVING = ("run", "train", "infer")


def completed(arguments: list[str], stamp: Stamp) -> list[str]:
    usual = "run" if "train" in load_framework(stamp.framework).manifest.tasks else "infer"
    name, *rest = arguments if arguments and not arguments[0].startswith("-") else [usual, *arguments]
    flags = {word.partition("=")[0] for word in rest}
    if name in ("env", "image") or flags & {"--framework", "--python", "--container", "--hosts", "--nodes"}:
        raise BadInput(f"this image runs its own {stamp.framework} on one node; for more, use samestep on the host")
    if name in SAVING and not os.access(Path.cwd(), os.W_OK) and not flags & {"-h", "--help"}:
        raise BadInput(
            f"the run has nowhere to go; put this before the image's name: "
            f'--user "$(id -u):$(id -g)" -v "$PWD:{Path.cwd()}" (with a rootless engine, --user 0)'
        )
    if name not in COMMANDS or options.PYTHON not in COMMANDS[name].options:
        return [name, *rest]
    device = [] if "--device" in flags else [f"--device={stamp.device}"]
    return [name, f"--framework={stamp.framework}", f"--python={stamp.framework}={PYTHON}", *device, *rest]


def main() -> int:
    try:
        return samestep(completed(sys.argv[1:], msgspec.json.decode(STAMP.read_bytes(), type=Stamp)))
    except BadInput as error:
        print(f"samestep: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
