"""How far does the best `tuned` lead the user's own loop and its peers? This gives the figures of docs/results.md.

Each model is verified and timed in every framework and style, in Keras 3, and in PyTorch as its tuning guide has it.
The fastest of each kind then take turns in fresh processes, so that the luck which chose them is not in the ratios.
Each model's results are kept in FOLDER, and the same command goes on where it was stopped.
"""

import argparse
import sys
from dataclasses import replace
from pathlib import Path
from statistics import geometric_mean

import msgspec

from samestep import options
from samestep.compare.intervals import ratio
from samestep.environments.installing import Environment
from samestep.environments.manifest import load_framework
from samestep.errors import BadInput
from samestep.launch.cores import usable_cores
from samestep.measure.roofline import roofline
from samestep.measure.turns import take_turns
from samestep.report.terminal.progress import Progress
from samestep.results.records import Pair, Result
from samestep.results.units import milliseconds
from samestep.run.plan import make_plan
from samestep.run.remeasuring import fall_back_to_stock
from samestep.run.scheduler import Scheduler
from samestep.worker.contract import OWN_STYLES

HERE = Path(__file__).resolve().parent
EXAMPLES = HERE.parents[1] / "examples"
ZOO = "resnet18", "mobilenet_v2", "vit", "distilbert", "gpt2", "llama", "gru", "dlrm", "unet", "encoder"
SETS = "drawn", "zoo", "bundled"
TURNS = 2  # times that the leaders are started
PEERS = {
    "original": lambda each: (each.framework, each.style) == ("torch", "original"),
    "compiled or by hand": lambda each: each.style in OWN_STYLES and not PEERS["original"](each),
    "Keras or stock": lambda each: each.framework == "keras" or each.style == "stock",
}


class Outcome(msgspec.Struct):
    results: list[Result]
    best: Result | None = None  # from the turns
    leads: dict[str, float] = {}
    refusal: str = ""


def is_ours(result):
    return result.style == "tuned" and result.framework != "keras"


def with_peers(plan):
    like, pythons = plan.cases[0], dict(plan.places.pythons)
    keras = load_framework(str(EXAMPLES / "keras"))
    peers = [replace(like, framework=keras, style=style) for style in keras.manifest.styles]
    if original := like.workload.network.original:
        by_hand = load_framework(str(HERE / "by_hand"))
        pythons[by_hand.name] = plan.places.python(Environment(original.framework, like.device), print)
        peers += [replace(like, framework=by_hand, style=style) for style in OWN_STYLES]
    return replace(plan, cases=plan.cases + peers, places=replace(plan.places, pythons=pythons))


def measure(given, without):
    try:
        plan = with_peers(make_plan(given))
    except BadInput as error:
        return Outcome([], refusal=" ".join(str(error).split()))
    cases = [each for each in plan.cases if not {each.framework.name, each.style} & set(without)]
    with Progress() as progress:
        (scheduler := Scheduler(replace(plan, cases=cases), progress)).run()
        fall_back_to_stock(scheduler)
        scheduler.journal.close()
    results = scheduler.ordered_results()
    ranking = sorted((each for each in results if each.samples), key=lambda each: each.step_seconds)
    if not (best := next(filter(is_ours, ranking), None)):
        return Outcome(results, refusal=results[0].reason)
    peers = {kind: each for kind, fits in PEERS.items() if (each := next(filter(fits, ranking), None))}
    sides = [scheduler.side(scheduler.case(each)) for each in (best, *peers.values())]
    turns = [take_turns(*sides) for _ in range(TURNS)]
    leads = {}
    for place, kind in enumerate(peers, 1):
        pairs = [Pair.of(each[place], each[0], best.identity) for each in turns]
        leads[kind] = ratio(msgspec.structs.replace(peers[kind], turns=pairs), best).value
    peak = roofline.__wrapped__(best.threads) if best.roofline else None  # of this minute
    samples = [each[0].samples[0] for each in turns]
    return Outcome(results, msgspec.structs.replace(best, samples=samples, conditions=[], roofline=peak), leads)


def models(name, seed, count=8):
    """Names, and what --model takes."""
    if name == "bundled":
        return {each: each for each in options.DEFAULT_MODELS}
    if name == "zoo":
        return {each: f"{EXAMPLES}/zoo.py:{each}" for each in ZOO}
    sys.path.append(str(HERE.parent / "coverage"))
    from draw import ARCHITECTURES, drawn

    return {each.split("__")[1]: f"{ARCHITECTURES}:{each}" for each in drawn(seed, count, "real")["drawn"]}


def row(*cells):
    print("|", " | ".join(cells), "|")


def print_leads(outcomes):
    kinds = [kind for kind in PEERS if any(kind in each.leads for each in outcomes.values())]
    row("Model", "Best `tuned`", "ms/step", "Of peak", *(f"Over {kind}" for kind in kinds))
    row("---", "---", *["--:"] * (2 + len(kinds)))
    for name, each in outcomes.items():
        share = f"{each.best.share_of_peak:.0%}" if each.best.share_of_peak else ""
        leads = (f"{each.leads[kind]:.2f}×" if kind in each.leads else "" for kind in kinds)
        row(f"`{name}`", each.best.title, milliseconds(each.best.step_seconds), share, *leads)
    means = (geometric_mean(each.leads[kind] for each in outcomes.values() if kind in each.leads) for kind in kinds)
    row("Geometric mean", "", "", "", *(f"**{each:.2f}×**" for each in means))


def print_times(outcomes):
    """Of every case, from its own process."""
    times = {
        name: {f"{each.title} {each.style}": each for each in outcome.results if each.samples}
        for name, outcome in outcomes.items()
    }
    row("", *(f"`{name}`" for name in times))
    row("---", *["--:"] * len(times))
    for case in dict.fromkeys(case for each in times.values() for case in each):
        row(case, *(milliseconds(each[case].step_seconds) if case in each else "" for each in times.values()))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--seed", type=int, default=2027, help="of the drawn architectures (default: %(default)s)")
    parser.add_argument("--only", nargs="+", metavar="MODEL", help="measure no others")
    parser.add_argument("--without", nargs="+", default=[], metavar="NAME", help="frameworks or styles to leave out")
    parser.add_argument("--threads", default=max(n for n in options.DEFAULT_THREADS if n <= len(usable_cores())))
    parser.add_argument("--device", choices=options.DEVICES, default="cpu")
    for option in options.PYTHON, options.ENV:
        option.declare(parser.add_argument)
    given = vars(parser.parse_args())
    for group in given["sets"]:
        (folder := given["folder"] / group).mkdir(parents=True, exist_ok=True)
        outcomes = {}
        for name, model in models(group, given["seed"]).items():
            if not (file := folder / f"{name}.json").exists() and name in (given["only"] or [name]):
                own = {"model": model, "with": None if group == "bundled" else "transformers"}
                file.write_bytes(msgspec.json.encode(measure(given | own, given["without"])))
            if file.exists():
                outcomes[name] = msgspec.json.decode(file.read_bytes(), type=Outcome)
        if timed := {name: each for name, each in outcomes.items() if each.best}:
            for table in print_leads, print_times:
                print()
                table(timed)
        for name, outcome in outcomes.items():
            reasons = [f"{each.title} {each.style}: {each.reason}" for each in outcome.results if not each.samples]
            for reason in reasons or filter(None, [outcome.refusal]):
                print(f"No timing of {name}: {reason}")


if __name__ == "__main__":
    main()
