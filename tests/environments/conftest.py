import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from samestep import catalog

# For a machine that is itself a sandbox: its limits can't be raised, and crun may not work in it.
CONTAINERS = """
[containers]
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
[engine]
runtime = "runc"
tmp_dir = "{folder}/state"
lock_type = "file"
events_logger = "none"
"""
STORAGE = """
[storage]
driver = "overlay"
graphroot = "{folder}/images"
runroot = "{folder}/run"
[storage.options.overlay]
skip_mount_home = "true"
"""


def call(*command, status=0, **settings):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=1800, **settings)
    assert done.returncode == status, done.stdout + done.stderr
    return done


@pytest.fixture(name="call", scope="session")
def call_fixture():
    """Runs a command, and checks its exit status."""
    return call


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    """A git repository of the project as it stands, uncommitted changes included."""
    folder = tmp_path_factory.mktemp("source") / "project"
    shutil.copytree(catalog.ROOT, folder, ignore=shutil.ignore_patterns(".*", "__pycache__", "dist"))
    for name in (".gitignore", ".dockerignore"):
        shutil.copy(catalog.ROOT / name, folder)
    git = "git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"
    for arguments in (["init"], ["add", "."], ["commit", "-m", "As it stands"]):
        call(*git, *arguments)
    return folder


@pytest.fixture(scope="session")
def engine_settings():
    """The environment of an engine: the one that SAMESTEP_ENGINE names, as it is set up, or a throw-away Podman.

    That one starts from no images and needs no image registry, because debootstrap makes its base.
    """
    if "SAMESTEP_ENGINE" in os.environ:
        yield dict(os.environ)
        return
    if os.getuid() or not all(map(shutil.which, ("podman", "runc", "debootstrap"))):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "needs SAMESTEP_ENGINE=docker or podman; or root, and Debian's podman, runc and debootstrap"
        )
    with tempfile.TemporaryDirectory() as folder:  # short, for Podman's sockets
        settings = os.environ | {
            "SAMESTEP_ENGINE": "podman",
            "SAMESTEP_BUILD_OPTIONS": "--network=host --build-arg=BASE_IMAGE=localhost/base",
        }
        for name, text in (("CONTAINERS_CONF", CONTAINERS), ("CONTAINERS_STORAGE_CONF", STORAGE)):
            settings[name] = f"{folder}/{name}"
            Path(settings[name]).write_text(text.format(folder=folder))
        call("debootstrap", "--variant=minbase", "bookworm", f"{folder}/base")
        call("tar", "-cf", f"{folder}/base.tar", "--exclude=*.deb", "-C", f"{folder}/base", ".")
        call("podman", "import", f"{folder}/base.tar", "localhost/base", env=settings)
        yield settings
        call("podman", "rm", "--all", "--force", env=settings)


@pytest.fixture(scope="session")
def engine(engine_settings):
    return lambda *arguments, **more: call(
        *engine_settings["SAMESTEP_ENGINE"].split(), *arguments, env=engine_settings, **more
    )


@pytest.fixture
def with_engine(engine_settings, source, tmp_path):
    """Runs the command of a source tree in an empty folder."""

    def run(*arguments, tree=source, status=0):
        environment = engine_settings | {"PYTHONPATH": str(tree)}
        return call(sys.executable, "-B", "-m", "samestep", *arguments, env=environment, cwd=tmp_path, status=status)

    return run


@pytest.fixture
def timed():
    """The `extra_info` of the timed cases in the newest run that was saved in a folder."""

    def read(folder):
        run = json.loads(sorted(folder.glob(".benchmarks/*/*.json"))[-1].read_text())
        results = [each["extra_info"] for each in run["benchmarks"] if each["stats"]["median"] > 0]
        assert all(each["update_error"] <= each["tolerance"] for each in results)
        return results

    return read
