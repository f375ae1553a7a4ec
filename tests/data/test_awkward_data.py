"""Shapes that well-known datasets have. No row is lost unless a note counts it and gives the true reason."""

import gzip
import json
import struct

import numpy as np
import openpyxl
import polars as pl
import pytest
from PIL import Image

from samestep.data import blocks
from samestep.errors import BadInput

RANDOM = np.random.default_rng(0)
WORDS = ["river", "stone", "bread", "lamp", "cloud", "road", "paper", "music"]
TEXTS = [" ".join(RANDOM.choice(WORDS, 6)) for _ in range(60)]
POINTS = RANDOM.random((60, 2)).round(2).tolist()
MODEL = 'input = "table"\nlayers = [{ kind = "classifier" }]\n[training]\nbatch_size = 4\n'


def labelled(*labels):
    return [[*point, labels[row % len(labels)]] for row, point in enumerate(POINTS)]


@pytest.mark.parametrize("label", ["kind", "1", None])
def test_spare_columns(load, write, label):
    rows = [[("ok", "junk")[row % 2], text, "", "", ""] for row, text in enumerate(TEXTS)]
    rows[40][2:] = "more words", "and more", "yet more"
    loaded = load(write([["kind", "body", "", "", ""], *rows]), "text", label=label)
    assert (loaded.classes, len(loaded.inputs)) == (("junk", "ok"), 60)
    assert "'unnamed 3', with no heading and only 1 value" in loaded.notes


def test_a_first_row_with_gaps_is_no_title(load, write):
    assert len(load(write([["Lima", "", "", "a"], *[["Oslo", *row] for row in labelled("a", "b")]])).inputs) == 61


def test_a_title_as_wide_as_the_table(load, write):
    loaded = load(write([["Reviews", 2024], ["text", "label"], *zip(TEXTS, "ab" * 30, strict=True)]), "text")
    assert (loaded.classes, len(loaded.inputs)) == (("a", "b"), 60)


def test_two_stray_quotes_do_not_swallow_the_rows_between(load, write, monkeypatch):
    texts = [*TEXTS[:40], '"' + TEXTS[40], *TEXTS[41:47], TEXTS[47] + '"', *TEXTS[48:]]
    content = "sentence\tlabel\n" + "".join(f"{text}\t{row % 2}\n" for row, text in enumerate(texts))
    assert len(load(write(content, "early.tsv"), "text").inputs) == 60
    monkeypatch.setattr(blocks, "FIRST_BLOCK", 500)
    with pytest.raises(BadInput, match=r"line 42 has a quote.*quotes = false"):
        load(write(content, "late.tsv"), "text")


def test_stray_quotes_between_commas_are_asked_about(load, write):
    file = write(
        [["text", "label"], *zip(['"' + TEXTS[0], *TEXTS[1:8], TEXTS[8] + '"'], "ababababa", strict=True)]
        + [["so so", "b"]] * 9
    )
    with pytest.raises(BadInput, match=r"line 2 has a quote.*quotes = false"):
        load(file, "text")
    assert [len(load(file, "text", quotes=quotes).inputs) for quotes in (False, True)] == [18, 10]


def test_a_category_may_be_typed_in_several_ways(load, write):
    rows = [[("Oslo", "Bern", "oslo.", "\uff2fslo")[n % 4], *row] for n, row in enumerate(labelled("a", "b"))]
    assert load(write([["city", "x", "y", "label"], *rows])).schema.shape == (2 + 2,)


def test_a_last_column_can_be_declared_classes(load, write):
    rows = [["sex", "code"], *[["fm"[n % 2], n // 2 * 1.5] for n in range(60)]]
    assert load(write(rows), categories=["code"]).schema.classes == 30


@pytest.mark.parametrize("labels", [("+", "-"), ("EU", "NA", "SA"), ("eu", "na", "sa"), ("APAC", "EMEA", "NA")])
def test_classes_that_look_like_gaps(load, write, labels):
    loaded = load(write(labelled(*labels)))
    assert (loaded.classes, len(loaded.inputs)) == (labels, 60)


@pytest.mark.parametrize("labels", [("FALSE", "TRUE", "NA"), ("NO", "YES", "NA"), ("0", "1", "-"), ("a", "b", "?")])
def test_gaps_among_labels(load, write, labels):
    loaded = load(write(labelled(*labels)))
    assert loaded.classes == labels[:2]
    assert "left out 20 rows without a label" in loaded.notes


def test_an_id_without_a_header(load, write):
    rows = [[1_000_000 + RANDOM.integers(10**5), *row] for row in labelled(2, 4)]
    assert load(write(rows)).schema.shape == (2,)


def test_train_asks_for_a_label_that_list_guesses(samestep, load, write):
    file = write([["TripId", "Survived", "Age", "Port"], *[[n, n % 2, n * 7 % 50, "ABC"[n % 3]] for n in range(60)]])
    given = ["--model", write(MODEL, "m.toml"), "--data", file]
    doubt = "guessed to be 'Port', but could be 'Survived'; name it with --label"
    trained, shown = samestep("train", *given), samestep("list", *given)
    assert (trained.returncode, shown.returncode) == (2, 0)
    assert doubt in " ".join(trained.stderr.split()) and doubt in " ".join(shown.stdout.split())
    assert not load(file, label="Survived").dataset.contents.label_doubt
    assert not load(write([["a", "b", "species"], *labelled("x", "y")])).dataset.contents.label_doubt


@pytest.mark.parametrize("classes", [("junk", "ok"), ("0", "1")])
def test_the_label_before_the_text(load, write, classes):
    loaded = load(write("".join(f"{classes[row % 2]}\t{text}\n" for row, text in enumerate(TEXTS))), "text")
    assert (loaded.classes, len(loaded.inputs), loaded.dataset.contents.label_doubt) == (classes, 60, "")


def test_hidden_labels(load, tmp_path):
    pl.DataFrame({"sentence": TEXTS, "label": [-1] * 4 + [0, 1] * 28}).write_parquet(file := tmp_path / "t.parquet")
    assert load(file, "text").classes == ("0", "1")
    assert "left out 4 rows without a label ('-1')" in load(file, "text").notes
    assert load(file, "text", missing=[]).classes == ("-1", "0", "1")
    pl.DataFrame({"sentence": TEXTS, "label": [-1, 0, 1] * 20}).write_parquet(file := tmp_path / "moods.parquet")
    assert load(file, "text").classes == ("-1", "0", "1")


def test_imdb_layout(load, write, tmp_path):
    for folder in ("train/neg", "train/pos", "train/unsup", "test/neg", "test/pos"):
        for number in range(3):
            write(TEXTS[number], f"{folder}/{number}.txt")
    loaded = load(tmp_path, "text")
    assert (loaded.classes, len(loaded.train), len(loaded.test)) == (("neg", "pos"), 6, 6)
    assert "left out 'unsup' (3 files)" in loaded.notes


def test_tiny_imagenet_layout(load, tmp_path):
    for folder in ("train/red", "train/blue", "val", "test"):
        (tmp_path / folder / "images").mkdir(parents=True)
        for number in range(5):
            Image.new("L", (8, 8)).save(tmp_path / folder / f"images/{number}.png")
    loaded = load(tmp_path, "image")
    assert (loaded.classes, len(loaded.train), len(loaded.test)) == (("blue", "red"), 8, 2)
    assert "left out 'val' (5 files)" in loaded.notes


@pytest.mark.parametrize(("prefix", "test"), [("emnist-letters-", "test"), ("MNIST/raw/", "t10k")])
def test_idx_layouts(load, write, tmp_path, prefix, test):
    def save(prefix):
        for part, count in (("train", 6), (test, 2)):
            images = struct.pack(">4I", 0x803, count, 4, 4) + bytes(16 * count)
            write(images, f"{prefix}{part}-images-idx3-ubyte")
            write(struct.pack(">2I", 0x801, count) + b"\1\2" * (count // 2), f"{prefix}{part}-labels-idx1-ubyte")

    save(prefix)
    loaded = load(tmp_path, "image")
    assert (loaded.train.shape, len(loaded.test)) == ((6, 4, 4, 1), 2)
    save(f"other-{prefix}")
    with pytest.raises(BadInput, match="several sets of IDX files"):
        load(tmp_path, "image")


def test_several_labels_in_a_row(load, write):
    with pytest.raises(BadInput, match="line 1 has several labels"):
        load(write("0,2 1:0.51 3:0.10\n1,3 1:0.46 3:0.54\n" * 9, "t.svm"))


def test_colour_planes_get_advice_that_works(samestep, load, tmp_path):
    np.savez(file := tmp_path / "t.npz", data=RANDOM.integers(256, size=(10, 3072)), labels=[0, 1] * 5)
    refusal = " ".join(samestep("list", "--model", "lenet", "--data", file).stderr.split())
    assert "rows of 3,072 values" in refusal and "channels_first = true" in refusal
    assert load(file, "image", shape=[32, 32, 3], channels_first=True).schema.shape == (32, 32, 3)


ROWS = [["x", "y", "city", "label"], *[[x * 1e-12, y, ("Oslo", "Bern")[x > y], c] for x, y, c in labelled(0, 1)]]


def test_json_lines(load, write):
    lines = "".join(json.dumps(dict(zip(ROWS[0], row, strict=True))) + "\r\n\n" for row in ROWS[1:])
    for file in (write("\ufeff" + lines, "t.jsonl"), write(gzip.compress(lines.encode()), "t.ndjson.gz")):
        assert load(file).dataset.digest == load(write(ROWS)).dataset.digest
    for content, message in [(lines[:-9], "not JSON Lines"), ('{"x": 1, "y": 2, "label": [1, 2]}', "holds lists")]:
        with pytest.raises(BadInput, match=message):
            load(write(content, "bad.jsonl"))


def test_workbooks(load, write, tmp_path):
    book = openpyxl.Workbook()
    for row in [["Customers"], [], *ROWS, ["Total", 3.5, None, 60]]:
        book.active.append(row)
    other = book.create_sheet("Other")
    for row in labelled("u", "v"):
        other.append(row)
    book.save(file := tmp_path / "t.xlsx")
    np.testing.assert_allclose(load(file, scale=False).inputs, load(write(ROWS), scale=False).inputs, rtol=1e-6)
    assert load(file, sheet="Other").classes == ("u", "v")
    with pytest.raises(BadInput, match="not a whole Excel workbook"):
        load(write(file.read_bytes()[:-99], "cut.xlsx"))
