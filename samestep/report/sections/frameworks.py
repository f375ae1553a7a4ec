"""Each framework's facts, what it costs to adopt, and its adapter's code."""

import ast
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from samestep import catalog
from samestep.environments.manifest import load_framework
from samestep.report.document import Line, Listing, Section, Span, Table
from samestep.report.parts import named
from samestep.report.sheets import Bench, Collection, Entry, grouped
from samestep.results.records import Result
from samestep.results.units import duration, size

MANIFEST = "framework.toml"
PARTS = {
    "operators.py": "Operators",
    "stock.py": "Feeding and training, stock",
    "tuned.py": "Feeding and training, tuned",
}
FACTS = {
    "core_language": "Core",
    "bindings": "Bindings",
    "platforms": "Platforms",
    "maintenance": "Maintenance",
    "distributed_engine": "Distributed engine",
}


@dataclass(frozen=True)
class Adapter:
    name: Span
    facts: list[str]
    sources: dict[str, str]

    @classmethod
    def of(cls, entry: Entry) -> "Adapter":
        framework = load_framework(entry.result.framework)
        facts = [getattr(framework.manifest.overview, fact) for fact in FACTS]
        sources = {file.name: file.read_text("utf-8") for file in sorted(framework.folder.glob("*.py"))}
        sources[MANIFEST] = (framework.folder / MANIFEST).read_text("utf-8")
        return cls(Span(framework.manifest.title, paint=entry.paint), facts, sources)

    def lengths(self) -> list[str]:
        lines = {name: lines_of_code(source) for name, source in self.sources.items() if name != MANIFEST}
        other = sum(count for name, count in lines.items() if name not in PARTS)
        return [str(count) for count in (*(lines.get(name, "none") for name in PARTS), other, sum(lines.values()))]


def frameworks(collection: Collection) -> Section:
    seen = dict(sorted({entry.result.framework: entry for entry in collection.entries}.items()))
    bundled = catalog.frameworks()
    adapters = [Adapter.of(entry) for name, entry in seen.items() if name in bundled]
    introduction = ["The facts and the code are those of the samestep that wrote this report."]
    if own := [entry.result.title for name, entry in seen.items() if name not in bundled]:
        introduction.append(f"Not bundled with samestep, and so without facts or code here: {', '.join(own)}.")
    facts: list[list[Line]] = [[[each.name], *([fact] for fact in each.facts)] for each in adapters]
    lengths: list[list[Line]] = [[[each.name], *([count] for count in each.lengths())] for each in adapters]
    counting = "Without blank lines, comments and docstrings. Other files hold what the parts share or call."
    tables = [
        Table("Overview", ["", *FACTS.values()], facts, words=1 + len(FACTS)),
        *map(_adoption, collection.benches),
        Table("Lines of adapter code", ["", *PARTS.values(), "Other files", "In all"], lengths, [counting]),
    ]
    parts = {MANIFEST: "Recipes and their settings", **PARTS}
    listings = [
        Listing(f"{parts[file]}: {file}" if file in parts else file, sources, "toml" if file == MANIFEST else "python")
        for file in dict.fromkeys([*parts, *sorted(name for each in adapters for name in each.sources)])
        if (sources := [(each.name, each.sources[file]) for each in adapters if file in each.sources])
    ]
    tables = [table for table in tables if table.rows]
    return Section("frameworks", "Frameworks", introduction, tables=tables, listings=listings)


def _adoption(bench: Bench) -> Table:
    rows = []
    timed = [entry for entry in bench.entries if entry.result.samples]
    for _, own in sorted(grouped(timed, lambda entry: (entry.result.label, entry.result.device)).items()):
        newest = own[-1]
        entries = [entry for entry in own if entry.result.version == newest.result.version]
        rows.append(
            [
                [named(newest), Span(f"{newest.result.version}, {newest.result.device.upper()}", look="faint")],
                _typical(entries, lambda result: result.install_bytes, size),
                _typical(entries, lambda result: result.install_seconds, duration),
                _typical(entries, lambda result: result.import_seconds, duration),
            ]
        )
    title = " · ".join(filter(None, ["Installing and importing", bench.name]))
    note = "Medians over the cases. An installation is measured only where samestep built the environment."
    return Table(title, ["", "Install size", "Install time", "Import time"], rows, [note])


def _typical(entries: Sequence[Entry], read: Callable[[Result], float | None], show: Callable[[float], str]) -> Line:
    known = {value: entry for entry in entries if (value := read(entry.result)) is not None}
    if not known:
        return [Span("not measured", look="faint")]
    middle = statistics.median_low(known)
    return [Span(show(middle), known[middle].anchor)]


def lines_of_code(source: str) -> int:
    prose = {
        number
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        for number in range(node.lineno, (node.end_lineno or node.lineno) + 1)
    }
    lines = enumerate(map(str.strip, source.splitlines()), start=1)
    return sum(1 for number, line in lines if line and not line.startswith("#") and number not in prose)
