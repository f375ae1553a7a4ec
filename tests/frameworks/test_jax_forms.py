"""Shapes on both sides of the limits at which JAX's tuned style changes its formulation."""

import pytest

from samestep.launch.cores import usable_cores
from samestep.run.launching import launcher_for
from samestep.run.plan import make_plan
from samestep.verify.conformance.checks import steps_and_predictions

POOLED = '{{ kind = "conv2d", filters = 3, {} }}, {{ kind = "max_pool", size = 2 }}, {{ kind = "flatten" }}'
LSTM = '{ kind = "embedding", size = 4 }, { kind = "lstm", units = 5 }'
IMAGES, TEXTS = 'source = "synthetic-images"\nshape = {}', 'source = "synthetic-text"\nvocabulary = 300\ntokens = {}'
MODELS = {
    "odd sides": ("image", POOLED.format("kernel = 5"), IMAGES.format([11, 9, 1])),
    "even window": ("image", POOLED.format("kernel = 4, padding = 2, bias = false"), IMAGES.format([8, 9, 3])),
    "one pixel": ("image", POOLED.format("kernel = 1"), IMAGES.format([5, 6, 4])),
    "wide window": ("image", POOLED.format("kernel = 6, padding = 1"), IMAGES.format([10, 10, 2])),
    "one token": ("text", LSTM, TEXTS.format(1)),
    "too long to write out": ("text", LSTM, TEXTS.format(129) + "\nshortest = 3"),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_form_computes_the_reference_steps(name, tmp_path):
    kind, layers, data = MODELS[name]
    (tmp_path / "data.toml").write_text(f"examples = 60\nclasses = 3\n{data}")
    (model := tmp_path / "model.toml").write_text(
        f'input = "{kind}"\nlayers = [{layers}, {{ kind = "classifier" }}]\n'
        'training = { data = "data.toml", batch_size = 10 }'
    )
    plan = make_plan({"model": model, "framework": "jax", "style": "tuned", "threads": min(2, len(usable_cores()))})
    (case,) = plan.cases
    with launcher_for(case, plan, print).start(case.setup("shard-per-core")) as worker:
        steps_and_predictions(worker, case.workload.problem)
