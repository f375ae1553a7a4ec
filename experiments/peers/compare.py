"""Is `tuned` faster than its peers? One run of Keras at its best beside every framework's `stock` and `tuned`.

Takes the options of `samestep run`. By default it runs on the most cores, with the default models and those in
experiments/models, on which no adapter was tuned.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean

from samestep import cache, catalog, options
from samestep.environments.installing import Environment
from samestep.environments.manifest import load_framework
from samestep.errors import BadInput, NoTiming
from samestep.launch.cores import usable_cores
from samestep.report.terminal.console import make_console, make_table
from samestep.results.runs import find_run, load_run
from samestep.results.table import Place
from samestep.results.units import milliseconds
from samestep.run.plan import values

HERE = Path(__file__).resolve().parent
KERAS = HERE.parent / "examples" / "keras"
UNSEEN = sorted((HERE / "models").glob("*.toml"))


def split_keras():
    """Keras's stock and each recipe as a framework of its own, because a run keeps only the winner of a trial."""
    head, *recipes = (KERAS / "framework.toml").read_text().split("[recipes.")
    parts = {"defaults": ("stock", "")} | {each.partition("]")[0]: ("tuned", f"[recipes.{each}") for each in recipes}
    for name, (style, recipe) in parts.items():
        folder = shutil.copytree(KERAS, cache.root() / "peers" / f"keras-{name}", dirs_exist_ok=True)
        manifest = head.replace('title = "Keras"', f'title = "Keras {name}"\nstyles = ["{style}"]') + recipe
        (folder / "framework.toml").write_text(manifest)
        yield folder


def measure(given, others):
    """Returns the run, and the exit status of `samestep run`."""
    pythons = values(given, "python")
    own = [entry for entry in pythons if entry.startswith("keras=")]
    python = (
        own[-1].partition("=")[2] if own else Environment(load_framework(str(KERAS)), given["device"]).install(print)
    )
    peers = list(split_keras())
    selection = {
        "framework": [*(values(given, "framework") or catalog.frameworks()), *peers],
        "model": values(given, "model") or [*options.DEFAULT_MODELS, *UNSEEN],
        "threads": values(given, "threads") or [max(n for n in options.DEFAULT_THREADS if n <= len(usable_cores()))],
        "device": [given["device"]],
        "python": [entry for entry in pythons if entry not in own] + [f"{peer.name}={python}" for peer in peers],
    }
    arguments = [f"--{name}={value}" for name, chosen in selection.items() for value in chosen]
    with tempfile.TemporaryDirectory() as folder:
        file = Path(given["json"] or Path(folder, "run.json"))
        command = [sys.executable, "-m", "samestep", "run", *arguments, *others, f"--json={file}"]
        status = subprocess.run(command, check=False).returncode
        if status not in (0, 1):
            sys.exit(status)
        return load_run(file), status


def is_keras(result):
    return result.framework.partition("-")[0] == "keras"


def is_ours(result):
    return result.style == "tuned" and not is_keras(result)


def fastest(results):
    return min(results, key=lambda result: result.step_seconds, default=None)


def timing(result):
    return f"{milliseconds(result.step_seconds)} {result.framework_name}" if result else "–"


def lead(result, other):
    """With two decimals, so that a ratio just short of its target isn't rounded up to it."""
    return f"{other.step_seconds / result.step_seconds:.2f}×" if result and other else "–"


def keras_table(workloads):
    names = sorted({each.framework_name for results in workloads.values() for each in results if is_keras(each)})
    table = make_table(["model"], [name.removeprefix("Keras ") for name in names])
    for model, results in workloads.items():
        times = {each.framework_name: milliseconds(each.step_seconds) for each in results}
        table.add_row(model, *(times.get(name, "–") for name in names))
    return table


def winners_table(workloads):
    table = make_table(["model", "best tuned", "best Keras or stock"], ["lead", "over Keras", "of peak"])
    for model, results in workloads.items():
        best, peer = fastest(filter(is_ours, results)), fastest(each for each in results if not is_ours(each))
        share = f"{best.share_of_peak:.0%}" if best and best.share_of_peak else "–"
        over_keras = lead(best, fastest(filter(is_keras, results)))
        table.add_row(model, timing(best), timing(peer), lead(best, peer), over_keras, share)
    return table


def gains_table(workloads):
    gains, gaps = defaultdict(dict), defaultdict(dict)
    for model, results in workloads.items():
        stock = {each.label: each for each in results if each.style == "stock"}
        for tuned in filter(is_ours, results):
            if tuned.label in stock:
                gains[tuned.framework_name][model] = stock[tuned.label].step_seconds / tuned.step_seconds
            gaps[tuned.framework_name][model] = tuned.step_seconds / fastest(results).step_seconds
    table = make_table(["", "models", "tuned over stock", "at worst", "most behind the winner"])
    for name in sorted(gaps):
        gain = gains[name]
        mean = f"{geometric_mean(gain.values()):.2f}×" if gain else "–"
        table.add_row(name, f"{len(gain)} of {len(workloads)}", mean, extreme(min, gain), extreme(max, gaps[name]))
    return table


def extreme(choose, ratios):
    model = choose(ratios, key=ratios.get, default=None)
    return f"{ratios[model]:.2f}× {model}" if model else "–"


def print_ratios(run):
    console, places = make_console(), defaultdict(lambda: defaultdict(list))
    timed = [result for result in run.results if result.samples]
    for result in timed:
        alone = len({(each.data, each.batch_size) for each in timed if each.model == result.model}) == 1
        model = result.model if alone else f"{result.model} {result.data} b{result.batch_size}"
        places[f"{Place.of(result)}, {result.precision}"][model].append(result)
    for place, workloads in places.items():
        default = {name: results for name, results in workloads.items() if results[0].model in options.DEFAULT_MODELS}
        others = {name: results for name, results in workloads.items() if name not in default}
        for title, table in {
            "Keras's fit, ms/step": keras_table(workloads),
            "The best tuned against its peers and the machine's limit, ms/step": winners_table(workloads),
            "Geometric means over the default models": gains_table(default),
            "Geometric means over the other models": gains_table(others),
        }.items():
            if table.row_count:
                console.print(f"\n{title} ({place})", style="bold")
                console.print(table)
    if untimed := len(run.results) - len(timed):
        console.print(f"\nCases without a timing, and so in no ratio: {untimed}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    for option in options.SELECT:
        if option.name in ("framework", "model", "python"):
            option.declare(parser.add_argument)
    parser.add_argument("--threads", action="append", metavar="N", help="physical cores (default: the most)")
    parser.add_argument("--device", choices=options.DEVICES, default="cpu")
    parser.add_argument("--json", metavar="FILE", help="also write the run to this file")
    parser.add_argument("--saved", metavar="RUN", help="only print the ratios of this run, by number or file")
    given, others = parser.parse_known_args()
    try:
        run, status = (find_run(given.saved), 0) if given.saved else measure(vars(given), others)
    except (BadInput, NoTiming) as error:
        parser.exit(2, f"peers: {error}\n")
    print_ratios(run)
    sys.exit(status)


if __name__ == "__main__":
    main()
