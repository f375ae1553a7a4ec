from dataclasses import replace

import numpy as np
import pytest

from samestep.environments.installing import Environment
from samestep.environments.manifest import load_framework
from samestep.errors import BadInput
from samestep.importers.loading import load_model
from samestep.importers.losses import objective
from samestep.importers.sources import Source, imported_modules, requirement
from samestep.run.plan import make_plan


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ("net.pt", "net.pt holds pickled code .* give FILE.py:FUNCTION"),
        ("net.h5", "old format, .* save the model as .keras"),
        ("net.py", "name the function .* net.py:make"),
        ("other.py:make", "there is no file other.py"),
        ("my.toml", "my.toml: `source` takes FILE.py:FUNCTION"),
    ],
)
def test_what_is_no_source_is_refused_without_opening_it(tmp_path, monkeypatch, choice, message):
    monkeypatch.chdir(tmp_path)
    for name in ("net.pt", "net.h5", "net.py", "my.toml"):
        (tmp_path / name).write_text('source = "net"')
    with pytest.raises(BadInput, match=message):
        load_model(choice)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"with": "transformers"}, "--with adds packages for a model's own code"),
        ({"style": "original"}, "only a PyTorch"),
    ],
)
def test_options_for_a_users_own_model_need_one(small_model, given, message):
    with pytest.raises(BadInput, match=message):
        make_plan({"model": small_model()} | given, "verify")


def test_the_framework_of_a_function_is_read_from_the_imports_of_the_users_files(tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "net.py").write_text("raise SystemExit\nfrom parts.blocks import block")
    (tmp_path / "parts/blocks.py").write_text("def block():\n    from . import inner")
    (tmp_path / "parts/inner.py").write_text("import keras.layers")
    assert {"parts", "keras"} <= imported_modules(Source(tmp_path / "net.py", "make", tmp_path))


def test_added_packages_get_an_environment_of_their_own(tmp_path):
    (tmp_path / "mine").mkdir()
    packages = tuple(requirement(each, tmp_path) for each in ("einops >=0.7,<1", "./mine"))
    plain = load_framework("torch")
    added = Environment(replace(plain, packages=packages), "cpu")
    assert added.requirements.splitlines()[-2:] == ["einops<1,>=0.7", f"-e {(tmp_path / 'mine').resolve().as_uri()}"]
    assert added.folder != Environment(plain, "cpu").folder
    with pytest.raises(BadInput, match="is no package"):
        requirement("einops\n--no-deps", tmp_path)


@pytest.mark.parametrize(
    ("outputs", "targets", "dtype", "loss", "axis"),
    [
        ((4, 3), (4,), int, "cross_entropy", 1),
        ((4, 3), (4, 1), int, "cross_entropy", 1),
        ((4, 7, 3), (4, 7), int, "cross_entropy", 2),
        ((4, 3, 7), (4, 7), int, "cross_entropy", 1),
        ((4, 7, 7), (4, 7), int, "cross_entropy", 2),
        ((4, 5, 5, 5), (4, 5, 5), int, "cross_entropy", 1),
        ((4, 1), (4,), int, "binary_cross_entropy", 1),
        ((4, 1), (4,), float, "squared_error", 1),
    ],
)
def test_the_targets_say_which_loss_it_is(outputs, targets, dtype, loss, axis):
    found = objective(outputs, np.ones(targets, dtype), "", channels_last=False)
    assert (found.loss, found.axis) == (loss, axis)


@pytest.mark.parametrize(
    ("targets", "message"),
    [(np.ones(4), "make them whole numbers"), (np.full(4, 3), "from 0 to 2"), (np.ones((4, 2), int), "every axis")],
)
def test_targets_that_fit_no_loss_are_refused(targets, message):
    with pytest.raises(BadInput, match=message):
        objective((4, 3), targets, "", channels_last=False)
