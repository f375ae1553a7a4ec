"""Hands durations that a worker measured to pytest-benchmark, which expects to read a clock itself."""

import msgspec
from pytest_benchmark.fixture import BenchmarkFixture

from samestep.results.records import Result
from samestep.results.saving import benchmark_names

_readings: list[float] = []


def worker_clock() -> float:
    """Zero before a round and its duration after, so that the subtraction loses no digit."""
    return _readings.pop()


def replay(benchmark: BenchmarkFixture, result: Result) -> None:
    vars(benchmark).update(benchmark_names(result))
    benchmark.extra_info.update(msgspec.to_builtins(result))
    _readings[:] = [reading for seconds in reversed(result.rounds) for reading in (seconds, 0.0)]
    benchmark.pedantic(lambda: None, rounds=len(result.rounds), iterations=1)
