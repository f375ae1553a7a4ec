"""Dataset files, and the cache of prepared arrays."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from samestep.errors import BadInput

TABLE = "x,kind,label\n" + "1,p,a\n5,q,b\n2,q,a\n7,p,b\n" * 5


def test_parsed_once(load, write):
    file = write(TABLE)
    arrays = Path(load(file).dataset.train.files["inputs"])
    written = arrays.stat().st_mtime_ns
    assert Path(load(file).dataset.train.files["inputs"]) == arrays
    assert arrays.stat().st_mtime_ns == written


def test_a_changed_file_is_read_again(load, write):
    file = write(TABLE)
    before = load(file)
    write(TABLE.replace("7", "9"))
    os.utime(file, ns=(0, file.stat().st_mtime_ns + 1))  # the clock may not have ticked
    assert load(file).dataset.digest != before.dataset.digest


def test_a_file_moved_to_another_class_is_noticed(load, write, tmp_path):
    for name in ("a/1.txt", "a/2.txt", "a/3.txt", "b/4.txt"):
        write("word", name)
    assert load(tmp_path, "text").names.count("a") == 3
    (tmp_path / "a/3.txt").rename(tmp_path / "b/3.txt")
    assert load(tmp_path, "text").names.count("a") == 2


def overwrite(file):
    file.write_bytes(file.read_bytes()[:-4] + b"\xff" * 4)
    os.utime(file, ns=(0, file.stat().st_mtime_ns + 1))


@pytest.mark.parametrize("name", ["dataset.json", "train-inputs.npy", "test-labels.npy"])
@pytest.mark.parametrize(
    "damage", [Path.unlink, lambda file: os.truncate(file, 20), overwrite], ids=["gone", "cut", "changed"]
)
def test_a_damaged_entry_is_rebuilt(load, write, name, damage):
    file = write(TABLE)
    before = load(file)
    damage(Path(before.dataset.train.files["inputs"]).with_name(name))
    after = load(file)
    np.testing.assert_array_equal(after.inputs, before.inputs)
    assert after.names == before.names


def test_a_full_disk_is_reported_and_leaves_nothing(load, write, own_cache, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(np, "save", full)
    with pytest.raises(BadInput, match="No space left on device"):
        load(write(TABLE))
    assert not list(own_cache.rglob("*.npy"))


def test_two_runs_at_once_share_one_entry(write, own_cache):
    program = (
        "import sys; from samestep.data import choosing, dataset, source;"
        "print(dataset.prepare(*choosing.choose(sys.argv[1]), source.Wanted('table')))"
    )
    command = [sys.executable, "-c", program, write(TABLE)]
    runs = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(2)]
    first, second = (run.communicate()[0] for run in runs)
    assert first and first == second
    assert len(list(own_cache.rglob("dataset.json"))) == 1


def test_a_dataset_file_is_relative_to_itself_and_yields_to_the_label_option(load, write):
    write(TABLE, "sets/table.csv")
    choices = write('path = "table.csv"\nlabel = "kind"', "sets/mine.toml")
    assert (load(choices).dataset.name, load(choices).classes) == ("mine", ("p", "q"))
    assert load(choices, label="label").classes == ("a", "b")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('path = "table.csv"\nlable = "x"', "unknown field 'lable' .did you mean label"),
        ('path = "table.csv"\ntest_share = 20', "< 1.0 - at `test_share`"),
        ('path = "table.csv"\nseed = -1', ">= 0 - at `seed`"),
        ('path = "table.csv"\nencoding = "ansi-ish"', "unknown encoding"),
        ('path = "table.csv"\nencoding = "base64"', "unknown encoding"),
        ('path = "table.csv"\nseparator = ";;"', "at `separator`"),
        ('path = "gone.csv"', "gone.csv, which doesn't exist"),
        ('path = "."\nsource = "images"\ngroup = "who"', "go together"),
        ('source = "idx"', "give `path`"),
        ('source = "idx"\npath = "."\nmd5 = { images = "0" }', "`md5` names 'images'"),
        (
            'source = "synthetic-text"\nexamples = 9\nclasses = 2\nvocabulary = 9\ntokens = 2\nshortest = 3',
            "`shortest` is 3",
        ),
    ],
)
def test_bad_dataset_files(load, write, text, message):
    write(TABLE)
    with pytest.raises(BadInput, match=f"^mine.toml: .*{message}"):
        load(write(text, "mine.toml"))


def test_an_unknown_name(load):
    with pytest.raises(BadInput, match="did you mean fashion-mnist"):
        load("fashion_mnist")
