"""Class folders of pictures."""

import struct
import tracemalloc
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image

from samestep.data import parallel
from samestep.data.choosing import choose
from samestep.data.dataset import prepare
from samestep.data.source import Wanted
from samestep.errors import BadInput


@pytest.fixture
def draw(tmp_path):
    def draw(name, colour=0, mode="L", size=(8, 8)):
        file = tmp_path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.new(mode, size, colour).save(file)
        return file

    return draw


@pytest.fixture
def folder(draw, tmp_path):
    for number in range(5):
        draw(f"c10/{number}.png", 200)
        draw(f"c2/{number}.png", 50)
    return tmp_path


def test_grey_pictures_keep_their_size_and_labels(load, folder):
    loaded = load(folder, "image")
    assert loaded.classes == ("c2", "c10")
    assert (loaded.train.shape, loaded.test.shape, loaded.train.dtype) == ((8, 8, 8, 1), (2, 8, 8, 1), np.uint8)
    assert (loaded.of("c2") == 50).all() and (loaded.of("c10") == 200).all()
    assert loaded.dataset.contents.decode_seconds > 0


def test_sizes(load, folder):
    assert load(folder, "image", side=12).schema.shape == (12, 12, 3)
    assert load(folder, "image", size=[4, 6], channels=3).inputs.shape == (10, 4, 6, 3)
    assert load(folder, "table").dataset == load(folder, "image").dataset


def test_photos_are_scaled_down(load, draw, tmp_path):
    for name in ("a/1.jpg", "a/2.jpg", "b/1.jpg"):
        draw(name, "red", "RGB", (640, 480))
    assert load(tmp_path, "image").schema.shape == (168, 224, 3)


@pytest.mark.parametrize(
    ("name", "mode", "colour", "seen"),
    [
        ("big.JPG", "RGB", (200, 100, 0), (200, 100, 0)),
        ("print.jpeg", "CMYK", (0, 255, 255, 0), (255, 0, 0)),
        ("clear.png", "RGBA", (0, 0, 0, 0), (255, 255, 255)),
        ("half.PNG", "LA", (0, 128), (127, 127, 127)),
        ("deep.png", "I;16", 0x8000, (128, 128, 128)),
        ("deep.tif", "I;16B", 0x8080, (128, 128, 128)),
        ("deep.pgm", "I", 0x4000, (64, 64, 64)),
        ("palette.gif", "P", (0, 0, 250), (0, 0, 250)),
        ("bits.bmp", "1", 1, (255, 255, 255)),
    ],
)
def test_kinds_of_picture(load, draw, folder, name, mode, colour, seen):
    draw(f"odd/{name}", colour, mode, (50, 31))
    (picture,) = load(folder, "image", side=8).of("odd")
    np.testing.assert_allclose(picture, np.broadcast_to(seen, (8, 8, 3)), atol=2)  # JPEG is lossy


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
def test_exif_rotation(load, tmp_path, suffix):
    stored = np.zeros((16, 32), np.uint8)
    stored[:, :16] = 255
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # the left side is the top
    for name in ("a/1", "a/2", "b/1"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray(stored).save(tmp_path / f"{name}.{suffix}", exif=exif)
    np.testing.assert_array_equal(load(tmp_path, "image").train[0, ..., 0] > 127, stored.T > 127)


def test_crop_or_stretch(load, folder):
    (folder / "wide").mkdir()
    Image.fromarray(np.pad(np.zeros((8, 16), np.uint8), ((0, 0), (8, 8)), constant_values=255)).save(
        folder / "wide/1.png"
    )
    assert load(folder, "image").of("wide").max() == 0
    assert load(folder, "image", fit="stretch").of("wide").max() == 255


def test_stray_files_are_left_out(load, write, draw, folder):
    for name in ("README.md", "c2/notes.txt", "c2/._0.png", "c2/Thumbs.db", "__MACOSX/c2/0.png", "docs/a.pdf"):
        write("no picture", name)
    draw(".ipynb_checkpoints/0.png")
    draw("c2/deeper/0.png")
    (folder / "c2/loop").symlink_to(folder)
    loaded = load(folder, "image")
    assert (loaded.classes, len(loaded.inputs)) == (("c2", "c10"), 11)
    assert "3 stray files ('.md', '.pdf', '.txt')" in loaded.notes
    assert str(folder) not in loaded.notes


def test_bad_pictures_are_named(load, write, draw, folder):
    def claiming(side):
        content = (folder / "c2/0.png").read_bytes()
        header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
        return content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]

    photo = draw(".photo.jpg", 9, size=(200, 200)).read_bytes()
    for content, message in [
        (b"<html>", "is not a picture"),
        (photo[:-200], "can't be decoded"),
        (claiming(10_000), "has more than the limit of 80,000,000 pixels"),
        (claiming(100_000), "has more than the limit"),
    ]:
        write(content, "c2/bad.jpg")
        with pytest.raises(BadInput, match=f"c2/bad.jpg {message}"):
            load(folder, "image")


def test_folders_without_two_classes(load, draw, tmp_path):
    draw("1.png")
    with pytest.raises(BadInput, match="no sub-folders of pictures"):
        load(tmp_path, "image")
    draw("cats/1.png")
    with pytest.raises(BadInput, match="only the class 'cats'"):
        load(tmp_path, "image")


@pytest.mark.parametrize(
    ("train", "test"), [("train", "test"), ("set/Training", "set/val"), ("train/train", "test/test")]
)
def test_a_split_of_its_own(load, draw, tmp_path, train, test):
    for name in ("a/1.png", "a/2.png", "b/1.png"):
        draw(f"{train}/{name}", 10)
    draw(f"{test}/b/1.png", 99)
    loaded = load(tmp_path, "image")
    assert (loaded.classes, loaded.test_labels.tolist()) == (("a", "b"), [1])
    assert (loaded.train == 10).all() and (loaded.test == 99).all()
    draw(f"{test}/c/1.png")
    with pytest.raises(BadInput, match=r"lacks: 'c'"):
        load(tmp_path, "image")
    assert load(tmp_path, "image", classes=["a", "b"]).classes == ("a", "b")


def test_a_class_may_be_called_train(load, draw, tmp_path):
    for name in ("train/1.png", "train/2.png", "bus/1.png"):
        draw(name)
    assert load(tmp_path, "image").classes == ("bus", "train")


@pytest.fixture
def drivers(draw):
    """The State Farm layout, each picture in its driver's shade."""
    rows = [(f"p{driver:03}", f"c{kind}", f"img_{driver}_{kind}.png") for driver in range(10) for kind in range(3)]
    for driver, kind, name in rows:
        draw(f"imgs/train/{kind}/{name}", int(driver[1:]))
    draw("imgs/test/unlabelled.png", 255)
    return rows


def assert_drivers_apart(loaded):
    assert (len(loaded.train), len(loaded.test)) == (24, 6)
    assert not set(loaded.train.ravel()) & set(loaded.test.ravel())
    assert "by group (2 of 10 in the test part)" in loaded.notes


@pytest.mark.parametrize("given", [".", "imgs", "imgs/train"])
def test_state_farm(load, write, drivers, tmp_path, given):
    write([("subject", "classname", "img"), *drivers], "driver_imgs_list.csv")
    assert_drivers_apart(load(tmp_path / given, "image"))


def test_groups_from_any_table(load, write, drivers, tmp_path):
    lines = ["file;who", *(f"train\\{kind}\\{name};{driver}" for driver, kind, name in drivers)]
    write("\r\n".join(lines), "people.csv")
    choices = write('path = "imgs"\ngroups = "people.csv"\ngroup = "who"', "mine.toml")
    assert_drivers_apart(load(choices, "image"))
    write("\n".join(lines[:-1]), "people.csv")
    with pytest.raises(BadInput, match=r"people\.csv: it gives no group for 'img_9_2\.png'"):
        load(choices, "image")
    write("\n".join([*lines, lines[1].replace("p000", "p001")]), "people.csv")
    with pytest.raises(BadInput, match="is in the groups 'p000', 'p001'"):
        load(choices, "image")


def test_pictures_are_streamed(draw, tmp_path, monkeypatch):
    monkeypatch.setattr(parallel, "MAX_THREADS", 2)
    photo = draw(".photo.jpg", "red", "RGB", (224, 224))
    for number in range(500):
        (tmp_path / str(number % 2)).mkdir(exist_ok=True)
        (tmp_path / f"{number % 2}/{number}.jpg").hardlink_to(photo)
    tracemalloc.start()
    try:
        prepare(*choose(str(tmp_path)), Wanted("image", 224))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 500 * 224 * 224 * 3 / 3
