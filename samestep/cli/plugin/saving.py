"""Saves a run in pytest-benchmark's place and format.

pytest-benchmark's own saving would record the host's name, write in place, and keep nothing of a run without
timings, so its options are taken over here.
"""

import json
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec
import pytest
from pytest_benchmark.session import BenchmarkSession
from pytest_benchmark.storage.file import FileStorage
from pytest_benchmark.utils import get_commit_info, safe_dumps

from samestep.errors import BadInput
from samestep.results.machine import this_machine
from samestep.results.runs import Header, store_run, write_run
from samestep.results.writing import check_writable


@dataclass(frozen=True)
class Saving:
    session: BenchmarkSession
    name: str
    json_file: Path | None

    @classmethod
    def take_over(cls, config: pytest.Config) -> "Saving":
        session = config._benchmarksession  # type: ignore[attr-defined]
        if not isinstance(session.storage, FileStorage):
            raise BadInput("--benchmark-storage must be a folder")
        name = session.save or datetime.now(UTC).strftime("%Y%m%d_%H%M%S")
        saving = cls(session, name, Path(session.json) if session.json else None)
        session.save = session.autosave = session.json = None
        for file in filter(None, (saving.storage / "run.json", saving.json_file)):
            check_writable(file)
        return saving

    @property
    def storage(self) -> Path:
        return self.session.storage.path

    def save(self, header: Header) -> Path:
        document = self._document(header)
        try:
            return store_run(self.storage / self.session.machine_id, self.name, document)
        finally:
            if self.json_file:
                write_run(self.json_file, document)

    def _document(self, header: Header) -> dict[str, Any]:
        commit = get_commit_info()
        document = self.session.config.hook.pytest_benchmark_generate_json(
            config=self.session.config,
            benchmarks=self.session.benchmarks,
            include_data=True,
            machine_info=msgspec.to_builtins(this_machine()),
            commit_info={key: commit.get(key) for key in ("id", "time", "dirty")},  # not the folder's or branch's name
        )
        return json.loads(safe_dumps(document)) | {"samestep": msgspec.to_builtins(header)}
