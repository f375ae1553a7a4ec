"""Imports that need a framework, or run the user's code: a worker makes them, and the cache keeps them."""

import atexit
import json
import os
import shutil
import tempfile
import threading
import time
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache as remembered
from pathlib import Path

from samestep import cache
from samestep.environments.manifest import Framework, load_framework
from samestep.errors import BadInput, NoTiming
from samestep.graph.records import Graph
from samestep.importers.imported import Imported
from samestep.importers.network import Original
from samestep.importers.sources import Source
from samestep.launch.launchers import Announce, Launcher, Places
from samestep.launch.nodes.settings import Settings
from samestep.launch.worker import Worker
from samestep.worker import boot
from samestep.worker.contract import Origin, Setup
from samestep.worker.files import load_tensors

# So that the user's code finds its downloads, and the way to more, as it does outside.
_DOWNLOADS = ("HF_", "TORCH_HOME", "SSL_CERT_", "REQUESTS_CA_BUNDLE", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")
_DOWNLOAD_FOLDERS = {"HF_HOME": "huggingface", "TORCH_HOME": "torch"}

_asking = threading.Lock()  # cases that are verified side by side share the one worker
_last = ExitStack()  # the worker of the newest import, which waits in case another batch size is wanted
atexit.register(_last.close)


def import_in_worker(source: Source, framework: str, places: Places, announce: Announce) -> Imported:
    """By the `importing` module in that framework's folder."""
    origin = Origin(str(source.file), source.function, str(source.folder), source.loss)
    original = Original(origin, _for_users_code(load_framework(framework), source, places))
    if source.packages and framework in places.pythons:
        announce(f"--python names {framework}'s interpreter, so no package is added to it")
    try:
        launcher = replace(places, cluster=Settings()).launcher(original.framework, announce)
    except NoTiming as error:
        raise BadInput(str(error)) from None
    code = [file.read_bytes() for file in sorted([*boot.files(), *original.framework.folder.glob("importing/*.py")])]
    key = origin, launcher.identity, dict(places.variables), code, Path(__file__).read_bytes()
    session = _Session(launcher, origin, cache.root() / "imports" / cache.digest(key), announce, source.name)
    folder = cache.built(session.folder, session.describe, _is_current)
    about, batch = json.loads((folder / "description.json").read_text()), load_tensors(folder / "batch")
    return Imported(
        remembered(session.graph_for),
        lambda: load_tensors(folder / "weights"),
        cache.digest((folder / "stamps.json").read_bytes(), key),
        batch or None,
        load_tensors(folder / "targets").get("targets"),
        **about | {"notes": tuple(about["notes"])},
        original=replace(original, files=tuple(json.loads((folder / "stamps.json").read_text()))),
    )


def _for_users_code(framework: Framework, source: Source, places: Places) -> Framework:
    variables = {name: str(Path("~/.cache", folder).expanduser()) for name, folder in _DOWNLOAD_FOLDERS.items()}
    variables |= {name: value for name, value in os.environ.items() if name.upper().startswith(_DOWNLOADS)}
    root = next(each for each in source.file.parents if not (each / "__init__.py").is_file())
    return replace(
        framework,
        packages=source.packages,
        variables={} if places.engine else variables | {"HF_HUB_DISABLE_TELEMETRY": "1"},
        mounts=tuple({root, source.folder} - {Path("/")}),
    )


@dataclass(eq=False)
class _Session:
    launcher: Launcher
    origin: Origin
    folder: Path
    announce: Announce
    name: str
    worker: Worker | None = None

    def describe(self, folder: Path) -> None:
        folder.chmod(0o700)  # it holds the user's weights, and a batch of their data
        began = time.time_ns()
        self.announce(f"importing {self.name}")
        files = self._ask(None, folder)
        # What changed while it was being read is stale at once.
        stamps = {file: [] if (stamp := _stamp(file)) and stamp[1] > began else stamp for file in files}
        (folder / "stamps.json").write_text(json.dumps(stamps))

    def graph_for(self, size: int) -> Graph:
        folder = self.folder
        if size != json.loads((folder / "description.json").read_text())["batch_size"]:
            with _asking:
                folder = cache.built(folder / f"sizes/{size}", lambda into: self._ask(size, into))
        return Graph.from_json(json.loads((folder / "graph.json").read_text()))

    def _ask(self, size: int | None, into: Path) -> list[str]:
        try:
            if not self.worker:
                _last.close()
                self.worker = _last.enter_context(self.launcher.start(Setup(style="original")))
                _last.callback(setattr, self, "worker", None)
            written = Path(tempfile.mkdtemp(dir=self.worker.scratch))
            files = self.worker.import_model(self.origin, size, written)
        except BaseException as error:
            _last.__exit__(type(error), error, None)  # which keeps its log
            raise BadInput(str(error)) if isinstance(error, NoTiming) else error from None
        for file in list(written.iterdir()):
            shutil.move(file, into)
        written.rmdir()
        return files


def _is_current(folder: Path) -> bool:
    return all(_stamp(file) == stamp for file, stamp in json.loads((folder / "stamps.json").read_text()).items())


def _stamp(file: str) -> list[int] | None:
    """Outside installed packages the time of any change counts too, since a copy can keep the other two."""
    try:
        status = os.stat(file)  # noqa: PTH116
    except OSError:
        return None
    return [status.st_size, status.st_mtime_ns, 0 if "site-packages" in file else status.st_ctime_ns]
