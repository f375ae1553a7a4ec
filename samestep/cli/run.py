"""`samestep run` and `samestep train`: pytest on the bundled benchmarks, without pytest's own output."""

import os
import sys

import pytest

from samestep import catalog
from samestep.cli.plugin.driver import Driver
from samestep.run.plan import Options, make_plan


def main(given: Options) -> int:
    driver = Driver(make_plan(given, "train" if given["command"] == "train" else "full" if given["full"] else "sample"))
    benchmarks = str(catalog.ROOT / "benchmarks")
    # The user's own pytest settings and plugins are not meant for this, and nothing is written beside the benchmarks.
    for name in ("PYTEST_ADDOPTS", "PYTEST_PLUGINS"):
        os.environ.pop(name, None)
    sys.dont_write_bytecode = True
    arguments = [benchmarks, "-c", os.devnull, "--rootdir", benchmarks, "--confcutdir", benchmarks]
    arguments += [
        "--disable-plugin-autoload",
        "-p",
        "pytest_benchmark.plugin",
        "-p",
        "no:cacheprovider",
        "-p",
        "no:terminal",
    ]
    arguments += ["--import-mode=importlib", "--assert=plain", "--capture=no", *given["others"]]
    if given["json"]:
        arguments.append(f"--benchmark-json={given['json']}")
    pytest.main(arguments, [driver])
    return driver.status
