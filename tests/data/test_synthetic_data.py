"""Generated examples."""

import numpy as np
import pytest

from samestep import catalog
from samestep.data.choosing import choose
from samestep.data.schema import PADDING
from samestep.errors import BadInput

KINDS = {
    "table": 'source = "synthetic-table"\nfeatures = 32',
    "text": 'source = "synthetic-text"\ntokens = 20\nvocabulary = 500\nshortest = 3',
    "image": 'source = "synthetic-images"\nshape = [14, 10, 3]',
}


@pytest.fixture
def generate(load, write):
    def generate(kind, more="examples = 2000", wanted=None):
        return load(write(f"{KINDS[kind]}\nclasses = 3\n{more}", "made.toml"), wanted or kind)

    return generate


@pytest.mark.parametrize("kind", KINDS)
def test_labels_can_be_learnt(generate, kind):
    made = generate(kind)
    assert (made.schema.input, made.train.shape, len(made.test)) == (kind, (2000, *made.schema.shape), 200)
    points = made.inputs.reshape(2200, -1).astype(float)
    if kind == "text":
        points = np.array([np.bincount(text, minlength=500)[1:] / np.count_nonzero(text) for text in made.inputs])
    centres = np.array([points[:2000][made.train_labels == label].mean(axis=0) for label in range(3)])
    nearest = ((points[2000:, None] - centres) ** 2).sum(axis=2).argmin(axis=1)
    assert (nearest == made.test_labels).mean() > 0.7


@pytest.mark.parametrize("kind", KINDS)
def test_the_seed_decides(generate, kind):
    digests = [generate(kind, f"examples = 9\n{more}").dataset.digest for more in ("", 'about = "again"', "seed = 1")]
    assert digests[0] == digests[1] != digests[2]


def test_generated_once_for_all_models(generate):
    assert generate("table").dataset == generate("table", wanted="image").dataset


def test_texts_are_padded_on_the_right(generate):
    made = generate("text")
    real = made.inputs != PADDING
    assert made.schema.padded and made.inputs.max() < made.schema.vocabulary
    assert real[:, :3].all() and (real[:, :-1] >= real[:, 1:]).all()


def test_too_much_is_refused(generate):
    with pytest.raises(BadInput, match="more than the limit of 4,000,000,000"):
        generate("table", "examples = 1_000_000_000")


@pytest.mark.parametrize("name", catalog.datasets())
def test_bundled_dataset_files_are_valid(name):
    chosen, source = choose(name.upper())
    assert chosen == name and source.about
