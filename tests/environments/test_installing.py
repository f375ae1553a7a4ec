"""Installations that are cut short or damaged, and frameworks that need another index or another Python."""

import contextlib
import os
import platform
import shutil
import signal
import socket
import subprocess
import sys
import zipfile

import pytest
from packaging.specifiers import SpecifierSet

from samestep import cache, catalog
from samestep.environments.installing import Environment, run_uv
from samestep.environments.manifest import load_framework
from samestep.errors import Unavailable


@pytest.fixture
def index(tmp_path):
    """A package index in a folder, with an empty wheel for each `name==version`."""

    def make(name, *pins):
        for package, version in (pin.split("==") for pin in pins):
            (folder := tmp_path / name / package).mkdir(parents=True)
            file, about = f"{package}-{version}-py3-none-any.whl", f"{package}-{version}.dist-info"
            contents = {
                f"{package}/__init__.py": "",
                f"{package}/part.py": "",
                f"{about}/METADATA": f"Metadata-Version: 2.1\nName: {package}\nVersion: {version}\n",
                f"{about}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            }
            contents[f"{about}/RECORD"] = "".join(f"{each},,\n" for each in [*contents, f"{about}/RECORD"])
            with zipfile.ZipFile(folder / file, "w") as wheel:
                for each, text in contents.items():
                    wheel.writestr(each, text)
            (folder / "index.html").write_text(f'<a href="{file}">{file}</a>')
        return (tmp_path / name).as_uri()

    return make


@pytest.fixture
def own(index, tmp_path, monkeypatch):
    """A framework with Paddle's manifest, in an empty cache, with a small index in place of the usual one."""
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_", "SAMESTEP_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("SAMESTEP_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("UV_NO_CONFIG", "1")
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
    monkeypatch.setenv("UV_DEFAULT_INDEX", index("usual", "engine==1", "arrays==2"))
    (folder := tmp_path / "own").mkdir()
    shutil.copy(catalog.frameworks()["paddle"] / "framework.toml", folder)
    (folder / "adapter.py").touch()
    (folder / "requirements.txt").write_text("engine==1\narrays==2\n")
    (folder / "requirements-gpu.txt").write_text("cuda==1\narrays==2\n")
    return folder


def test_a_build_from_the_makers_own_index_is_unavailable_until_that_is_named(own, index, monkeypatch):
    cpu, gpu = (Environment(load_framework(str(own)), device) for device in ("cpu", "gpu"))
    with pytest.raises(Unavailable, match="set SAMESTEP_INDEX_OWN to the address"):
        gpu.install(print)
    before = cpu.folder, cpu.sources
    monkeypatch.setenv("SAMESTEP_INDEX_OWN", index("makers", "cuda==1", "arrays==1"))  # as Paddle's has an old NumPy
    subprocess.run([gpu.install(print), "-c", "import cuda, arrays"], check=True)
    assert (cpu.folder, cpu.sources) == before


@pytest.mark.parametrize("lost", ["arrays*", "arrays", "arrays/part.py"])
def test_an_environment_that_lost_something_is_built_again(own, samestep, tmp_path, lost):
    def installs():
        done = samestep("env", "install", "--framework", own)
        assert done.returncode == 0, done
        return "installing own" in done.stderr

    python = Environment(load_framework(str(own)), "cpu").install(print)
    for path in list(python.parents[1].glob(f"lib/*/site-packages/{lost}")):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    assert installs() and not installs()
    subprocess.run([python, "-c", "import arrays.part"], check=True)


def test_an_entry_whose_files_were_emptied_is_built_again(tmp_path):
    def build(folder):
        (folder / "data").write_text("whole")

    for file in cache.built(tmp_path / "entry", build).iterdir():
        file.write_text("")
    assert (cache.built(tmp_path / "entry", build) / "data").read_text() == "whole"


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGKILL])
def test_uv_ends_with_the_driver_and_the_next_run_installs(own, number):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(60)
        settings = {"UV_DEFAULT_INDEX": f"http://127.0.0.1:{silent.getsockname()[1]}", "NO_PROXY": "127.0.0.1"}
        command = sys.executable, "-m", "samestep", "env", "install", "--framework", own
        with subprocess.Popen(command, env=os.environ | settings) as driver, silent.accept()[0] as connection:
            driver.send_signal(number)
            connection.settimeout(10)  # uv itself would wait for 30 s
            with contextlib.suppress(ConnectionResetError):
                while connection.recv(1000):
                    pass
    subprocess.run([Environment(load_framework(str(own)), "cpu").install(print), "-c", "import arrays"], check=True)


@pytest.mark.parametrize(
    ("name", "version"), [("tensorflow", "3.14.0"), *((n, "3.15.0") for n in catalog.frameworks())]
)
def test_another_python_is_asked_for_where_the_pins_have_no_wheels(name, version, monkeypatch):
    monkeypatch.setattr(platform, "python_version", lambda: version)
    request = SpecifierSet(Environment(load_framework(name), "cpu").python_request)
    assert "3.11.0" in request and version not in request


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", catalog.frameworks())
def test_the_pins_have_wheels_for_the_newest_python_that_the_manifest_allows(name, tmp_path):
    environment = Environment(load_framework(name), "cpu")
    allowed = SpecifierSet(environment.framework.manifest.python)
    *_, newest = allowed.filter(f"3.{minor}" for minor in range(11, 30))
    target = f"--python-version={newest}", "--python-platform=x86_64-manylinux_2_34", "--only-binary=:all:"
    files = environment.requirements_file, "-c", environment.constraints_file
    assert run_uv(tmp_path, "pip", "compile", *target, *files) is None
