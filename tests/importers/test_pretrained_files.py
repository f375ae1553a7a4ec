"""Fetching pretrained weights from a hub on this machine's loopback, and keeping them in the cache."""

import hashlib
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from safetensors.numpy import save_file

from samestep.errors import BadInput
from samestep.importers.pretrained import _fetch
from samestep.run.plan import make_plan
from samestep.verify.conformance.checks import MODELS

MODEL = """
input = "table"
layers = [{ kind = "classifier" }]
[training]
data = "table.toml"
[pretrained]
weights = "own.safetensors"
"""

FETCH = """
import sys, time, pathlib
from samestep.errors import BadInput
from samestep.importers.pretrained import _fetch

time.sleep = lambda _: None  # between the client's attempts
for revision in sys.argv[1:]:
    try:
        print(_fetch("maker/model", revision or None, pathlib.Path()).read_text())
    except BadInput as error:
        print(error)
"""


class Hub(BaseHTTPRequestHandler):
    """The file of each revision holds that revision's name. That of `cut` never arrives whole."""

    def do_HEAD(self):
        revision = self.path.split("/")[-2]
        self.body, digest = f"weights of {revision}".encode(), hashlib.sha1(revision.encode()).hexdigest()
        self.send_response(200)
        for name, value in {"X-Repo-Commit": digest, "ETag": digest, "Content-Length": len(self.body)}.items():
            self.send_header(name, value)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(b"" if b"cut" in self.body else self.body)


def test_a_revision_is_fetched_and_a_cut_download_gets_a_message(tmp_path):
    with HTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        settings = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path)}
        command = sys.executable, "-c", FETCH, "", "v1", "", "cut"
        done = subprocess.run(command, env=settings, cwd=tmp_path, capture_output=True, text=True)
        hub.shutdown()
    *fetched, message = done.stdout.splitlines()
    assert fetched == ["weights of main", "weights of v1", "weights of main"], done.stderr
    assert message.startswith("can't download maker/model") and "check the connection" in message


def test_a_file_has_no_revision(tmp_path):
    (tmp_path / "own.safetensors").touch()
    with pytest.raises(BadInput, match="is a file; remove it"):
        _fetch("own.safetensors", "v1", tmp_path)


def test_other_weights_of_the_same_size_and_time_are_not_taken_for_the_cached_ones(tmp_path):
    def loaded(tensors):
        save_file(tensors, file := tmp_path / "own.safetensors")
        os.utime(file, (0, 0))
        return make_plan({"framework": "numpy", "model": tmp_path / "model.toml"}).cases[0].workload

    (tmp_path / "model.toml").write_text(MODEL)
    shutil.copy(MODELS.with_name("data") / "table.toml", tmp_path)
    shapes = {name: each.shape for name, each in loaded({}).problem.own_weights().items()}
    for value in (1, 2):
        tensors = {name: np.full(shape, value, "float32") for name, shape in shapes.items()}
        assert (loaded(tensors).problem.own_weights()["classifier_1.kernel"] == value).all()
