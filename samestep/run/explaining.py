"""What each rewrite and setting of a recipe is worth: the recipe takes turns with itself without that one."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import msgspec

from samestep.compare.comparison import verdict_of
from samestep.compare.intervals import Estimate, ratio
from samestep.environments.manifest import Recipe
from samestep.errors import NoTiming
from samestep.graph.rewrites import REWRITES, rewritten
from samestep.measure.case import Case
from samestep.measure.turns import Side, take_turns
from samestep.results.records import Pair
from samestep.run.launching import launcher_for
from samestep.run.scheduler import Scheduler

MOST_PAIRS = 3
ALLOCATOR = ("MALLOC_", "GLIBC_")


@dataclass(frozen=True)
class Change:
    about: str
    without: Recipe | None  # none for the stock style


@dataclass(frozen=True)
class Worth:
    about: str
    gain: Estimate | None  # the time without the change, over that with it
    reason: str = ""  # why the recipe doesn't run without it


def changes(case: Case, name: str) -> Iterator[Change]:
    """Those of a recipe that touch this case."""
    manifest, graph = case.framework.manifest, case.workload.timed_graph
    if not (recipe := manifest.recipes.get(name)):
        return
    whole = rewritten(graph, manifest.rewrites_for(name)).nodes
    for rewrite in recipe.rewrites:
        others = tuple(each for each in recipe.rewrites if each != rewrite)
        if rewritten(graph, manifest.rewrites + others).nodes != whole:
            yield Change(REWRITES[rewrite].about, msgspec.structs.replace(recipe, rewrites=others))
    if recipe.sharded and case.threads > 1:
        yield Change("Each core takes its own share of the batch", msgspec.structs.replace(recipe, sharded=False))
    groups: dict[str, list[str]] = {}
    for variable in recipe.environment:
        groups.setdefault("The allocator keeps freed memory: " * variable.startswith(ALLOCATOR) or variable, []).append(
            variable
        )
    for words, variables in groups.items():
        settings = ", ".join(f"`{each}={recipe.environment[each]}`" for each in variables)
        rest = {each: value for each, value in recipe.environment.items() if each not in variables}
        about = f"{words}{settings}" if words != variables[0] else f"The environment has {settings}"
        yield Change(about, msgspec.structs.replace(recipe, environment=rest))


def explain(scheduler: Scheduler, case: Case) -> list[Worth]:
    """The most valuable first, and last all of `tuned` against `stock`, which also counts the loop and the kernels."""
    name = scheduler.results[case.name].recipe
    found = [_worth(scheduler, case, each) for each in changes(case, name)]
    found.sort(key=lambda each: -each.gain.value if each.gain else 0)
    if "stock" in case.framework.manifest.styles:
        found.append(_worth(scheduler, case, Change("All of it, with the recipe's own loop, against `stock`", None)))
    return found


def _worth(scheduler: Scheduler, case: Case, change: Change) -> Worth:
    side, manifest = scheduler.side(case), case.framework.manifest
    if change.without:
        manifest = msgspec.structs.replace(manifest, recipes={side.recipe: change.without})
        other = replace(case, framework=replace(case.framework, manifest=manifest))
    else:
        other = replace(case, style="stock")
    scheduler.observer.announce(f"in turns: {change.about}")
    pairs, timed = list[Pair](), scheduler.results[case.name]
    try:
        launcher = launcher_for(other, scheduler.plan, scheduler.observer.announce)
        rival = Side(scheduler.measurement(other, launcher), side.recipe if change.without else "")
        while True:
            with scheduler.cores():
                without, whole = take_turns(rival, side)
            pairs.append(Pair.of(without, whole, timed.identity))
            gain = ratio(msgspec.structs.replace(without, turns=pairs), timed)
            if len(pairs) == MOST_PAIRS or verdict_of(gain) != "inconclusive":
                return Worth(change.about, gain)
    except NoTiming as error:
        return Worth(change.about, None, str(error))
