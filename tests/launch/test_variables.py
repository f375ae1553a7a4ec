"""`--env`, and what a worker gets without it."""

import shutil
import sys

import msgspec
import pytest

from samestep import catalog
from samestep.errors import BadInput
from samestep.launch.variables import choose_variables

SEEING = """

def prepare(job):
    import os, my_package
    return {"version": my_package.VERSION, "flags": os.environ.get("FLAGS", ""), "token": str("TOKEN" in os.environ)}
"""


@pytest.fixture
def verify(measure, small_model, tmp_path, monkeypatch):
    """With an adapter that needs a package from the folder `packages`."""
    folder = shutil.copytree(catalog.frameworks()["numpy"], tmp_path / "own")
    with (folder / "adapter.py").open("a") as adapter:
        adapter.write(SEEING)
    (tmp_path / "packages").mkdir()
    (tmp_path / "packages/my_package.py").write_text("VERSION = '7'")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", "packages")
    monkeypatch.setenv("TOKEN", "hunter2")
    given = {"framework": folder, "model": small_model(), "python": f"own={sys.executable}"}
    return lambda *entries: measure("verify", env=list(entries), **given)[0]


def test_only_the_variables_that_are_named_reach_a_worker(verify):
    assert "my_package" in verify().reason
    result = verify("PYTHONPATH", "FLAGS=a=1,b=2")
    assert (result.status, result.version) == ("ok", "7")
    assert (result.versions["flags"], result.versions["token"]) == ("a=1,b=2", "False")


def test_a_result_has_their_names_and_not_their_values(verify):
    result = verify("PYTHONPATH", "TOKEN")
    assert result.versions["token"] == "True" and "variables: PYTHONPATH, TOKEN." in result.notes[-1]
    assert b"hunter2" not in msgspec.json.encode(result)


@pytest.mark.skipif(sys.platform != "linux", reason="LD_PRELOAD is Linux's")
def test_a_library_that_is_not_preloaded_gets_no_timing(verify, tmp_path):
    result = verify("PYTHONPATH", f"LD_PRELOAD={tmp_path}/libmisspelt.so")
    assert result.status == "failed" and "LD_PRELOAD can't be loaded" in result.reason


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("=1", "is not a name"),
        ("NEVER_SET_HERE", "it is not set"),
        ("OMP_NUM_THREADS=8", "use --threads"),
        ("CUDA_VISIBLE_DEVICES=1", "for samestep itself"),
        ("PYTHONOPTIMIZE=1", "would ignore it"),
    ],
)
def test_a_variable_that_would_mislead_is_refused(entry, message):
    with pytest.raises(BadInput, match=message):
        choose_variables([entry])
