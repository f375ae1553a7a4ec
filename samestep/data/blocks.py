"""A file's text in blocks of whole lines, whatever its compression."""

import bz2
import codecs
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from samestep.data.messages import listed
from samestep.errors import BadInput

MAX_BYTES = 16 * 2**30
MAX_EXPANSION = 500  # of a compressed file, once it has given FREE_BYTES
FREE_BYTES = 2**27
MAX_LINE = 2**24
FIRST_BLOCK, BLOCK = 2**19, 2**24
MAX_QUOTED_LINES = 10_000  # beyond which an open quote is taken for a stray one

DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, RuntimeError)
NOT_IN_ENCODING = 'save it as UTF-8, or name its encoding in a dataset file, such as encoding = "cp1252" or "utf-16"'


def check_expanded(size: int, file: Path) -> None:
    if size > MAX_BYTES:
        raise BadInput(f"it holds more than the limit of {MAX_BYTES >> 30} GiB; use a part of it")
    if size > max(FREE_BYTES, MAX_EXPANSION * file.stat().st_size):
        raise BadInput(f"it expands to more than the limit of {MAX_EXPANSION} times its size; decompress it")


def blocks(file: Path, encoding: str) -> Iterator[bytes]:
    """UTF-8 without a byte-order mark. The first block is small, and none ends inside quotes."""
    check_expanded(file.stat().st_size, file)
    total = 0
    try:
        with _decompressed(file) as raw:
            stream = raw if encoding == "utf-8" else codecs.EncodedFile(raw, "utf-8", encoding)
            while block := stream.read(_to_line_end(stream, BLOCK if total else FIRST_BLOCK)):
                block += _rest_of_row(stream, block)
                yield block if total else block.removeprefix(codecs.BOM_UTF8)
                total += len(block)
                check_expanded(total, file)
    except UnicodeError:
        raise BadInput(f"this is not {encoding} text; {NOT_IN_ENCODING}") from None
    except DAMAGE as error:
        raise BadInput(f"it can't be read: {error}") from None


def decoded(content: bytes, encoding: str = "utf-8") -> str:
    try:
        text = content.decode(encoding)
    except UnicodeError:
        raise BadInput(f"this is not {encoding} text; {NOT_IN_ENCODING}") from None
    if "\0" in text:
        raise BadInput(f"it has zero bytes, so it is not {encoding} text; {NOT_IN_ENCODING}")
    return text


def _to_line_end(stream: Any, size: int) -> int:
    """Where looking ahead is free, it saves copying each block to add the end of its last line."""
    if not isinstance(stream, io.BufferedReader):
        return size
    start = stream.tell()
    stream.seek(start + size)
    size += stream.read(FIRST_BLOCK).find(b"\n") + 1
    stream.seek(start)
    return size


def _rest_of_row(stream: Any, block: bytes) -> bytes:
    quotes = block.count(b'"') if b'"' in block else 0
    rest, line = bytearray(), block
    for _ in range(MAX_QUOTED_LINES):
        if (quotes % 2 == 0 and line.endswith(b"\n")) or not line or len(rest) > MAX_LINE:
            break
        line = stream.readline(MAX_LINE)
        if len(line) >= MAX_LINE:
            raise BadInput(f"it has a line longer than the limit of {MAX_LINE >> 20} MiB; is it a table?")
        rest += line
        quotes += line.count(b'"')
    return bytes(rest)


@contextmanager
def _decompressed(file: Path) -> Iterator[Any]:
    if file.suffix.lower() != ".zip":
        openers: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
        with openers.get(file.suffix.lower(), open)(file, "rb") as stream:
            yield stream
        return
    with zipfile.ZipFile(file) as archive:
        members = [
            member
            for member in archive.infolist()
            if not member.is_dir() and not Path(member.filename).name.startswith(".")
        ]
        if len(members) != 1:
            names = listed(member.filename for member in members) or "nothing"
            raise BadInput(f"the archive holds {names}, not one table; unpack it")
        check_expanded(members[0].file_size, file)
        with archive.open(members[0]) as stream:
            yield stream
