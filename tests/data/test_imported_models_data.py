import numpy as np
import pytest

from samestep.data.adapting import adapted
from samestep.data.generated import BYTES, generated
from samestep.data.named import Intake
from samestep.errors import BadInput

RANDOM = np.random.default_rng(0)
MASK = (np.arange(10) < np.array([[10], [4], [9], [6]])).astype(np.int32)
TOKENS = np.where(MASK, np.hstack([np.full((4, 1), 2), RANDOM.integers(5, 90, (4, 9))]), 1).astype(np.int32)
TEXT = Intake({"ids": TOKENS, "mask": MASK, "labels": np.where(MASK, TOKENS, -100).astype(np.int32)}, {"ids": 90}, 90)
CLASSES = np.zeros(4, np.int32)


def arrays(examples):
    found = {name: np.load(file) for name, file in examples.files.items()}
    assert {len(each) for each in found.values()} == {examples.count}
    return found


def test_generated_texts_keep_their_markers_padding_and_ignored_places():
    ids, mask, labels = arrays(generated(TEXT, 6).train).values()
    assert set(mask.sum(1)) == {4, 6, 9, 10} and (ids[:, 0] == 2).all()
    assert ((ids == 1) == (mask == 0)).all() and ((labels == -100) == (mask == 0)).all()
    assert ids.max() < 90 and labels.max() < 90 and len(np.unique(ids, axis=0)) > 0.99 * len(ids)


def test_generated_columns_keep_their_own_ranges():
    numbers = (RANDOM.normal(size=(32, 2)) * [1, 100] + [0, 5000]).astype(np.float32)
    categories = RANDOM.integers([3, 1000], size=(32, 2)).astype(np.int32)
    made = arrays(generated(Intake({"x": numbers, "kinds": categories}, {}, 0), 32).train)
    assert (made["kinds"].max(0) == categories.max(0)).all() and len(np.unique(made["kinds"][:, 1])) > 500
    np.testing.assert_allclose(made["x"].std(0), numbers.std(0), rtol=0.15)


def test_generated_pictures_take_little_memory():
    made = arrays(generated(Intake({"x": RANDOM.random((8, 3, 128, 128), np.float32)}, {}, 0), 8).train)["x"]
    assert BYTES / 2 < made.nbytes <= BYTES and made.min() >= 0 and made.max() <= 1


def test_pictures_get_the_models_size_channels_and_layout(tmp_path):
    pictures = np.zeros((40, 8, 8), np.uint8)
    pictures[:, :, 4:] = 255
    np.savez(tmp_path / "halves.npz", x=pictures, y=np.arange(40) % 2)
    intake = Intake({"pixels": np.zeros((4, 3, 16, 16), np.float32), "labels": CLASSES}, {}, 2)
    made = arrays(adapted(intake, str(tmp_path / "halves.npz"), None).train)["pixels"]
    assert made.shape[1:] == (3, 16, 16) and not made[..., :4].any() and (made[..., -4:] == 255).all()


def test_texts_give_a_mask_and_each_tokens_successor(tmp_path):
    rows = "".join(f"one two three {'four ' * (number % 5)},{number % 2}\n" for number in range(40))
    (tmp_path / "texts.csv").write_text(f"text,label\n{rows}")
    ids, mask, labels = arrays(adapted(TEXT, str(tmp_path / "texts.csv"), None).train).values()
    assert ids.shape[1] == 10 and (mask == (ids != 0)).all()
    assert (labels[:, :-1] == np.where(mask, ids, -100)[:, 1:]).all()


def test_a_table_must_have_the_models_features_and_no_more_classes(tmp_path):
    rows = "".join(f"{number / 7},{number % 11 / 3},{number % 3}\n" for number in range(60))
    (file := tmp_path / "rows.csv").write_text(f"a,b,label\n{rows}")

    def taking(features, classes):
        intake = Intake({"x": np.zeros((4, features), np.float32), "labels": CLASSES}, {}, classes)
        return arrays(adapted(intake, str(file), None).train)

    assert taking(2, 3)["x"].shape[1] == 2
    with pytest.raises(BadInput, match="takes 5 features, but rows has 2"):
        taking(5, 3)
    with pytest.raises(BadInput, match="tells 2 classes apart, but rows has 3"):
        taking(2, 2)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"mask": None}, "no array called mask"),
        ({"ids": TOKENS + 50}, "ids: its values must be from 0 to 89"),
        ({"ids": TOKENS + 0.5}, "ids: the model takes int32"),
        ({"mask": MASK[:, :5]}, r"mask: the model takes examples of shape \(10,\)"),
        ({"mask": MASK[:3]}, "have 3 and 4 examples"),
        ({"mask": MASK.astype(object)}, "without Python objects"),
    ],
)
def test_arrays_by_name_are_checked_against_the_model(tmp_path, changes, message):
    np.savez(tmp_path / "own.npz", **{name: each for name, each in (TEXT.batch | changes).items() if each is not None})
    with pytest.raises(BadInput, match=message):
        adapted(TEXT, str(tmp_path / "own.npz"), None)


def test_arrays_by_name_may_bring_their_own_test_part(tmp_path):
    np.savez(tmp_path / "own.npz", **TEXT.batch, **{f"test_{name}": each[:3] for name, each in TEXT.batch.items()})
    dataset = adapted(TEXT, str(tmp_path / "own.npz"), None)
    assert dataset.train.count == 4 and (arrays(dataset.test)["ids"] == TOKENS[:3]).all()
