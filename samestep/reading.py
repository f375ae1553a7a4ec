"""TOML to typed records, with errors that name the file, the place and the fix."""

import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

import msgspec

from samestep.errors import BadInput, unknown

Count = Annotated[int, msgspec.Meta(ge=1)]
Share = Annotated[float, msgspec.Meta(ge=0, lt=1)]
Positive = Annotated[float, msgspec.Meta(gt=0, lt=1e6)]


class Record(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A table in a user's file."""


R = TypeVar("R", bound=Record)


@contextmanager
def at(place: object) -> Iterator[None]:
    """Put `place` in front of any complaint about the input."""
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{place}: {error}") from None


def read_toml(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise BadInput("this is not UTF-8 text, as TOML must be; save it as UTF-8") from None
    except RecursionError:
        raise BadInput("its tables are nested too deeply") from None
    except tomllib.TOMLDecodeError as error:
        raise BadInput(f"this is not valid TOML: {error}") from None
    except OSError as error:
        raise BadInput(error.strerror) from None


def convert(table: Mapping[str, Any], record: type[R]) -> R:
    for key in table:
        if key not in record.__struct_fields__:
            if not record.__struct_fields__:
                raise BadInput(f"unknown field {key!r}; this kind has no fields")
            raise unknown("field", key, record.__struct_fields__)
    table = dict(table)
    for field in msgspec.structs.fields(record):
        if get_origin(field.type) is Literal and field.name in table:
            table[field.name] = _choice(field.name, table[field.name], get_args(field.type))
    try:
        return msgspec.convert(table, record)
    except msgspec.ValidationError as error:
        raise BadInput(str(error).replace("$.", "")) from None


def convert_by(key: str, table: Mapping[str, Any], records: Mapping[str, type[R]]) -> R:
    """Convert `table` to the record that its field `key` names."""
    fields = dict(table)
    name = fields.pop(key, None)
    if name is None:
        raise BadInput(f"`{key}` is missing; choose from {', '.join(records)}")
    return convert(fields, records[_choice(key, name, list(records))])


def _choice(key: str, value: object, choices: Sequence[str]) -> str:
    """Names are read in any letter case."""
    for choice in choices:
        if value == choice or (isinstance(value, str) and value.lower() == choice):
            return choice
    raise unknown(key, value, map(str, choices))
