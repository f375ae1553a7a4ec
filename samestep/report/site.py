"""Puts the sections in order, and writes the files."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from samestep.report.document import Figure, Section
from samestep.report.evidence import evidence
from samestep.report.rendering import render
from samestep.report.sections.answers import answers
from samestep.report.sections.costs import costs
from samestep.report.sections.frameworks import frameworks
from samestep.report.sections.measures import MEASURES
from samestep.report.sections.runs import history, machines, method
from samestep.report.sections.serving import serving
from samestep.report.sections.timings import pairs, scaling, timings, tuning
from samestep.report.sections.trainings import trainings
from samestep.report.sheets import Collection
from samestep.report.spreadsheet import spreadsheet
from samestep.results.privacy import without_data_notes
from samestep.results.runs import Run
from samestep.results.writing import check_writable, write_whole

PANELS_ACROSS = 3
LETTERS_ACROSS_PANEL, FEWEST_LETTERS_ACROSS = 58, 85
STYLES = {
    "original": "Original is your own model, untouched, as its framework usually runs it.",
    "compiled": "Compiled is the same under that framework's one-line compiler.",
    "stock": "Stock is the model as a framework's getting-started guide would run it.",
    "tuned": "Tuned is the fastest way that samestep knows within a framework's public API.",
}


def write_report(
    runs: Sequence[Run], folder: Path, names: Mapping[str, str] | None = None, prices: Mapping[str, float] | None = None
) -> None:
    """`names` are the machines' own, by the `datetime` of one of their runs. `prices` go by those names."""
    collection = Collection.of([without_data_notes(run) for run in runs], names or {}, prices or {})
    sections, results = _sections(collection), [entry.result for entry in collection.entries]
    tasks = sorted({"serving" if each.task == "infer" else "training" for each in results}, reverse=True)
    context = {
        "title": f"{' and '.join(tasks or ['training']).capitalize()} speed, verified",
        "styles": " ".join(text for style, text in STYLES.items() if any(each.style == style for each in results)),
        "about": collection.about,
        "sections": [section for section in sections if not section.empty],
        "cases": list(map(evidence, collection.entries)),
    }
    files = {name: render(name, **context) for name in ("index.html", "report.md", "evidence.md")}
    files["results.csv"] = spreadsheet(collection.entries).encode()
    files[".nojekyll"] = b""  # or GitHub Pages would read braces in the Markdown as templates
    figures = [section.figure for section in sections if section.figure]
    for figure in (each for each in figures if each.panels):
        files[f"pictures/{figure.name}.svg"] = _picture(figure, collection.about)
        for number, panel in enumerate(figure.panels if figure.slides else (), start=1):
            files[f"pictures/{figure.name}-{number}.svg"] = _picture(replace(figure, panels=[panel]), collection.about)
    for name in files:
        check_writable(folder / name)
    for name, content in files.items():
        write_whole(folder / name, content)
    for file in folder.glob("pictures/*.svg"):  # an earlier report's would be published with this one
        if f"pictures/{file.name}" not in files and re.sub(r"-\d+$", "", file.stem) in {each.name for each in figures}:
            file.unlink()


def _sections(collection: Collection) -> list[Section]:
    sheets = collection.sheets
    return [
        answers(collection),
        costs(collection),
        timings([sheet for sheet in sheets if not sheet.serves]),
        serving([sheet for sheet in sheets if sheet.serves]),
        pairs(sheets),
        scaling(sheets),
        tuning(sheets),
        *(measure.section(sheets) for measure in MEASURES),
        trainings(collection.trainings),
        machines(collection),
        history(collection),
        frameworks(collection),
        method(collection),
    ]


def _picture(figure: Figure, about: list[str]) -> bytes:
    """A figure that can be read away from the report: with its title, its key and the hardware."""
    rows = [figure.panels[start : start + PANELS_ACROSS] for start in range(0, len(figure.panels), PANELS_ACROSS)]
    letters = max(FEWEST_LETTERS_ACROSS, LETTERS_ACROSS_PANEL * len(rows[0]))
    footer = [line for text in (figure.caption, *about) for line in textwrap.wrap(text, letters)]
    return render("picture.svg", figure=figure, rows=rows, footer=footer)
