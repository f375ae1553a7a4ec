"""Each result goes to disk as it arrives, so that a run that is cut short can go on."""

import contextlib
import os
import time
from pathlib import Path

import msgspec

from samestep import cache
from samestep.environments.installing import Environment
from samestep.errors import NoTiming
from samestep.measure.case import Case
from samestep.results.machine import this_machine
from samestep.results.records import Result
from samestep.run.plan import Plan


class Entry(msgspec.Struct, frozen=True):
    result: Result
    output: str  # the folder of its final weights


class Journal:
    """Of one plan, started in one folder."""

    def __init__(self, plan: Plan) -> None:
        places = plan.places
        pythons = {name: str(path) for name, path in places.pythons.items()}
        where = pythons, bool(places.engine), places.cluster, places.variables
        settings = plan.mode, plan.recipe, plan.goals, str(plan.output), where
        key = [_depends_on(case) for case in plan.cases], settings, this_machine().identity, bytes(Path.cwd())
        self.folder = cache.root() / "journals" / cache.digest(key)
        self.file = self.folder / f"{time.time_ns()}-{os.getpid()}.jsonl"

    def earlier(self) -> list[Entry]:
        """The timed cases of the newest unfinished run."""
        entries = {}
        for file in sorted(self.folder.glob("*.jsonl"))[-1:]:
            for line in file.read_bytes().splitlines():
                with contextlib.suppress(msgspec.DecodeError):  # the last line may be cut
                    entry = msgspec.json.decode(line, type=Entry)
                    entries[entry.result.name] = entry
        return [entry for entry in entries.values() if entry.result.status == "ok"]

    def add(self, result: Result, output: Path | None) -> None:
        with contextlib.suppress(OSError):  # on a full disk the results are still in memory, and may be saved elsewhere
            self.folder.mkdir(parents=True, exist_ok=True)
            with self.file.open("ab") as stream:
                stream.write(msgspec.json.encode(Entry(result, str(output or ""))) + b"\n")

    def close(self) -> None:
        """The run is complete and saved."""
        for file in self.folder.glob("*.jsonl"):
            if file.name <= self.file.name:
                file.unlink(missing_ok=True)


def _depends_on(case: Case) -> tuple[object, ...]:
    pins = ""
    with contextlib.suppress(NoTiming):  # it has none, and runs under --python or not at all
        pins = Environment(case.framework, case.device, distributed=case.nodes > 1).contents
    return case.blank_result(), case.framework.source_digest, pins, case.workload.network.pretrained
