"""What a report consists of. Every string is plain text: escaping is the templates' job."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from samestep.report.charts import Panel


@dataclass(frozen=True)
class Span:
    text: str
    anchor: str = ""  # of a case's evidence
    look: Literal["", "strong", "faint", "code"] = ""
    paint: str = ""  # a framework's colour


Line = Sequence[Span | str]
"""A sentence, or the stacked parts of a table's cell."""


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Line]]
    notes: Sequence[str] = ()
    words: int = 1  # the leading columns that hold words; the rest hold numbers


@dataclass(frozen=True)
class Figure:
    name: str  # of its file
    title: str
    caption: str
    panels: Sequence[Panel]
    slides: bool = False  # each panel also gets a file of its own


@dataclass(frozen=True)
class Card:
    title: str
    subtitle: str
    sentences: Sequence[tuple[str, Line]]  # each with its topic


@dataclass(frozen=True)
class Listing:
    """One file of every adapter."""

    title: str
    sources: Sequence[tuple[Span, str]]
    language: str = "python"


@dataclass(frozen=True)
class Section:
    anchor: str
    title: str
    introduction: Sequence[str] = ()
    cards: Sequence[Card] = ()
    figure: Figure | None = None
    tables: Sequence[Table] = ()
    folded: bool = False  # the tables, where they are for looking up
    listings: Sequence[Listing] = ()

    @property
    def empty(self) -> bool:
        return not (self.cards or self.tables or (self.figure and self.figure.panels))


@dataclass(frozen=True)
class Evidence:
    anchor: str
    title: str
    subtitle: str
    facts: dict[str, str]
    command: str
