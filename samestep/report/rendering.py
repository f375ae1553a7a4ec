"""The templates, and the escaping that keeps users' text as text."""

import re
from base64 import b64encode
from hashlib import sha256
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from samestep.report import charts
from samestep.results.units import shortened

_CONTROLS = re.compile("[\x00-\x1f\x7f\ufffe\uffff]")  # most are not allowed in XML, and a new line ends a table's row
# Markup, what starts a list at the head of a line, and what GitHub would turn into a link or an emoji.
_MARKDOWN = re.compile(
    r"[\\`*_\[\]<>|&#~$@]|:(?=[^\s\d])|(?<=www)\.|^[-+=](?=[-+=\s]|$)|(?<=^\d)[.)](?=\s)", re.IGNORECASE
)


def _as_text(value: object) -> object:
    return _CONTROLS.sub(" ", value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _as_markdown(value: object) -> object:
    return value if isinstance(value, Markup) else _MARKDOWN.sub(r"\\\g<0>", str(_as_text(value)))


def _highlighted(source: str) -> Markup:
    return Markup(highlight(source, PythonLexer(), HtmlFormatter(nowrap=True)))


def _code(text: str) -> Markup:
    fence = "`" * max([1, *(len(run) + 1 for run in re.findall("`+", text))])
    return Markup(f"{fence} {_as_text(text)} {fence}")


def _fenced(source: str, language: str) -> Markup:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", source))])
    return Markup(f"{fence}{language}\n{source.rstrip()}\n{fence}")


_SHARED = Environment(
    loader=PackageLoader("samestep.report"), undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)
_SHARED.filters |= {"code": _code, "highlighted": _highlighted, "fenced": _fenced, "shortened": shortened}
_SHARED.globals |= {"WIDTH": charts.WIDTH, "TOP": charts.TOP, "LONGEST_NAME": charts.LONGEST_NAME}
_SCRIPT = Path(__file__).with_name("templates").joinpath("page.js").read_text("utf-8")
_SHARED.globals |= {"script": Markup(_SCRIPT), "script_hash": b64encode(sha256(_SCRIPT.encode()).digest()).decode()}
_MARKUP = _SHARED.overlay(autoescape=True, finalize=_as_text)
_PLAIN = _SHARED.overlay(finalize=_as_markdown)


def render(template: str, **context: object) -> bytes:
    environment = _PLAIN if template.endswith(".md") else _MARKUP
    return f"{environment.get_template(f'{template}.jinja').render(context)}\n".encode()
