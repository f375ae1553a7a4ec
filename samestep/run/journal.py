"""Each result goes to disk as it arrives, so that a run that is cut short can go on."""

import contextlib
import os
import time

import msgspec

from samestep import cache
from samestep.results.machine import this_machine
from samestep.results.records import Result
from samestep.run.plan import Plan


class Journal:
    def __init__(self, plan: Plan) -> None:
        cases = [(case.blank_result(), case.framework.source_digest) for case in plan.cases]
        places = (
            {name: str(path) for name, path in plan.places.pythons.items()},
            bool(plan.places.engine),
            plan.places.cluster,
            plan.places.variables,
        )
        settings = plan.mode, plan.recipe, plan.target, places
        self.folder = cache.root() / "journals" / cache.digest(cases, settings, this_machine().identity)
        self.file = self.folder / f"{time.time_ns()}-{os.getpid()}.jsonl"

    def earlier(self) -> dict[str, Result]:
        """The timed cases of the newest unfinished run of the same plan, by name."""
        results = {}
        for file in sorted(self.folder.glob("*.jsonl"))[-1:]:
            for line in file.read_bytes().splitlines():
                with contextlib.suppress(msgspec.DecodeError):  # the last line may be cut
                    result = msgspec.json.decode(line, type=Result)
                    results[result.name] = result
        return {name: result for name, result in results.items() if result.status == "ok"}

    def add(self, result: Result) -> None:
        with contextlib.suppress(OSError):  # on a full disk the results are still in memory, and may be saved elsewhere
            self.folder.mkdir(parents=True, exist_ok=True)
            with self.file.open("ab") as stream:
                stream.write(msgspec.json.encode(result) + b"\n")

    def close(self) -> None:
        """The run is complete and saved."""
        for file in self.folder.glob("*.jsonl"):
            if file.name <= self.file.name:
                file.unlink(missing_ok=True)
