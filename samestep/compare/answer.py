"""Whether a user's own model would be faster in another way, and from when on."""

from collections.abc import Sequence

from samestep.compare.intervals import Estimate, ratio
from samestep.results.records import Result
from samestep.results.units import duration, figure, plural


def original_among(results: Sequence[Result]) -> Result | None:
    return next((each for each in results if each.style == "original" and each.samples), None)


def speed(result: Result, original: Result) -> Estimate:
    """As a multiple of the original's."""
    return Estimate(1) / ratio(result, original) if result.turns_with(original) else ratio(original, result)


def answer(results: Sequence[Result], where: str) -> str:
    """In a sentence or two, from the results at one place. Nothing without a timed original and a rival."""
    original = original_among(results)
    rivals = [each for each in results if each.samples and each is not original]
    if not (original and rivals):
        return ""
    if original.noisy or all(each.noisy for each in rivals):
        return f"On {where}, the timings are too noisy for an answer. Run it again on a quiet machine."
    best = max((each for each in rivals if not each.noisy), key=lambda each: speed(each, original).value)
    gain, name = speed(best, original), f"{best.framework_name} {best.style}"
    ranked = " that can be ranked" if any(each.noisy for each in rivals) else ""
    if gain.low <= 1:
        nearest = "ties with it" if gain.tie else f"takes {figure(1 / gain.value)}× as long"
        return f"On {where}, stay where you are: nothing{ranked} beats the original. The nearest, {name}, {nearest}."
    fastest = f"On {where}, {name} is the fastest{ranked}, at {figure(gain.value)}× the speed of the original."
    # The original's set-up is mostly the user's own code, which only `compiled` runs too.
    cost = best.set_up_seconds - original.set_up_seconds * (best.style == "compiled")
    steps = round(cost / (original.step_seconds * (1 - 1 / gain.value)))
    if steps <= 1:
        return f"{fastest} It is ahead from the first {best.unit}."
    return f"{fastest} Its {duration(cost)} of compiling have paid off after {plural(steps, best.unit)}."
