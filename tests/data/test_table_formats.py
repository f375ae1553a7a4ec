"""Parquet, LIBSVM and .npz give what the same table gives as CSV."""

import gzip
from datetime import date

import numpy as np
import polars as pl
import pytest

from samestep.errors import BadInput

RANDOM = np.random.default_rng(0)
X = (RANDOM.normal(size=(40, 4)) * (RANDOM.random((40, 4)) < 0.6)).round(3)
Y = np.array([-1, 1] * 20)


@pytest.fixture
def expected(load, write):
    return load(write([[*row, label] for row, label in zip(X, Y, strict=True)])).dataset.digest


def libsvm(first=1):
    pairs = [" ".join(f"{place}:{value}" for place, value in enumerate(row, first) if value) for row in X]
    return "".join(f"{label:+} {row}\n" for label, row in zip(Y, pairs, strict=True))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("heart", libsvm()),
        ("from-zero.svm", "# a comment\n" + libsvm(0).replace("\n", " # why\r\n")),
        ("t.txt.gz", gzip.compress(libsvm().encode())),
    ],
    ids=["plain", "from zero", "gz"],
)
def test_libsvm(load, write, expected, name, content):
    loaded = load(write(content, name))
    assert (loaded.dataset.digest, loaded.classes) == (expected, ("-1", "1"))
    assert "made a sparse table dense" in loaded.notes


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 2:x", "line 41 is not"),
        ("1 2:1 2:3", "line 41 is not"),
        ("1,2 2:1", "line 41 has several labels"),
        ("1 99999999999:1", "limit is 200,000; a sparse table has to be made dense"),
    ],
)
def test_bad_libsvm(load, write, line, message):
    with pytest.raises(BadInput, match=message):
        load(write(libsvm() + line, "t.svm"))


def test_parquet(load, write, tmp_path, expected):
    frame = pl.DataFrame(X, orient="row").with_columns(day=date(2024, 1, 2), tags=[1, 2], y=Y, __index_level_0__=Y)
    frame.write_parquet(file := tmp_path / "t[1].parquet")
    loaded = load(file)
    assert loaded.dataset.digest == expected
    assert "'tags'" in loaded.notes
    with pytest.raises(BadInput, match="not a whole Parquet file"):
        load(write(file.read_bytes()[:-9], "cut.parquet"))


def test_parquet_of_text(load, tmp_path):
    frame = pl.DataFrame({"text": ["a fine day", None] * 20, "label": Y > 0})
    frame.cast({"text": pl.Categorical}).write_parquet(tmp_path / "t.parquet")
    loaded = load(tmp_path / "t.parquet", "text")
    assert (loaded.schema.shape, loaded.classes) == ((3,), ("false", "true"))


@pytest.fixture
def npz(tmp_path):
    def npz(**arrays):
        np.savez_compressed(tmp_path / "t.npz", **arrays)
        return tmp_path / "t.npz"

    return npz


@pytest.mark.parametrize(
    "arrays",
    [{"X": X, "y": Y}, {"data": X, "target": Y[:, None] * 1.0}, {"arr_0": X, "arr_1": np.eye(2)[(Y + 1) // 2]}],
    ids=["X and y", "a column of labels", "one-hot"],
)
def test_npz(load, npz, expected, arrays):
    assert load(npz(**arrays)).dataset.digest == expected


def test_npz_of_pictures_with_its_own_split(load, npz):
    pictures = RANDOM.integers(256, size=(40, 3, 5, 6), dtype=np.uint8)
    file = npz(x_train=pictures[:39], y_train=Y[:39], x_test=pictures[39:], y_test=Y[39:])
    np.testing.assert_array_equal(load(file, "image").test, pictures[39:].transpose(0, 2, 3, 1))
    assert load(file, "table").schema.shape == (90,)


def test_npz_of_text(load, npz):
    assert load(npz(x=np.array(["good film", "bad"] * 20), y=Y), "text").schema.vocabulary == 2 + 3


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": X, "b": Y}, "holds 'a', 'b'; name the examples x"),
        ({"x": X, "y": Y[:5]}, "need one label each"),
        ({"x": X.astype(object), "y": Y}, "without Python objects"),
        ({"x": X * 1j, "y": Y}, "complex128"),
        ({"data": X, "indptr": Y}, "sparse matrix"),
    ],
)
def test_bad_npz(load, npz, arrays, message):
    with pytest.raises(BadInput, match=message):
        load(npz(**arrays))
