"""Pins, other versions of a framework, and `samestep env`."""

import os
import shutil
import sys
import tomllib

import numpy as np
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from samestep import catalog
from samestep.cli.main import main
from samestep.environments.installing import Environment, run_uv
from samestep.environments.manifest import load_framework
from samestep.environments.pins import is_version

OLDER = "2.3.5"


def parsed(text):
    return [Requirement(line) for each in text.splitlines() if (line := each.partition("#")[0].strip())]


def pinned(text):
    """The version of each package that applies on this machine."""
    applying = [each for each in parsed(text) if not each.marker or each.marker.evaluate()]
    return {canonicalize_name(each.name): str(each.specifier).removeprefix("==") for each in applying}


@pytest.fixture
def own(tmp_path):
    """A copy of the NumPy adapter, with other requirements."""

    def make(requirements):
        folder = shutil.copytree(catalog.frameworks()["numpy"], tmp_path / "own", dirs_exist_ok=True)
        (folder / "requirements.txt").write_text(requirements)
        return folder

    return make


def test_two_versions_are_verified_and_timed_in_one_command(samestep, small_model, timed, tmp_path):
    newer = pinned(Environment(load_framework("numpy"), "cpu").direct)["numpy"]
    choice = f"numpy=={OLDER},numpy=={newer}"
    done = samestep("run", "--framework", choice, "--model", small_model(), "--threads", 1, "--repeat", 3)
    assert done.returncode == 0 and f"as long as {OLDER}" in done.stdout and "interval" in done.stdout, done
    results = timed(tmp_path)
    assert [(each["version"], each["packages"]) for each in results] == [(v, [f"numpy=={v}"]) for v in (OLDER, newer)]
    assert all(each["install_seconds"] > 0 and each["install_bytes"] > 10**7 for each in results)


@pytest.mark.parametrize("version", ["9.9", "1.20.3"], ids=["none such", "no wheel for this Python"])
def test_a_version_that_cant_be_installed_says_so(measure, small_model, version):
    (result,) = measure(framework=f"numpy=={version}", model=small_model())
    assert result.status == "failed" and result.reason.startswith(f"numpy=={version} didn't install")


def test_a_version_that_the_adapter_cant_drive_says_so(measure, small_model, own):
    folder = own("numpy==2.4.6\n")
    with (folder / "adapter.py").open("a") as adapter:
        adapter.write("\nfrom numpy import matvec\n")  # new in NumPy 2.2
    (result,) = measure(framework=f"{folder}==2.1.3", model=small_model())
    assert result.status == "failed" and result.reason.startswith("the adapter can't drive own==2.1.3: ")


def test_an_interpreter_with_another_version_gets_no_timing(measure, small_model):
    wrong, right = measure(
        framework=["numpy==1.26.4", f"numpy=={np.__version__}"], model=small_model(), python=f"numpy={sys.executable}"
    )
    assert (wrong.status, wrong.samples) == ("failed", []) and f"has {np.__version__}" in wrong.reason
    assert right.status == "ok" and right.install_bytes is None


@pytest.mark.parametrize(
    ("reported", "asked", "same"),
    [("2.13.0+cpu", "2.13", True), ("2.13.1", "2.13", False), ("2.13.0", "2.13.0+cpu", False), ("1x", "1x", True)],
)
def test_versions_match_as_installers_match_them(reported, asked, same):
    assert is_version(reported, asked) == same


def test_another_version_replaces_the_framework_on_every_platform_and_frees_the_rest():
    lines = parsed(Environment(load_framework("tensorflow==2.20.0"), "cpu").requirements)
    assert {each.name: str(each.specifier) for each in lines if each.specifier} == {
        "tensorflow-cpu": "==2.20.0",
        "tensorflow": "==2.20.0",
    }
    assert all(each.marker for each in lines[:2]) and {"keras", "numpy"} <= {each.name for each in lines}
    assert parsed(Environment(load_framework("jax==0.9.0"), "gpu").requirements)[0].extras


def test_another_version_keeps_every_other_pin_that_it_can(own, tmp_path):
    folder = own("python-dateutil==2.9.0.post0\nidna==3.7\n")
    (folder / "constraints.txt").write_text("six==1.15.0\n")
    Environment(load_framework(f"{folder}==2.8.2"), "cpu").resolve(tmp_path, sys.executable)
    assert pinned((tmp_path / "resolved.txt").read_text()) == {
        "python-dateutil": "2.8.2",
        "idna": "3.7",
        "six": "1.15.0",
    }


@pytest.mark.parametrize("name", catalog.frameworks())
def test_every_package_of_an_environment_is_pinned(name, tmp_path):
    environment = Environment(load_framework(name), "cpu")
    environment.resolve(tmp_path, sys.executable)
    pins = pinned(f"{environment.direct}\n{environment.transitive}")
    for package, version in pinned((tmp_path / "resolved.txt").read_text()).items():
        assert package in pins and is_version(version, pins[package]), f"{package}: run `make pins`"


def test_the_images_driver_has_every_dependency():
    pins = pinned((catalog.ROOT / "docker/requirements.txt").read_text())
    for each in map(
        Requirement, tomllib.loads((catalog.ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    ):
        assert pins.get(canonicalize_name(each.name), "0") in each.specifier, f"{each}: run `make pins`"


@pytest.mark.exhaustive
@pytest.mark.parametrize("platform", ["aarch64-manylinux_2_28", "aarch64-apple-darwin"])
@pytest.mark.parametrize("name", [name for name in catalog.frameworks() if name != "mxnet"])
def test_the_pins_have_wheels_for_other_platforms(name, platform, tmp_path):
    pins = Environment(load_framework(name), "cpu")
    files = pins.requirements_file, "-c", pins.constraints_file
    arguments = "pip", "compile", "--python-version=3.11", "--only-binary=:all:", f"--python-platform={platform}"
    assert run_uv(tmp_path, *arguments, *files, environment=os.environ | {"MACOSX_DEPLOYMENT_TARGET": "14.0"}) is None


@pytest.mark.parametrize(
    "line", ['numpy==2.4.6; platform_machine == "none"', "pywin32==311"], ids=["by a marker", "by its wheels"]
)
def test_a_framework_without_a_build_for_this_machine_is_unavailable(measure, small_model, own, line):
    (result,) = measure(framework=own(line), model=small_model())
    assert result.status == "unavailable" and "has no build for" in result.reason


def test_windows_is_pointed_to_wsl_and_the_images(monkeypatch, capsys):
    monkeypatch.setattr(sys, "platform", "win32")
    assert main(["run"]) == 2
    message = capsys.readouterr().err
    assert "WSL 2" in message and "images" in message


def test_environments_are_installed_listed_and_removed(samestep, own, tmp_path):
    def env(*arguments, status=0):
        done = samestep("env", *arguments, env=os.environ | {"SAMESTEP_CACHE": str(tmp_path / "cache")})
        assert done.returncode == status, done
        return done.stdout + done.stderr

    def states():
        return {row[0]: row[2] for row in map(str.split, env("list").splitlines()[2:-1])}

    assert "No such environment" in env("list")
    env("install", "--framework", f"numpy=={OLDER}", "--framework", own("six==1.16.0"))
    assert states() == {f"numpy=={OLDER}": "current", "own": "current"}
    assert f"MB in {tmp_path}/cache/environments" in env("list")
    own("six==1.17.0")
    assert states()["own"] == "outdated"
    assert "--outdated or --all" in env("remove", status=2)
    assert "samestep env list" in env("remove", "--framework", "jax", status=2)
    env("remove", "--outdated")
    assert states() == {f"numpy=={OLDER}": "current"}
    env("remove", "--framework", "numpy")
    assert "No such environment" in env("list")
    assert "didn't install" in env("install", "--framework", "numpy==9.9", status=1)
    assert "doesn't run on a GPU" in env("install", "--framework", "numpy", "--device", "gpu", status=2)
