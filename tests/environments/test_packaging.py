"""samestep installed outside the checkout."""

import os
import shutil
import sys
import tarfile
import zipfile

import pytest
from uv import find_uv_bin

from samestep.environments.installing import uv_settings

UV = find_uv_bin()


@pytest.fixture(scope="module")
def built(call, source, tmp_path_factory):
    """The sdist, and the wheel made from it."""
    folder = tmp_path_factory.mktemp("dist")
    call(UV, "build", "--python", sys.executable, "--out-dir", folder, source, env=uv_settings() | os.environ)
    return next(folder.glob("*.tar.gz")), next(folder.glob("*.whl"))


@pytest.fixture
def does_the_main_job(call, small_model, timed, tmp_path):
    """Runs a case from an empty folder, and checks that the installation stays as it was."""

    def check(command, installation):
        def files():
            package = next(installation.rglob("site-packages/samestep"))
            return {file: file.stat().st_mtime_ns for file in package.rglob("*") if file.is_file()}

        before, folder = files(), tmp_path / "elsewhere"
        folder.mkdir()
        options = "--framework", "numpy", "--model", f"lr,{small_model()}", "--threads", "1"
        assert "NumPy" in call(command, "run", *options, cwd=folder).stdout
        assert {each["model"] for each in timed(folder)} == {"lr", "linear"}
        assert files() == before

    return check


@pytest.fixture
def install(call, tmp_path):
    def into_an_empty_environment(what):
        call(UV, "venv", "--no-project", "--python", sys.executable, tmp_path / "venv")
        arguments = "pip", "install", "--compile-bytecode", "--python", tmp_path / "venv", what
        call(UV, *arguments, env=uv_settings() | os.environ)
        return tmp_path / "venv/bin/samestep", tmp_path / "venv"

    return into_an_empty_environment


def test_the_wheel_runs_a_case_from_another_folder(built, install, does_the_main_job):
    does_the_main_job(*install(built[1]))


@pytest.mark.exhaustive
def test_a_git_url_runs_a_case_from_another_folder(source, install, does_the_main_job):
    does_the_main_job(*install(f"git+{source.as_uri()}"))


def test_the_archives_hold_every_file_of_the_package_and_no_litter(built, source):
    folders = "samestep", "benchmarks", "datasets", "docker", "frameworks", "models"
    files = {str(file.relative_to(source)) for name in folders for file in (source / name).rglob("*") if file.is_file()}
    with tarfile.open(built[0]) as sdist, zipfile.ZipFile(built[1]) as wheel:
        assert files <= {name.partition("/")[2] for name in sdist.getnames()}
        names = {name.removeprefix("samestep/bundled/") for name in wheel.namelist() if ".dist-info/" not in name}
    assert names == files | {"LICENSE", "README.md", "pyproject.toml"}


@pytest.mark.exhaustive
@pytest.mark.parametrize("origin", ["wheel", "git"])
@pytest.mark.parametrize("installer", ["pip", "pipx", "uv tool"])
def test_each_installer(installer, origin, built, source, call, does_the_main_job, tmp_path):
    what, home = built[1] if origin == "wheel" else f"git+{source.as_uri()}", tmp_path / "home"
    places = {"PIPX_HOME": home, "PIPX_BIN_DIR": home / "bin", "UV_TOOL_DIR": home / "tools"}
    places |= {"PIPX_MAN_DIR": home / "man", "UV_TOOL_BIN_DIR": home / "bin", "UV_COMPILE_BYTECODE": 1}
    environment = uv_settings() | os.environ | {name: str(value) for name, value in places.items()}
    if installer == "pip":
        call(sys.executable, "-m", "venv", home)
    command = {
        "pip": [home / "bin/pip", "install"],
        "pipx": [UV, "tool", "run", "--python", sys.executable, "pipx", "install"],
        "uv tool": [UV, "tool", "install", "--python", sys.executable],
    }[installer]
    call(*command, what, env=environment)
    does_the_main_job(home / "bin/samestep", home)
    shutil.rmtree(home)


@pytest.mark.exhaustive
def test_a_wheel_builds_the_same_image_as_its_checkout(built, install, call, engine_settings, with_engine):
    call(install(built[1])[0], "image", "build", "--framework", "numpy", env=engine_settings)
    assert "current" in with_engine("image", "list", "--framework", "numpy").stdout
