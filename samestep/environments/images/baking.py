"""A step of docker/Dockerfile: `python -m samestep.environments.images.baking FRAMEWORK VERSION DEVICE FOLDER`.

It writes the image's stamp, and into FOLDER the same list of packages that a virtual environment would get.
"""

import sys
from pathlib import Path

import msgspec

from samestep.environments.images.contents import STAMP, Stamp
from samestep.environments.installing import Environment
from samestep.environments.manifest import load_framework
from samestep.errors import BadInput, NoTiming, unknown


def main(name: str, version: str, device: str, folder: str) -> None:
    if not name:
        raise BadInput("name the framework, as in --build-arg FRAMEWORK=torch")
    framework = load_framework(f"{name}=={version}" if version else name)
    if device not in framework.manifest.precisions:
        raise unknown(f"DEVICE for {name}", device, framework.manifest.precisions)
    Path(folder).mkdir()
    arguments = Environment(framework, device).resolve(Path(folder), Path(sys.executable))
    Path(folder, "arguments").write_text("\n".join(arguments))
    STAMP.write_bytes(msgspec.json.encode(Stamp.of(framework, device)))


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except (BadInput, NoTiming) as error:
        sys.exit(f"samestep: {error}")
