"""IDX files on this machine, and downloaded from a server that the test starts."""

import gzip
import hashlib
import struct
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest

from samestep.data.images.idx import NAMES
from samestep.errors import BadInput

(TRAIN_IMAGES, TRAIN_LABELS), (TEST_IMAGES, TEST_LABELS) = NAMES.values()


def idx(array):
    return struct.pack(f">I{array.ndim}I", 0x800 + array.ndim, *array.shape) + array.astype(np.uint8).tobytes()


def part(count):
    labels = np.repeat([3, 7], count // 2)
    return idx(np.ones((count, 4, 5)) * labels[:, None, None]), idx(labels)


FILES = dict(zip((TRAIN_IMAGES, TRAIN_LABELS, TEST_IMAGES, TEST_LABELS), part(20) + part(6), strict=True))


@pytest.fixture
def folder(write, tmp_path):
    for name, content in FILES.items():
        write(gzip.compress(content), f"idx/{name}.gz")
    return tmp_path / "idx"


@pytest.fixture
def served(folder, write, monkeypatch):
    """A dataset file that points at the server, and the requests that the server got."""
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        sums = {name: FILES[name] for name in NAMES["train"]}
        sums |= {f"{name}.gz": (folder / f"{name}.gz").read_bytes() for name in NAMES["test"]}
        lines = [f'source = "idx"\nurl = "http://127.0.0.1:{server.server_port}"\n[md5]']
        lines += [f'"{name}" = "{hashlib.md5(content).hexdigest()}"' for name, content in sums.items()]
        yield write("\n".join(lines), "remote.toml"), requests
        server.shutdown()


def test_a_folder(load, folder):
    loaded = load(folder, "image")
    assert (loaded.train.shape, loaded.test.shape, loaded.classes) == ((20, 4, 5, 1), (6, 4, 5, 1), ("3", "7"))
    assert (loaded.of("3") == 3).all() and (loaded.of("7") == 7).all()
    assert loaded.train_labels[:10].any()
    assert load(folder, "image", side=9).of("7").tolist() == np.full((13, 9, 9, 3), 7).tolist()


def test_uncompressed_under_other_names(load, write, folder, tmp_path):
    for name, content in FILES.items():
        write(content, f"plain/{name.replace('-idx', '.idx').upper()}")
    assert load(tmp_path / "plain", "image").dataset.digest == load(folder, "image").dataset.digest


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (gzip.compress(FILES[TRAIN_IMAGES])[:-9], "is damaged"),
        (gzip.compress(FILES[TRAIN_IMAGES][:-1]), "its length doesn't fit"),
        (gzip.compress(b"<html>"), "not an IDX file"),
        (gzip.compress(struct.pack(">4I", 0x803, 2**31, 28, 28)), "more than the limit of 8 GiB"),
        (gzip.compress(FILES[TEST_IMAGES]), "don't match"),
    ],
    ids=["cut", "short", "a web page", "huge", "too few"],
)
def test_damaged_files(load, folder, content, message):
    (folder / f"{TRAIN_IMAGES}.gz").write_bytes(content)
    with pytest.raises(BadInput, match=f"{TRAIN_IMAGES}.*{message}"):
        load(folder, "image")


def test_a_missing_file(load, folder):
    (folder / f"{TEST_LABELS}.gz").unlink()
    with pytest.raises(BadInput, match=f"lacks {TEST_LABELS}"):
        load(folder, "image")


def test_downloaded_once(load, folder, served):
    choices, requests = served
    assert load(choices, "image").dataset.digest == load(folder, "image").dataset.digest
    load(choices, "image", side=8)
    assert len(requests) == 4


@pytest.mark.parametrize("name", [TRAIN_LABELS, TEST_LABELS])
def test_a_wrong_download_is_discarded(load, folder, served, name):
    file = folder / f"{name}.gz"
    right = file.read_bytes()
    file.write_bytes(gzip.compress(FILES[name][:-1] + b"\3"))
    with pytest.raises(BadInput, match=r"wrong checksum.*try again"):
        load(served[0], "image")
    file.write_bytes(right)
    assert len(load(served[0], "image").train) == 20


def test_a_failed_download_says_what_else_to_do(load, folder, served):
    (folder / f"{TEST_IMAGES}.gz").unlink()
    with pytest.raises(BadInput, match=rf"can't download {TEST_IMAGES}\.gz .*give --data a folder"):
        load(served[0], "image")
