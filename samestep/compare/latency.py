"""Which way of serving a model answers the most examples within a limit on the latency."""

from collections.abc import Sequence

from samestep.results.records import Result
from samestep.results.table import Place
from samestep.results.units import figure, milliseconds


def best_within(results: Sequence[Result], seconds: float) -> str:
    """In a sentence, from one model's results at any batch sizes and places."""
    limit, timed = f"a p99 of {seconds * 1000:g} ms", [each for each in results if each.calls]
    if not (ranked := [each for each in timed if not each.noisy]):
        return f"The timings are too noisy to say what meets {limit}. Run it again on a quiet machine." * bool(timed)
    among = " that can be ranked" if len(ranked) < len(timed) else ""
    if not (within := [each for each in ranked if _p99(each) <= seconds]):
        closest = min(ranked, key=_p99)
        return f"Nothing{among} meets {limit}. The closest is {_who(closest)}, at {milliseconds(_p99(closest))} ms."
    best = max(within, key=lambda each: each.batch_size / each.step_seconds)
    return (
        f"Within {limit}, {_who(best)} serves the most{among and ' of those' + among}: "
        f"{figure(best.batch_size / best.step_seconds)} examples a second, at a p99 of {milliseconds(_p99(best))} ms."
    )


def _p99(result: Result) -> float:
    assert result.p99_seconds
    return result.p99_seconds


def _who(result: Result) -> str:
    place = "the GPU" if str(Place.of(result)) == "GPU" else Place.of(result)
    precision = f" in {result.precision}" * (result.precision != "fp32")
    return f"{result.framework_name} {result.style}{precision} on {place} at batch {result.batch_size:,}"
