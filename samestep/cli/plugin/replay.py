"""Hands durations that a worker measured to pytest-benchmark, which expects to read a clock itself."""

import msgspec
from pytest_benchmark.fixture import BenchmarkFixture

from samestep.results.records import Result

_readings: list[float] = []


def worker_clock() -> float:
    """Zero before a round and its duration after, so that the subtraction loses no digit."""
    return _readings.pop()


def replay(benchmark: BenchmarkFixture, result: Result) -> None:
    benchmark.name = benchmark.param = result.name
    benchmark.fullname = result.fullname  # the default varies with the checkout's place
    benchmark.group = f"{result.model} on {result.data}"
    benchmark.params = {name: getattr(result, name) for name in ("framework", "model", "style", "device", "threads")}
    benchmark.extra_info.update(msgspec.to_builtins(result))
    _readings[:] = [reading for seconds in reversed(result.rounds) for reading in (seconds, 0.0)]
    benchmark.pedantic(lambda: None, rounds=len(result.rounds), iterations=1)
