"""A table gives the same arrays however it was saved, or a message that names the cause."""

import bz2
import gzip
import io
import lzma
import re
import zipfile

import numpy as np
import pytest

from samestep.data import blocks as opening
from samestep.data.tables import columns, delimited
from samestep.errors import BadInput

RANDOM = np.random.default_rng(0)
ROWS = [
    f"{RANDOM.uniform(1000, 9000):.2f},{RANDOM.normal():.2f},{('Zürich', 'Oslo')[row % 3 > 0]},{('no', 'yes')[row % 2]}"
    for row in range(60)
]
HEADER = "amount,rate,city,label"
CLEAN = "\n".join([HEADER, *ROWS]) + "\n"
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def zipped(*names):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name in names:
            archive.writestr(name, CLEAN)
    return content.getvalue()


def with_row(row, at=50):
    return "\n".join([HEADER, *ROWS[:at], row, *ROWS[at:]]) + "\n"


@pytest.fixture(params=["one block", "many blocks"])
def blocks(request, monkeypatch):
    """A small file goes through the csv module alone; with small blocks, through Polars as a large one does."""
    if request.param == "many blocks":
        monkeypatch.setattr(opening, "FIRST_BLOCK", 500)
        monkeypatch.setattr(opening, "BLOCK", 300)


SAME = {
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned with spaces": CLEAN.replace(",", "   "),
    "space after commas": CLEAN.replace(",", ", "),
    "decimal commas": GERMAN,
    "decimal commas without header": GERMAN.partition("\n")[2],
    "points between thousands": re.sub(r"(?m)^(\d)", r"\1.", GERMAN),
    "dollars": re.sub(r"(?m)^(\d)([\d.]+)", r'"$\1,\2"', CLEAN),
    "typographic minus": CLEAN.replace("-", "−"),
    "all quoted": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "no header": CLEAN.partition("\n")[2],
    "numbered header": CLEAN.replace(HEADER, "0,1,2,3"),
    "title rows": "Customers\nExported,today\n\n" + CLEAN,
    "padded title": "Customers,,,\n,,,\n" + CLEAN,
    "group headings": "money,money,place,outcome\n" + CLEAN,
    "Excel's separator line": "sep=;\n" + GERMAN,
    "empty rows": with_row("\n,,,\n") + "\n\n",
    "separator at the end": CLEAN.replace("\n", ",\n"),
    "empty first column": re.sub(r"(?m)^(?=.)", ",", CLEAN),
    "header again": with_row(HEADER),
    "totals": CLEAN + "Total,3.5,,60\n",
    "pandas index": "\n".join([f",{HEADER}", *(f"{place * 7 % 60},{row}" for place, row in enumerate(ROWS))]),
    "R row names": "\n".join([HEADER, *(f'"{place}",{row}' for place, row in enumerate(ROWS, 1))]),
    "capitals": CLEAN.replace("yes", "YES", 3).replace("Oslo", "oslo", 3).replace("label", "Label"),
}


@pytest.mark.parametrize("variant", SAME)
def test_as_people_save_it(load, write, blocks, variant):
    clean, other = load(write(CLEAN, "clean.csv")), load(write(SAME[variant]))
    assert other.classes == clean.classes == ("no", "yes")
    np.testing.assert_array_equal(other.inputs, clean.inputs)
    assert other.names == clean.names


def test_values_are_those_of_the_file(load, write, blocks):
    loaded = load(write(CLEAN), scale=False)
    read = {
        (f"{a:.2f}", f"{b:.2f}", bool(oslo), name)
        for (a, b, oslo, _), name in zip(loaded.inputs, loaded.names, strict=True)
    }
    assert read == {(a, b, city == "Oslo", name) for a, b, city, name in (row.split(",") for row in ROWS)}


def test_plain_blocks_take_the_fast_reader(load, write, monkeypatch):
    monkeypatch.setattr(opening, "FIRST_BLOCK", 500)
    parsed, quickly = [], delimited._Parser.quickly
    monkeypatch.setattr(delimited._Parser, "quickly", lambda *given: parsed.append(quickly(*given)) or parsed[-1])
    loaded = load(write(re.sub(r"(?m)^[12][\d.]+", "NA", CLEAN)))
    assert parsed and all(parsed)
    assert "missing" in loaded.notes


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv.gz", gzip.compress(CLEAN.encode())),
        ("t.csv.BZ2", bz2.compress(CLEAN.encode())),
        ("t.tsv.xz", lzma.compress(SAME["tabs"].encode())),
        ("t.zip", zipped("t.csv", "__MACOSX/._t.csv")),
    ],
    ids=["gz", "bz2", "xz", "zip"],
)
def test_compressed(load, write, blocks, name, content):
    loaded = load(write(content, name))
    assert (loaded.dataset.name, loaded.dataset.digest) == ("t", load(write(CLEAN)).dataset.digest)
    with pytest.raises(BadInput, match="can't be read"):
        load(write(content[:-40], name))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_other_encodings_are_asked_for(load, write, blocks, encoding):
    file = write(CLEAN.encode(encoding), "other.csv")
    with pytest.raises(BadInput, match="encoding = "):
        load(file)
    assert load(file, encoding=encoding).dataset.digest == load(write(CLEAN)).dataset.digest


REFUSED = {
    "short row": (with_row("1.5,2.5,yes"), "line 52 has 3 cells where the others have 4"),
    "long row": (with_row("1.5,2,5,Oslo,yes"), "line 52 has 5 cells"),
    "open quote": (with_row('1.5,2.5,"Oslo,yes'), "line 52 has a quote"),
    "word among numbers": (with_row("1.5,12abc,Oslo,yes"), "'rate' holds numbers.*'12abc' in row 51"),
    "two numbers in a cell": (with_row("1.5,1 2,Oslo,yes"), "'1 2' in row 51"),
    "word in the first row": ("about 5,1.5,2.5,0\n" + "1.5,2.5,3.5,0\n4.5,1.5,0.5,1\n" * 5, "'about 5' in row 1"),
    "both decimal marks": (GERMAN + "1,5;2.5;Oslo;yes\n", "'2.5' in row 61"),
    "word among labels": ("x,y\n" + "1,0\n2,1\n" * 9 + "3,#REF!\n", "but also '#REF!'"),
    "empty": ("", "it is empty"),
    "header alone": (HEADER, "no rows of data"),
    "one column": ("a\n1\n2\n", "one column"),
    "one class": (CLEAN.replace("yes", "no"), "holds 'no' in every row"),
    "no labels": (CLEAN.replace("yes", "").replace("no", ""), "holds nothing in every row"),
    "measurements as labels": (CLEAN.replace(HEADER, "target,rate,city,sold"), "60 different values.*--label"),
    "two labels": (CLEAN.replace("city", "label"), "share a name"),
    "binary": (bytes(range(128)) * 9, "zero bytes"),
}


@pytest.mark.parametrize("variant", REFUSED)
def test_refusals_name_the_cause(load, write, blocks, variant):
    content, message = REFUSED[variant]
    with pytest.raises(BadInput, match=f"^table: .*{message}"):
        load(write(content))


def test_a_mark_that_reads_two_ways_is_asked_about(load, write):
    file = write("x;label\n" + "1.234;a\n987;b\n" * 5)
    with pytest.raises(BadInput, match=r"'1\.234' may be a decimal"):
        load(file)
    assert load(file, decimal=",", scale=False).of("a").max() == 1234
    assert load(file, decimal=".", scale=False).of("a").max() == np.float32(1.234)


def test_text_late_in_a_column_of_codes_makes_it_categories(load, write, blocks):
    loaded = load(write([["rooms", "label"], *[[row % 2, row % 2] for row in range(300)], *[["3+", 0]] * 20]))
    assert loaded.inputs.shape == (320, 3)
    assert sorted(loaded.inputs.sum(axis=0)) == [20, 150, 150]


def test_quoted_line_breaks_across_blocks(load, write, blocks):
    loaded = load(write([["x", "note", "label"], *[[row % 7, '"a,\n""b""\n1,2,3"', row % 2] for row in range(100)]]))
    assert len(loaded.inputs) == 100
    assert loaded.classes == ("0", "1")


def test_headings_may_be_numbers(load, write):
    rows = [[*RANDOM.random(3).round(2), "ab"[row % 2]] for row in range(20)]
    assert len(load(write([[400, 410, 420, "species"], *rows])).inputs) == 20


def test_a_class_called_target_is_no_header(load, write):
    assert len(load(write("1.5,target\n0.5,decoy\n" * 10)).inputs) == 20


def test_limits(load, write, monkeypatch):
    with pytest.raises(BadInput, match="line longer than the limit of 16 MiB"):
        load(write(gzip.compress(b"a" * 2**25, 1), "long.csv.gz"))
    monkeypatch.setattr(opening, "FREE_BYTES", 2**18)
    with pytest.raises(BadInput, match="more than the limit of 500 times its size"):
        load(write(bz2.compress(b"1,a\n2,b\n" * 2**17), "bomb.csv.bz2"))
    monkeypatch.setattr(columns, "MAX_VALUES", 100)
    with pytest.raises(BadInput, match="240 values or more, and the limit is 100"):
        load(write(CLEAN))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.xls", b"PK", "save it as .xlsx"),
        ("t.zip", zipped("a.csv", "b.csv"), "'a.csv', 'b.csv', not one table"),
    ],
    ids=["workbook", "archive"],
)
def test_other_files(load, write, name, content, message):
    with pytest.raises(BadInput, match=message):
        load(write(content, name))
