"""Puts the sections in order, and writes the files."""

import textwrap
from collections.abc import Sequence
from pathlib import Path

from samestep.report.document import Figure, Section
from samestep.report.evidence import evidence
from samestep.report.rendering import render
from samestep.report.sections.answers import answers
from samestep.report.sections.frameworks import frameworks
from samestep.report.sections.measures import MEASURES
from samestep.report.sections.runs import history, machines, method
from samestep.report.sections.timings import scaling, timings, tuning
from samestep.report.sections.trainings import trainings
from samestep.report.sheets import Collection
from samestep.report.spreadsheet import spreadsheet
from samestep.results.privacy import without_data_notes
from samestep.results.runs import Run
from samestep.results.writing import check_writable, write_whole

PANELS_ACROSS = 3
LETTERS_ACROSS_PANEL = 58


def write_report(runs: Sequence[Run], folder: Path) -> None:
    collection = Collection.of([without_data_notes(run) for run in runs])
    sections = _sections(collection)
    context = {"about": collection.about, "sections": sections, "cases": list(map(evidence, collection.entries))}
    files = {name: render(name, **context) for name in ("index.html", "report.md", "evidence.md")}
    files["results.csv"] = spreadsheet(collection.entries).encode()
    files[".nojekyll"] = b""  # or GitHub Pages would read braces in the Markdown as templates
    for section in sections:
        if section.figure and section.figure.panels:
            files[f"pictures/{section.figure.name}.svg"] = _picture(section.figure, collection.about)
    for name in files:
        check_writable(folder / name)
    for name, content in files.items():
        write_whole(folder / name, content)


def _sections(collection: Collection) -> list[Section]:
    sheets = collection.sheets
    sections = [
        answers(collection),
        timings(sheets),
        scaling(sheets),
        tuning(sheets),
        *(measure.section(sheets) for measure in MEASURES),
        trainings(collection.trainings),
        machines(collection),
        history(collection),
        frameworks(collection),
        method(collection),
    ]
    return [section for section in sections if not section.empty]


def _picture(figure: Figure, about: list[str]) -> bytes:
    """A figure that can be read away from the report: with its title, its key and the hardware."""
    rows = [figure.panels[start : start + PANELS_ACROSS] for start in range(0, len(figure.panels), PANELS_ACROSS)]
    letters = LETTERS_ACROSS_PANEL * len(rows[0])
    footer = [line for text in (figure.caption, *about) for line in textwrap.wrap(text, letters)]
    return render("picture.svg", figure=figure, rows=rows, footer=footer)
