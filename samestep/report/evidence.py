"""What stands behind a number: the proof, the rounds, the versions, the machine and the command."""

from samestep.compare.intervals import step_time
from samestep.report.commands import command, export_command
from samestep.report.document import Evidence
from samestep.report.parts import span_of
from samestep.report.sections.measures import MEASURES, start_up
from samestep.report.sections.runs import when
from samestep.report.sections.serving import tails
from samestep.report.sections.trainings import outcome
from samestep.report.sheets import Entry
from samestep.results.privacy import scrub
from samestep.results.records import Result
from samestep.results.table import Table
from samestep.results.units import duration, figure, milliseconds, plural, size


def evidence(entry: Entry) -> Evidence:
    result, run = entry.result, entry.run
    versions = {result.title: result.version} | result.versions | {"samestep": run.header.samestep_version}
    facts = _timing(result) | _costs(result) if result.samples else {result.status.capitalize(): scrub(result.reason)}
    facts |= outcome(entry) | {
        "Recipe": f"{result.recipe}: {result.recipe_about}" if result.recipe else "",
        "What it does": " ".join(f"{each}." for each in result.changes),
        "To get its code": export_command(result) if result.recipe and result.samples else "",
        "Caution": " ".join(entry.cautions),
        "Notes": " ".join(map(scrub, result.notes)),
        "Versions": ", ".join(f"{name} {version}" for name, version in versions.items() if version),
        "Image": result.image,
        "Machine": ": ".join(filter(None, [entry.machine, str(run.machine)])),
        "GPU": f"{result.gpu.card}, driver {result.gpu.driver}" if result.gpu else "",
        "Emulated link": result.link,
        "Run": when(run),
    }
    stated = {name: fact for name, fact in facts.items() if fact}
    return Evidence(
        entry.anchor, f"{entry.who}, {entry.where}", Table([result]).heading, stated, command(result, run.header.mode)
    )


def _timing(result: Result) -> dict[str, str]:
    how = "projected" if result.projected else "measured"
    rounds = "; ".join(", ".join(map(milliseconds, process)) for process in result.quiet_samples)
    processes = "1 process" if len(result.quiet_samples) == 1 else f"{len(result.quiet_samples)} processes"
    interval, each = span_of(step_time(result), milliseconds), plural(result.steps_per_round, result.unit)
    facts = {
        result.unit.capitalize(): f"{milliseconds(result.step_seconds)} ms (95% interval {interval})",
        **(
            {"Tail": f"{tails(result)}, of {plural(result.calls, 'call')}"}
            if result.task == "infer"
            else {"Training": f"{duration(result.training_seconds)} for {plural(result.epochs, 'epoch')}, {how}"}
        ),
        "Verification": _proof(result),
        "Rounds": f"{plural(len(result.rounds), 'round')} of {each} in {processes}",
        f"Rounds, ms a {result.unit}": rounds,
    }
    if stage := result.extraction:
        how = "projected" if stage.projected else "measured"
        facts["Features"] = f"{duration(stage.seconds)} for {stage.examples:,} examples, {how}; error {stage.error:.1e}"
    return facts


def _proof(result: Result) -> str:
    errors = {
        "update error": result.update_error,
        "output error": result.output_error,
        "tolerance": result.tolerance,
        "loss error": result.loss_error,
    }
    parts = [f"{name} {error:.1e}" for name, error in errors.items() if error is not None]
    return ", ".join(parts + ([f"worst tensor {result.worst_tensor}"] if result.worst_tensor else []))


def _costs(result: Result) -> dict[str, str]:
    facts = {each.title: each.show(value) for each in MEASURES if (value := each.value(result)) is not None}
    facts["Start-up"] = ", ".join(f"{stage} {duration(seconds)}" for stage, seconds in start_up(result).items())
    if result.cores_busy is not None:
        facts["Cores busy"] = figure(result.cores_busy)
    if result.bytes_per_step is not None:
        facts["Sent"] = f"{size(result.bytes_per_step)} by each node in a step"
    if result.install_bytes is not None and result.install_seconds is not None:
        facts["Installation"] = f"{size(result.install_bytes)} in {duration(result.install_seconds)}"
    return facts
