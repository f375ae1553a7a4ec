"""Texts, from a table or from class folders."""

import numpy as np
import polars as pl
import pytest

from samestep.data.schema import PADDING
from samestep.data.text.tokens import UNKNOWN, tokenised
from samestep.errors import BadInput


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("It\u2019s GOOD, isn't it?", ["it's", "good", "isn't", "it"]),
        ("Cafe\u0301 Привет", ["café", "привет"]),
        ("我喜欢GPU。", ["我", "喜", "欢", "gpu"]),
        ("これはペン", ["こ", "れ", "は", "ペ", "ン"]),
        ("ดีมาก", ["ดี", "ม", "า", "ก"]),
        ("हिन्दी भाषा", ["हिन्दी", "भाषा"]),
        ("ok👍", ["ok", "👍"]),
        ("...", []),
    ],
)
def test_tokens(text, tokens):
    assert tokenised(pl.Series([text]))[0].to_list() == tokens


def test_padding_is_on_the_right_and_every_text_has_a_token(load, write):
    rows = [["text", "label"], *[["the cat the", "long"], ["the", "short"], ["", "empty"], ["?!", "marks"]] * 5]
    loaded = load(write(rows), "text")
    assert (loaded.schema.padded, loaded.schema.vocabulary, loaded.inputs.dtype) == (True, 4, np.int32)
    assert loaded.of("long")[0].tolist() == [2, 3, 2]
    assert loaded.of("short")[0].tolist() == [2, PADDING, PADDING]
    assert loaded.of("empty")[0].tolist() == loaded.of("marks")[0].tolist() == [UNKNOWN, PADDING, PADDING]
    cut = load(write(rows), "text", tokens=1)
    assert (cut.schema.shape, cut.schema.padded) == ((1,), False)


def test_the_vocabulary_is_limited_and_from_the_training_part(load, write):
    file = write([["text", "label"], *[[f"common own{row}", row % 2] for row in range(50)]])
    loaded = load(file, "text")
    assert loaded.schema.vocabulary == 2 + 1 + len(loaded.train) == loaded.train.max() + 1
    assert (loaded.test == [2, UNKNOWN]).all()
    limited = load(file, "text", vocabulary=10)
    assert limited.schema.vocabulary == 10 == limited.train.max() + 1


def test_which_column_is_the_text(load, write):
    rows = [[row * 3, f"title {row}", f"a longer body, number {row}".replace(",", ""), row % 2] for row in range(30)]
    file = write([["id", "title", "body", "stars"], *rows])
    assert load(file, "text").schema.shape == (5,)
    assert load(file, "text", text="title").schema.shape == (2,)
    assert load(file, "text", text=["title", "body"]).schema.shape == (7,)
    assert load(file, "table").schema.input == "text"


def test_tab_separated_with_bare_quotation_marks_and_the_label_first(load, write):
    file = write("".join(f'ham\t"Hi" she said, {row} times\nspam\t"win {row} now\n' for row in range(20)), "sms.tsv")
    assert len(load(file, "text", label="1").inputs) == 40
    assert load(file, "text").classes == ("ham", "spam")


def test_class_folders(load, write, tmp_path):
    for number in range(5):
        write("\ufeff很好 very good", f"pos/{number}.TXT")
        write("bad\r\n", f"neg/{number}")
    write("a table", "neg/list.csv")
    loaded = load(tmp_path, "text")
    assert loaded.classes == ("neg", "pos")
    assert ((loaded.of("pos") != PADDING).sum(axis=1) == 4).all()
    assert ((loaded.of("neg") != PADDING).sum(axis=1) == 1).all()
    assert "1 stray file ('.csv')" in loaded.notes

    write("café".encode("cp1252"), "neg/old.txt")
    with pytest.raises(BadInput, match=r"neg/old\.txt: this is not utf-8 text"):
        load(tmp_path, "text")
    assert len(load(tmp_path, "text", encoding="cp1252").inputs) == 11
