"""Every engine computes the reference's steps on several nodes, and sends what it should."""

import shutil

import pytest

from samestep import catalog
from samestep.errors import Unsupported
from samestep.graph.cost import parameters
from samestep.run.conformance import checks
from samestep.run.launching import launcher_for
from samestep.run.plan import choose_frameworks, make_plan
from samestep.verify.conformance.checks import steps_and_predictions
from samestep.verify.proof import prove
from samestep.verify.reference import Reference, first_steps

FRAMEWORKS = choose_frameworks({}, "train")

WORDY_DATA = 'source = "synthetic-text"\nexamples = 256\ntokens = 16\nvocabulary = 20_000\nclasses = 3\n'
WORDY_MODEL = """
input = "text"
layers = [{ kind = "embedding", size = 64 }, { kind = "lstm", units = 64 }, { kind = "classifier" }]
training = { data = "words.toml", optimizer = "sgd", learning_rate = 0.1, batch_size = 32, epochs = 1 }
"""


@pytest.fixture(scope="module")
def wordy(tmp_path_factory):
    """A model whose embedding is far larger than a batch's part of it."""
    folder = tmp_path_factory.mktemp("wordy")
    (folder / "words.toml").write_text(WORDY_DATA)
    (folder / "wordy.toml").write_text(WORDY_MODEL)
    return folder / "wordy.toml"


def ways():
    for framework in FRAMEWORKS:
        for style in framework.manifest.styles:
            yield pytest.param(framework.name, style, id=f"{framework.name}-{style}", marks=_slow(style == "stock"))


def _slow(slow):
    return [pytest.mark.exhaustive] if slow else []


@pytest.mark.parametrize(("name", "style"), list(ways()))
def test_two_nodes_verify_and_send_their_gradients(started, wordy, name, style):
    with started(framework=name, style=style, model=wordy) as (worker, problem):
        steps_and_predictions(worker, problem)  # rows that travel late must still arrive in time
        sent = worker.train(0, 8).sent / 8
    everything, table = 4 * parameters(problem.graph), 4 * 20_000 * 64
    rows = 4 * 16 * 16 * 64  # one for each token of a node's share
    if style == "tuned" or name == "tensorflow":
        assert everything - table < sent < 1.2 * (everything - table + rows)
    else:
        assert everything < sent < 1.1 * everything


@pytest.mark.exhaustive
@pytest.mark.parametrize(("name", "style"), list(ways()))
def test_every_conformance_model_verifies_on_two_nodes(name, style, small_model):
    plan = make_plan({"framework": name, "style": style, "threads": 1, "nodes": 2, "model": small_model()})
    (case,), wanted, verified = plan.cases, [each for each in checks() if each.name != "dropout"], set()
    for recipe in {recipe for check in wanted for recipe in case.recipes(check.problem.graph)}:
        try:
            with launcher_for(case, plan, print).start(case.setup(recipe)) as worker:
                for check in (each for each in wanted if recipe in case.recipes(each.problem.graph)):
                    print(recipe, check.name)
                    check.run(worker, check.problem)
                    verified.add(check.name)
        except Unsupported as error:
            print(f"{recipe}: {error}")
    assert verified == {check.name for check in wanted}


@pytest.mark.parametrize("name", [pytest.param(each.name, marks=_slow(each.name != "numpy")) for each in FRAMEWORKS])
def test_three_nodes_verify(started, small_model, name):
    with started(framework=name, nodes=3, model=small_model("recurrent")) as (worker, problem):
        assert prove(worker, problem).update_error < 1e-4


def test_batch_norm_takes_each_nodes_share_by_itself(started, small_model):
    with started(framework="torch", style="stock", model=small_model("mlp")) as (worker, problem):
        truth = first_steps(prove(worker, problem).reference, 0)
    one_machine = Reference(problem, 1, "fp32")
    whole = one_machine.step(truth.weights, one_machine.shares(problem.order, 0))
    assert whole.loss != pytest.approx(truth.steps[0].loss, rel=1e-3)


def test_a_batch_that_does_not_divide_is_refused(measure, small_model):
    (result,) = measure(framework="numpy", model=small_model(), nodes=3)
    assert result.status == "unsupported"
    assert result.reason == "a batch of 16 doesn't split evenly over 3 nodes; use --batch-size 15 or 18"


def test_a_run_reports_the_link_and_the_bytes(measure, small_model):
    one, two = measure(framework="numpy", model=small_model(), nodes="1,2", link="10gbit")
    assert (one.status, one.nodes, one.link, one.bytes_per_step) == ("ok", 1, "", None)
    assert (two.status, two.nodes, two.link) == ("ok", 2, "10gbit")
    assert two.bytes_per_step > 4 * two.parameters


def test_a_whole_training_learns_what_one_node_does(measure, small_model, tmp_path):
    one, two = measure("train", framework="numpy", model=small_model(), nodes="1,2", epochs=2, output=tmp_path)
    assert two.curves.loss == pytest.approx(one.curves.loss, rel=1e-5)
    assert two.test_accuracy == one.test_accuracy


@pytest.mark.parametrize(
    ("right", "wrong", "reason"),
    [
        ("own /= self.world.size", "pass", "the update of classifier_1"),
        ("self.world.Iallreduce(own, total)", "self.world.Iscan(own, total)", "on node 2 differs from node 1's"),
    ],
)
def test_a_wrong_exchange_gets_no_timing(measure, small_model, engine_python, tmp_path, right, wrong, reason):
    folder = shutil.copytree(catalog.frameworks()["numpy"], tmp_path / "planted")
    source = (folder / "distributed.py").read_text()
    assert right in source
    (folder / "distributed.py").write_text(source.replace(right, wrong))
    (result,) = measure(framework=folder, python=f"planted={engine_python('numpy')}", model=small_model(), nodes=2)
    assert (result.status, result.samples) == ("failed", [])
    assert reason in result.reason
