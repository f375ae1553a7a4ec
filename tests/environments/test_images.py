"""The images, built and run by a real engine."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import time

import pytest
from trainers import TRAINERS

from samestep import cache, catalog
from samestep.launch.cores import usable_cores

IMAGE = "samestep-numpy:cpu"

# It dies, or hangs holding the interpreter's lock, so that no thread of the worker can notice anything.
TROUBLE = """

def prepare(setup):
    import ctypes, json, os, socket
    if "DIE" in os.environ:
        os.kill(os.getpid(), 9)
    with open("/proc/mounts") as mounts:
        modes = {words[1]: words[3][:2] for words in map(str.split, mounts)}
    interfaces = [name for _, name in socket.if_nameindex()]
    seen = {"cores": sorted(os.sched_getaffinity(0)), "interfaces": interfaces, "modes": modes, "set": list(os.environ)}
    with open("seen.partial", "w") as file:
        json.dump(seen, file)
    os.rename("seen.partial", "seen.json")
    ctypes.PyDLL(None).sleep(300)
"""


def soon(find):
    for _ in range(600):
        if found := find():
            return found
        time.sleep(0.1)
    pytest.fail("still not so after a minute")


@pytest.fixture(scope="module")
def build(call, engine_settings, source):
    command = sys.executable, "-B", "-m", "samestep", "image", "build", "--framework"
    return lambda choice, tree=source: call(*command, choice, env=engine_settings, cwd=tree)


@pytest.fixture(scope="module")
def image(build, engine):
    """The NumPy image's digest."""
    build("numpy")
    return engine("images", "--quiet", "--no-trunc", IMAGE).stdout.strip()


@pytest.fixture(scope="module")
def trouble(build, source, tmp_path_factory):
    """A user's own adapter, with an image."""
    folder = shutil.copytree(source / "frameworks/numpy", tmp_path_factory.mktemp("own") / "trouble")
    with (folder / "adapter.py").open("a") as adapter:
        adapter.write(TROUBLE)
    build(folder)
    return folder


@pytest.fixture
def containers(engine):
    return lambda: engine("ps", "--all", "--quiet", "--filter=name=samestep-").stdout.split()


@pytest.fixture
def changed(source, tmp_path):
    """A copy of the source with one more line in one file."""

    def make(file):
        tree = shutil.copytree(source, tmp_path / "changed", ignore=shutil.ignore_patterns(".git"))
        with (tree / file).open("a") as stream:
            stream.write("\n# changed\n")
        return tree

    return make


@pytest.fixture
def by_itself(engine, timed, tmp_path):
    """What an image times without samestep, as a user whom it doesn't know."""

    def run(name):
        folder = tmp_path / "results"
        folder.mkdir()
        folder.chmod(0o777)
        options = "--rm", "--network=none", "--user=4321:4321", f"--volume={folder}:/results"
        engine("run", *options, name, "--model", "lenet", "--threads", "1")
        return timed(folder)

    return run


def test_workers_run_in_the_image_and_the_result_names_it(image, with_engine, timed, containers, tmp_path):
    with_engine("run", "--container", "--framework", "numpy", "--threads", "1")
    results = timed(tmp_path)
    assert {each["model"] for each in results} == {"lr", "lstm", "lenet"}
    assert image.startswith("sha256:") and {each["image"] for each in results} == {image}
    assert all(each["pinned"] and each["packages"] == [f"numpy=={each['version']}"] for each in results)
    assert not containers()


def test_verify_train_and_pytest_take_container(
    image, with_engine, call, engine_settings, source, small_model, timed, tmp_path
):
    options = "--container", "--framework", "numpy", "--model", small_model(), "--threads", "1"
    with_engine("verify", *options, "--json", "verified.json")
    assert json.loads((tmp_path / "verified.json").read_text())[0]["image"] == image
    with_engine("train", *options, "--epochs", "2")
    assert [(each["image"], len(each["curves"]["loss"])) for each in timed(tmp_path)] == [(image, 2)]
    pytest_ = sys.executable, "-B", "-m", "pytest", "-p", "no:cacheprovider", source / "benchmarks"
    call(*pytest_, *options, cwd=tmp_path, env=engine_settings | {"PYTHONPATH": str(source)})
    assert [(each["image"], each["curves"]) for each in timed(tmp_path)] == [(image, None)]


def test_the_image_alone_writes_a_run_as_any_user(image, by_itself):
    assert [(each["framework"], each["model"]) for each in by_itself(IMAGE)] == [("numpy", "lenet")]


def test_the_image_alone_explains_what_it_cant_do(image, engine):
    assert '-v "$PWD:/results"' in engine("run", "--rm", "--network=none", IMAGE, status=2).stderr
    assert "its own numpy" in engine("run", "--rm", "--network=none", IMAGE, "--framework=jax", status=2).stderr


def test_the_image_has_labels_and_no_root_compiler_or_cache(image, engine):
    labels = json.loads(engine("image", "inspect", "--format", "{{json .Config.Labels}}", IMAGE).stdout)
    assert all(labels[f"org.opencontainers.image.{name}"] for name in ("title", "version", "licenses", "base.name"))
    run = "run", "--rm", "--network=none"
    assert engine(*run, "--entrypoint=id", IMAGE, "-u").stdout.strip() == "65532"
    names = "gcc", "cc", "g++", "clang", "*.deb", "*.whl", "*_Packages*", ".cache", "certificates"
    tests = [word for name in names for word in ("-o", "-name", name)][1:]
    skipped = "(", "-path", "/usr/share", "-o", "-path", "/proc", "-o", "-path", "/sys", ")", "-prune", "-o"
    found = engine(*run, "--user=0", "--entrypoint=find", IMAGE, "/", *skipped, "(", *tests, ")", "-print")
    assert found.stdout == ""


@pytest.mark.parametrize(
    ("file", "part"),
    [
        ("frameworks/numpy/constraints.txt", "pins"),
        ("frameworks/numpy/operators.py", "adapter"),
        ("samestep/worker/session.py", "worker"),
    ],
)
def test_a_stale_image_is_refused_with_the_fix(image, with_engine, changed, small_model, file, part):
    options = "--container", "--framework", "numpy", "--model", small_model()
    said = " ".join(with_engine("verify", *options, tree=changed(file), status=2).stdout.split())
    assert f"is stale in its {part}; run `samestep image build --framework numpy`" in said


def test_a_change_to_the_driver_is_listed_and_stops_no_worker(image, with_engine, changed, small_model):
    assert "current" in with_engine("image", "list", "--framework", "numpy").stdout
    tree = changed("samestep/measure/sampling.py")
    assert "stale: driver" in with_engine("image", "list", "--framework", "numpy", tree=tree).stdout
    with_engine("verify", "--container", "--framework", "numpy", "--model", small_model(), tree=tree)


def test_another_adapter_with_the_same_pins_installs_nothing_again(image, trouble, engine):
    layers = [
        json.loads(engine("image", "inspect", "--format", "{{json .RootFS.Layers}}", name).stdout)
        for name in (IMAGE, "samestep-trouble:cpu")
    ]
    assert layers[0][:-1] == layers[1][:-1] and layers[0][-1] != layers[1][-1]


@pytest.mark.exhaustive
def test_a_missing_versions_image_is_built_by_the_command_that_is_named(
    image, with_engine, engine, small_model, timed, tmp_path
):
    options = "run", "--container", "--framework", "numpy==2.3.4", "--model", small_model(), "--threads", "1"
    said = " ".join(with_engine(*options, status=2).stdout.split())
    with_engine(*shlex.split(said.split("`")[1])[1:])
    with_engine(*options)
    engine("rmi", "samestep-numpy:cpu-2.3.4")
    assert [each["version"] for each in timed(tmp_path)] == ["2.3.4"]


def test_a_missing_image_gets_the_fix(with_engine, small_model):
    done = with_engine("verify", "--container", "--framework", "numpy==2.0.2", "--model", small_model(), status=2)
    assert "missing; run `samestep image build --framework numpy==2.0.2`" in " ".join(done.stdout.split())


def test_a_worker_is_confined_and_ends_with_a_killed_driver(
    trouble, engine_settings, source, small_model, containers, tmp_path
):
    command = sys.executable, "-B", "-m", "samestep", "verify", "--container", "--threads=1", f"--framework={trouble}"
    environment = engine_settings | {"PYTHONPATH": str(source), "TMPDIR": str(tmp_path), "A_SECRET": "1"}
    with subprocess.Popen([*command, "--model", small_model()], env=environment, cwd=tmp_path) as driver:
        try:
            seen = json.loads(soon(lambda: list(tmp_path.glob("*/seen.json")))[0].read_text())
            assert len(containers()) == 1
        finally:
            driver.kill()
    soon(lambda: not containers())
    assert seen["cores"] == usable_cores()[:1] and seen["modes"][str(cache.root())] == "ro"
    assert not any(name.startswith(("eth", "en", "tap")) for name in seen["interfaces"])
    assert "A_SECRET" not in seen["set"]


@pytest.mark.parametrize(
    ("option", "reason"),
    [("--deadline=3", "no answer to `start` within 3 s"), ("--env=DIE=1", "most likely out of memory")],
)
def test_a_worker_in_trouble_leaves_no_container(trouble, with_engine, small_model, containers, option, reason):
    options = "--container", "--framework", trouble, "--model", small_model(), "--threads=1", option
    done = with_engine("run", *options, status=1)
    assert reason in " ".join(done.stdout.split()) and not containers()


def test_no_engine_gets_the_fix(samestep, tmp_path):
    environment = {name: value for name, value in os.environ.items() if name != "SAMESTEP_ENGINE"}
    for arguments in (["run", "--container"], ["image", "build"]):
        done = samestep(*arguments, env=environment | {"PATH": str(tmp_path)})
        assert done.returncode == 2 and "sudo apt-get install podman" in done.stderr


@pytest.mark.skipif(not shutil.which("docker"), reason="needs Docker's client")
def test_an_engine_that_isnt_running_gets_the_fix(samestep, tmp_path):
    settings = {"SAMESTEP_ENGINE": "docker", "DOCKER_HOST": f"unix://{tmp_path}/no.sock"}
    done = samestep("run", "--container", env=os.environ | settings)
    assert done.returncode == 2 and "systemctl start docker" in done.stderr and done.stderr.count("\n") == 1


@pytest.mark.parametrize("has_buildx", [True, False])
def test_docker_builds_with_buildkit_or_gets_the_fix(samestep, tmp_path, has_buildx):
    (client := tmp_path / "docker").write_text(
        f'#!/bin/sh\ncase $1 in buildx) {str(has_buildx).lower()};; build) echo "BuildKit: $DOCKER_BUILDKIT";; esac\n'
    )
    client.chmod(0o755)
    done = samestep("image", "build", "--framework", "numpy", env=os.environ | {"SAMESTEP_ENGINE": str(client)})
    assert ("BuildKit: 1" if has_buildx else "install the package docker-buildx") in done.stderr
    assert (done.returncode == 0) == has_buildx


def test_no_service_of_compose_waits_for_mxnet_which_arm_lacks():
    text = (catalog.ROOT / "docker/compose.yaml").read_text()
    assert sorted(re.findall(r"depends_on: { (\w+)", text)) == sorted({*TRAINERS} - {"mxnet"})


def test_container_and_python_exclude_each_other(samestep):
    done = samestep("run", "--container", "--python", f"numpy={sys.executable}")
    assert done.returncode == 2 and "leave out --python" in done.stderr


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", catalog.frameworks())
def test_each_image_times_the_three_models(name, build, with_engine, by_itself, timed, tmp_path):
    build(name)
    command = "run" if name in TRAINERS else "infer"
    with_engine(command, "--container", "--framework", name, "--threads", "1")
    assert {each["model"] for each in timed(tmp_path)} == {"lr", "lstm", "lenet"}
    assert {each["framework"] for each in by_itself(f"samestep-{name}:cpu")} == {name}
