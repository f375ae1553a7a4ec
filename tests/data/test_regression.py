"""Labels that are numbers to predict."""

import numpy as np
import pytest

from samestep.errors import BadInput

RANDOM = np.random.default_rng(0)
PROGRESSION = RANDOM.integers(25, 347, 442)  # as in scikit-learn's diabetes table: whole numbers, half of them repeats


def table(labels):
    return [["x", "target"], *[[row % 7 + 0.5, label] for row, label in enumerate(labels)]]


def test_labels_are_the_numbers_of_the_file(load, write):
    rows = [["x", "target"], *[[x / 4, f"${x * 250}"] for x in RANDOM.permutation(50)], [1, "NA"]]
    loaded = load(write(rows), regression=True, scale=False)
    assert (loaded.schema.classes, loaded.train_labels.dtype, len(loaded.test)) == (0, np.float32, 10)
    np.testing.assert_array_equal(loaded.train_labels, loaded.train[:, 0] * 1000)
    np.testing.assert_array_equal(loaded.test_labels, loaded.test[:, 0] * 1000)
    assert "1 row without a label" in loaded.notes


def test_texts_can_have_a_score(load, write):
    loaded = load(write("text,label\n" + "very good,4.5\nbad,1\n" * 5), "text", regression=True)
    assert (loaded.schema.classes, set(loaded.train_labels)) == (0, {1, 4.5})


def test_words_are_refused(load, write):
    with pytest.raises(BadInput, match=r"needs a number to predict.*'high'"):
        load(write(table([1, 2, "high", 4])), regression=True)


def test_a_quantity_is_not_taken_for_classes(load, write):
    labels = np.concatenate([PROGRESSION, PROGRESSION[:100]])
    with pytest.raises(BadInput, match='set loss = "squared_error" in the model file'):
        load(write(table(labels)))
    assert load(write(table(labels)), categories=["target"]).schema.classes == len(set(labels))


@pytest.mark.parametrize(
    "labels", [RANDOM.integers(300, size=700), RANDOM.integers(40, size=700) * 37 + 1000], ids=["numbered", "codes"]
)
def test_many_classes_load(load, write, labels):
    assert load(write(table(labels))).schema.classes == len(set(labels))


def test_generated_numbers_can_be_learnt(load, write):
    made = load(
        write('source = "synthetic-table"\nfeatures = 32\nclasses = 2\nexamples = 500', "t.toml"), regression=True
    )
    assert (made.schema.classes, made.train_labels.dtype) == (0, np.float32)
    weights = np.linalg.lstsq(made.train, made.train_labels)[0]
    assert np.mean((made.test @ weights - made.test_labels) ** 2) < 0.05 * made.test_labels.var()


def test_class_folders_are_refused(load, write, tmp_path):
    for name in ("1/a.txt", "1/b.txt", "2/c.txt"):
        write("word", name)
    with pytest.raises(BadInput, match="its labels are classes"):
        load(tmp_path, "text", regression=True)
