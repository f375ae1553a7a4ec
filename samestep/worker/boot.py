"""A worker's entry point, run by path: `python -I boot.py [CORES]`.

samestep is not installed in a framework's environment, and nothing here may import NumPy before the cores
are pinned, because thread pools size themselves on import.
"""

import contextlib
import ctypes
import importlib.util
import os
import signal
import sys
from pathlib import Path
from types import ModuleType

PR_SET_PDEATHSIG = 1


def load_package(name: str, file: Path) -> ModuleType:
    """Import `file` as the package `name`, whose modules are the files beside it."""
    spec = importlib.util.spec_from_file_location(name, file, submodule_search_locations=[str(file.parent)])
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def files() -> list[Path]:
    """The part of samestep that a worker runs."""
    package = Path(__file__).parents[1]
    return [
        package / "__init__.py",
        package / "errors.py",
        *package.glob("worker/*.py"),
        *package.glob("graph/**/*.py"),
    ]


def main() -> None:
    if cores := sys.argv[1:]:
        os.sched_setaffinity(0, map(int, cores))
    with contextlib.suppress(OSError):  # Linux only: when memory runs out, lose the case and not the run
        Path("/proc/self/oom_score_adj").write_text("1000")
    if sys.platform == "linux":  # a worker that was stopped between its turns must wake to see that the driver has died
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGCONT)
    sys.path[:0] = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))  # from --env; -I ignores it
    load_package("samestep", Path(__file__).parents[1] / "__init__.py")

    from samestep.worker.server import serve

    serve()


if __name__ == "__main__":
    main()
