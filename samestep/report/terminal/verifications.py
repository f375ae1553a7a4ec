"""The tables of `samestep verify`."""

from collections.abc import Sequence

from rich.console import Console

from samestep.report.terminal.console import Footnotes, make_table, who
from samestep.results.records import Result
from samestep.results.table import tables


def print_verifications(console: Console, results: Sequence[Result]) -> None:
    for table in tables(results):
        footnotes = Footnotes()
        console.print(f"\n{table.heading}", style="bold")
        served = table.results[0].task == "infer"
        words = ["", "", "", "version", "", "" if served else "worst tensor"]
        shown = make_table(words, ["output error" if served else "update error", "allowed"])
        for result in table.results:
            if result.status == "ok":
                error = result.output_error if served else result.update_error
                evidence = result.worst_tensor, f"{error:.1e}", f"{result.tolerance:.0e}"
                shown.add_row(*who(result), result.version, "same", *evidence)
            else:
                shown.add_row(*who(result), "", f"{result.status} {footnotes.mark(result)}")
        console.print(shown)
        for note in dict.fromkeys(note for result in table.results for note in result.notes):
            console.print(note)
        footnotes.print(console)


def print_conformance(console: Console, results: Sequence[Result]) -> None:
    if results:
        passed = sum(result.status == "ok" for result in results)
        console.print(f"\nConformance: {passed} of {len(results)} checks passed", style="bold")
    for result in results:
        if result.status != "ok":
            console.print(
                f"{result.title} {result.recipe or result.style}, {result.model}: {result.status}: {result.reason}"
            )
