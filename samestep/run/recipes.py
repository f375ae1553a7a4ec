"""What the recipes of `tuned` change, and a trial among them, once for each machine, version and case."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec

from samestep import cache
from samestep.environments.manifest import STOCK, Recipe
from samestep.errors import Failed, NoTiming
from samestep.graph.rewrites import REWRITES, effective
from samestep.measure.case import Case
from samestep.measure.measuring import Measurement
from samestep.results.machine import this_machine
from samestep.results.records import SAMPLED, Mode, Result
from samestep.results.writing import write_whole
from samestep.verify.proof import Mismatch

ALLOCATOR = ("MALLOC_", "GLIBC_")


@dataclass(frozen=True)
class Change:
    about: str
    without: Recipe | None  # none for the stock style


def changes(case: Case, name: str) -> Iterator[Change]:
    """The rewrites and settings of a recipe that touch this case."""
    manifest = case.framework.manifest
    if not (recipe := manifest.recipes.get(name)):
        return
    without = partial(msgspec.structs.replace, recipe)
    for rewrite in effective(case.workload.timed_graph, manifest.rewrites_for(name)):
        if rewrite in recipe.rewrites:
            yield Change(REWRITES[rewrite].about, without(rewrites=tuple(e for e in recipe.rewrites if e != rewrite)))
    if recipe.sharded and case.threads > 1:
        yield Change("Each core takes its own share of the batch", without(sharded=False))
    allocator = [each for each in recipe.environment if each.startswith(ALLOCATOR)]
    for group in filter(None, [allocator, *([each] for each in recipe.environment if each not in allocator)]):
        settings = " ".join(f"{each}={shlex.quote(recipe.environment[each])}" for each in group)
        words = "The allocator keeps freed memory, by" if group is allocator else "The environment has"
        rest = {each: value for each, value in recipe.environment.items() if each not in group}
        yield Change(f"{words} {settings}", without(environment=rest))


def take_best(measurement: Measurement, mode: Mode, recipe: str = "") -> Result:
    """Measure with `recipe` if it fits the case, and else with the fastest that verifies. Raises NoTiming."""
    fitting = measurement.case.recipes()
    if not measurement.case.takes(recipe):
        recipe = "" if mode == "verify" else remembered(measurement)
    if recipe:
        return measurement.take(recipe, mode)
    if len(fitting) == 1:
        return _take_only(measurement, fitting[0], mode)
    if mode == "verify":  # any of them may be timed later
        results, refusals = _try_each(measurement, fitting, mode)
        for name, error in refusals.items():
            if isinstance(error, Failed):
                raise type(error)(f"recipe {name}: {error}")
        return _noting(max(results, key=lambda result: result.update_error or result.output_error or 0), refusals)

    results, refusals = _try_each(measurement, fitting, "sample")
    best = min(results, key=lambda result: (result.noisy, result.training_seconds))
    faulty = any(isinstance(error, Failed) for error in refusals.values())  # a fault is shown on every run
    if not faulty and not any(each.noisy for each in results):
        remember(measurement, best.recipe)
    return _noting(best if mode in SAMPLED else measurement.take(best.recipe, mode), refusals)


def _take_only(measurement: Measurement, recipe: str, mode: Mode) -> Result:
    """Shards can't compute a loss that is no mean over the examples, which leaves the stock code."""
    try:
        return measurement.take(recipe, mode)
    except Mismatch as error:
        case = measurement.case
        sharded = recipe and case.framework.manifest.recipes[recipe].sharded and case.threads > 1
        if not (sharded and case.takes(STOCK) and not case.workload.network.loss):
            raise
        return _noting(measurement.take(STOCK, mode), {recipe: error})


def remember(measurement: Measurement, recipe: str) -> None:
    write_whole(_choice(measurement), recipe.encode())


def remembered(measurement: Measurement) -> str:
    """The winner of an earlier trial, if there was one."""
    choice = _choice(measurement)
    return choice.read_text() if choice.exists() and measurement.case.takes(choice.read_text()) else ""


def _choice(measurement: Measurement) -> Path:
    case, launcher = measurement.case, measurement.launcher
    key = this_machine().identity, launcher.identity, case.framework.source_digest, case.blank_result().fullname
    return cache.root() / "recipes" / cache.digest(*key)


def _try_each(measurement: Measurement, recipes: list[str], mode: Mode) -> tuple[list[Result], dict[str, NoTiming]]:
    results, refusals = [], {}
    for recipe in recipes:
        measurement.announce(f"trying recipe {recipe}")
        try:
            results.append(measurement.take(recipe, mode))
        except NoTiming as error:
            refusals[recipe] = error
    if not results:
        raise refusals[recipes[0]]
    return results, refusals


def _noting(result: Result, refusals: dict[str, NoTiming]) -> Result:
    notes = [
        f"{result.title}'s recipe {name} was left out ({error.status}): {error}" for name, error in refusals.items()
    ]
    return msgspec.structs.replace(result, notes=result.notes + notes)
