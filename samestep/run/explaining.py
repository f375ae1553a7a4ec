"""What each rewrite and setting of a recipe is worth: the recipe takes turns with itself without that one."""

from dataclasses import dataclass, replace

import msgspec

from samestep.compare.comparison import verdict_of
from samestep.compare.intervals import Estimate, ratio
from samestep.errors import NoTiming
from samestep.measure.case import Case
from samestep.measure.turns import Side, take_turns
from samestep.results.records import Pair
from samestep.run.launching import launcher_for
from samestep.run.recipes import Change, changes
from samestep.run.scheduler import Scheduler

MOST_PAIRS = 3


@dataclass(frozen=True)
class Worth:
    about: str
    gain: Estimate | None  # the time without the change, over that with it
    reason: str = ""  # why the recipe doesn't run without it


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
