"""Any valid stack of layers computes the reference's steps in every adapter."""

import json
import os
import random

import pytest

from samestep import catalog
from samestep.errors import BadInput
from samestep.run.launching import launcher_for
from samestep.run.plan import make_plan
from samestep.verify.conformance.checks import steps_and_predictions

FIRST, COUNT = map(int, os.environ.get("SAMESTEP_RANDOM_MODELS", "0,4").split(","))


def elementwise(rng):
    return rng.choice(
        [*({"kind": kind} for kind in ("relu", "tanh", "sigmoid", "gelu")), {"kind": "dropout", "rate": 0.2}]
    )


def on_vectors(rng):
    dense = {"kind": "dense", "units": rng.randint(3, 12)}
    return rng.choice([dense, dense, {"kind": "batch_norm"}, {"kind": "layer_norm"}, elementwise(rng)])


def on_images(rng):
    window = rng.randint(1, 4)
    slide = {"stride": rng.choice([1, 1, 2, 3]), "padding": rng.randint(0, window // 2)}
    conv = {"kind": "conv2d", "filters": rng.randint(1, 9), "kernel": window, "bias": rng.random() < 0.7} | slide
    pool = {"kind": rng.choice(["max_pool", "avg_pool"]), "size": window} | rng.choice([slide, {}])
    return rng.choice([conv, conv, pool, pool, {"kind": "batch_norm"}, elementwise(rng)])


def on_texts(rng):
    units = rng.choice([4, 6, 12])
    kinds = [{"kind": "dense", "units": units}, {"kind": "lstm", "units": units, "sequence": True}]
    kinds += [{"kind": "attention", "heads": rng.choice([1, 2])}, {"kind": "layer_norm"}, {"kind": "positions"}]
    return rng.choice([*kinds, elementwise(rng)])


def stack(rng, draw, most):
    def block():
        inner = {"layers": stack(rng, draw, 2) or [draw(rng)], "shortcut": stack(rng, draw, 1)}
        return {"kind": "residual", "repeat": rng.randint(1, 2)} | inner

    return [block() if most > 1 and rng.random() < 0.2 else draw(rng) for _ in range(rng.randint(most // 2, most))]


def draw_model(rng, kind):
    data = {"examples": 60, "classes": rng.choice([2, 3, 7])}
    if kind == "image":
        data |= {"source": "synthetic-images", "shape": [rng.randint(8, 15), rng.randint(8, 15), rng.choice([1, 3])]}
        body = [*stack(rng, on_images, 5), {"kind": rng.choice(["flatten", "global_avg_pool"])}]
    elif kind == "text":
        data |= {"source": "synthetic-text", "tokens": (tokens := rng.randint(1, 8)), "vocabulary": 40}
        data |= {"shortest": rng.choice([1, tokens])}
        last = rng.choice([{"kind": "token_pool"}, {"kind": "lstm", "units": 5}])
        body = [{"kind": "embedding", "size": rng.choice([4, 6])}, *stack(rng, on_texts, 3), last]
    else:
        data |= {"source": "synthetic-table", "features": rng.randint(3, 20)}
        body = stack(rng, on_vectors, 4)
    optimizer = rng.choice([{}, {"momentum": 0.9}, {"optimizer": "adam", "learning_rate": 0.001}])
    layers = [*body, *stack(rng, on_vectors, 1), {"kind": "classifier"}]
    return {"input": kind, "layers": layers, "training": {"batch_size": rng.randint(9, 17)} | optimizer}, data


def toml(value):
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {toml(each)}" for key, each in value.items()) + " }"
    return f"[{', '.join(map(toml, value))}]" if isinstance(value, list) else json.dumps(value)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """Seeded draws, of which the ones whose shapes fit are kept."""
    folder, files = tmp_path_factory.mktemp("models"), []
    for seed in range(FIRST, FIRST + COUNT):
        rng, file = random.Random(seed), folder / f"random-{seed}.toml"
        while file not in files:
            model, data = draw_model(rng, ("image", "text", "image", "table")[seed % 4])
            model["training"]["data"] = f"data-{seed}.toml"
            for path, table in ((file, model), (folder / f"data-{seed}.toml", data)):
                path.write_text("".join(f"{key} = {toml(value)}\n" for key, value in table.items()))
            try:
                make_plan({"model": file, "framework": "numpy"})
                files.append(file)
            except BadInput as error:
                assert "shortcut" in str(error) or "doesn't fit" in str(error)
    return files


@pytest.mark.parametrize("framework", catalog.frameworks())
def test_random_models_match_the_reference(framework, models):
    plan = make_plan({"model": models, "framework": framework, "threads": 1})
    ways = {}
    for case in plan.cases:
        for recipe in case.recipes():
            ways.setdefault(recipe, []).append(case)
    for recipe, cases in ways.items():
        with launcher_for(cases[0], plan, print).start(cases[0].setup(recipe)) as worker:
            for case in cases:
                print(recipe or case.style, case.workload.model.file.read_text())
                steps_and_predictions(worker, case.workload.problem)
