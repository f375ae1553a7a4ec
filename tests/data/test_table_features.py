"""Labels, columns and the split of a table."""

import numpy as np
import pytest

from samestep.errors import BadInput


def table(**columns):
    return [list(columns), *zip(*columns.values(), strict=True)]


def noise(count=100):
    return np.random.default_rng(1).normal(5, 3, count).round(3)


LABELS = ["a"] * 80 + ["b"] * 20


@pytest.mark.parametrize(
    ("header", "label", "classes"),
    [
        ("p,q,r", None, ("x", "y")),
        ("Class,q,r", None, ("0", "1")),
        ("target,label,r", None, ("u", "v")),
        ("p,q,r", "Q", ("u", "v")),
        ("p,q,r", "1", ("0", "1")),
        ("p,q,r", "-2", ("u", "v")),
    ],
)
def test_which_column_is_the_label(load, write, header, label, classes):
    assert load(write(f"{header}\n" + "0,u,x\n1,v,y\n" * 5), label=label).classes == classes


@pytest.mark.parametrize("label", ["0", "4", "kind"])
def test_an_unknown_label_lists_the_columns(load, write, label):
    with pytest.raises(BadInput, match="name one of 'p', 'q', 'r', or a position from 1 to 3"):
        load(write("p,q,r\n" + "0,u,x\n1,v,y\n" * 5), label=label)


def test_numbers_as_labels_are_compared_and_ordered_as_numbers(load, write):
    loaded = load(write(table(x=noise(), label=["+1", "1.0", "-1", "10", "2"] * 20)))
    assert loaded.classes == ("-1", "1", "2", "10")
    assert loaded.names.count("1") == 40


def test_rows_without_a_label_are_left_out(load, write):
    loaded = load(write(table(x=noise(), label=["a", "b", "", "NA"] * 25)))
    assert (loaded.classes, len(loaded.inputs)) == (("a", "b"), 50)
    assert "50 rows without a label ('', 'NA')" in loaded.notes
    assert load(write(table(x=noise(), label=["EU", "NA"] * 50)), missing=[]).classes == ("EU", "NA")


def test_a_sorted_file_is_shuffled_and_stratified_by_its_seed(load, write):
    file = write(table(x=noise(), label=LABELS))
    loaded = load(file)
    assert np.bincount(loaded.train_labels).tolist() == [64, 16]
    assert np.bincount(loaded.test_labels).tolist() == [16, 4]
    assert loaded.train_labels[:40].any()
    assert load(file, seed=0).dataset.digest == loaded.dataset.digest != load(file, seed=1).dataset.digest
    assert len(load(file, test_share=0.5).test) == 50


@pytest.mark.parametrize("share", [0.001, 0.999])
def test_both_parts_have_examples_and_every_class_trains(load, write, share):
    loaded = load(write(table(x=noise(5), label="aabbc")), test_share=share)
    assert len(loaded.test) > 0
    assert set(loaded.train_labels) == {0, 1, 2}


def test_statistics_come_from_the_training_part(load, write):
    x = noise()
    before = load(write(table(x=x, colour=["red", "blue"] * 50, label=LABELS)))
    assert before.train[:, 0].mean() == pytest.approx(0, abs=1e-6)
    assert before.train[:, 0].std() == pytest.approx(1, abs=1e-6)
    tested = np.isin(x.astype(np.float32), load(write(table(x=x, label=LABELS)), scale=False).test)
    colours = np.where(tested, "green", ["red", "blue"] * 50)
    after = load(write(table(x=np.where(tested, 900, x), colour=colours, label=LABELS)))
    np.testing.assert_array_equal(after.train, before.train)
    assert (after.test[:, 0] > 100).all()
    assert not after.test[:, 1:].any()


def test_gaps_become_the_training_mean(load, write):
    loaded = load(write(table(x=["", "NA", "?", "inf", "None", *noise(95)], flat=["", *[5.1] * 99], label=LABELS)))
    assert (abs(loaded.inputs[:, 0]) < 1e-6).sum() == 5
    assert not loaded.inputs[:, 1].any()
    assert "6 missing or infinite values" in loaded.notes


def test_columns_of_no_use_are_left_out_and_named(load, write):
    shuffled = np.random.default_rng(0).permutation(100)
    columns = table(
        n=range(100),
        customerID=shuffled + 10**9,
        code=[f"K{number}" for number in shuffled],
        day=[f"2024-01-{number % 28 + 1:02}" for number in shuffled],
        remark=[f"called {number} times" for number in shuffled],
        nothing=[""] * 100,
        x=noise(),
        shop_id=shuffled % 3,
        paid=["TRUE", "false"] * 50,
        label=LABELS,
    )
    loaded = load(write(columns))
    assert loaded.schema.shape == (2 + 3,)
    for note in ("identifiers: 'code', 'n', 'customerID'", "dates: 'day'", "free text: 'remark'", "empty: 'nothing'"):
        assert f"left out as {note}" in loaded.notes


def test_columns_can_be_ignored_or_made_categories(load, write):
    file = write(table(x=noise(), zip=[10115, 20095, 20095, 80331] * 25, leak=LABELS, label=LABELS))
    assert load(file, ignore=["leak"], categories=[2]).schema.shape == (1 + 3,)
    limited = load(file, ignore=["leak", "x"], categories=["zip"], max_categories=1)
    assert limited.inputs.sum(axis=0).tolist() == [50]
    with pytest.raises(BadInput, match="'label' is the label"):
        load(file, ignore=["label"])


def test_timestamps_keep_their_last_digits(load, write):
    seconds = np.random.default_rng(0).permutation(100)
    loaded = load(write(table(time=1_700_000_000 + seconds, label=LABELS)))
    assert len(np.unique(loaded.inputs)) == 100


def test_groups_never_straddle_the_split(load, write):
    patients = np.arange(100) % 10
    loaded = load(write(table(patient=patients, x=patients * 2, label=LABELS)), group="patient", scale=False)
    assert loaded.schema.shape == (1,)
    assert len(loaded.test) == 20
    assert not set(loaded.train.ravel()) & set(loaded.test.ravel())
    with pytest.raises(BadInput, match="none of its 2 groups can be held out"):
        load(write(table(patient=LABELS, x=noise(), label=LABELS)), group="patient")


def pixel_rows(width, top=256):
    pixels = np.random.default_rng(0).integers(top, size=(2, width))
    return pixels, [
        ["label", *(f"p{place}" for place in range(width))],
        *[[row % 2, *pixels[row % 2]] for row in range(10)],
    ]


def test_rows_of_pixels_feed_an_image_model(load, write):
    pixels, rows = pixel_rows(64)
    loaded = load(write(rows), "image")
    assert loaded.inputs.dtype == np.uint8
    np.testing.assert_array_equal(loaded.of("1")[0], pixels[1].reshape(8, 8, 1))
    assert load(write(rows), "image", side=16).inputs.shape == (10, 16, 16, 3)
    assert load(write(rows), "table").schema.shape == (64,)
    assert load(write(pixel_rows(64, top=17)[1]), "image").inputs.max() == 255


def test_other_shapes_of_pixels_are_stated(load, write):
    pixels, rows = pixel_rows(24)
    assert load(write(rows), "image").schema.input == "table"
    planes = load(write(rows), "image", shape=[2, 4, 3], channels_first=True)
    np.testing.assert_array_equal(planes.of("0")[0][..., 1], pixels[0, 8:16].reshape(2, 4))
    with pytest.raises(BadInput, match=r"rows of 24 numbers are not .* \[5, 5, 1\]"):
        load(write(rows), "image", shape=[5, 5, 1])


@pytest.mark.parametrize("wanted", ["image", "text"])
def test_measurements_stay_a_table(load, write, wanted):
    columns = {f"f{place}": noise() - place for place in range(64)}
    assert load(write(table(**columns, label=LABELS)), wanted).schema.input == "table"
