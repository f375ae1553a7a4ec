"""`--env`: environment variables that the user gives the workers, which otherwise inherit only a listed few."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from samestep.errors import BadInput
from samestep.launch.local import THREAD_SETTINGS

_SET_ELSEWHERE = {
    **dict.fromkeys(THREAD_SETTINGS, "use --threads"),
    **dict.fromkeys(("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"), "set CUDA_VISIBLE_DEVICES for samestep itself"),
}


def choose_variables(entries: Iterable[str] | str | None) -> dict[str, str]:
    """From `NAME=VALUE`, or from `NAME` alone for the value that it has here."""
    variables = {}
    for entry in [entries] if isinstance(entries, str) else entries or ():
        name, separator, value = entry.partition("=")
        if not re.fullmatch(r"[A-Za-z_]\w*", name):
            raise BadInput(f"--env takes NAME or NAME=VALUE, such as CC=clang, and {name!r} is not a name")
        if name in _SET_ELSEWHERE:
            raise BadInput(f"--env {name}: the result would describe another case; {_SET_ELSEWHERE[name]}")
        if name.startswith("PYTHON") and name != "PYTHONPATH":
            raise BadInput(f"--env {name}: workers run `python -I`, which would ignore it; leave it out")
        if not separator and name not in os.environ:
            raise BadInput(f"--env {name}: it is not set; set it, or write --env {name}=VALUE")
        variables[name] = value if separator else os.environ[name]
    if folders := variables.get("PYTHONPATH"):  # a worker has a working folder of its own
        variables["PYTHONPATH"] = os.pathsep.join(str(Path(each).absolute()) for each in folders.split(os.pathsep))
    return variables
