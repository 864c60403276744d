"""Reading an uploaded file, whose format is told by its content and not by its name."""

import gzip
import re
import zlib
from collections.abc import Collection
from typing import IO

from api_schemas.datasets import FileFormat
from api_schemas.problems import ServiceError, refusal
from service.tables.cells import Cells
from service.tables.delimited import read_delimited
from service.tables.limits import MIB, TableLimits
from service.tables.structured import half_character, read_json_records, read_parquet
from service.tables.wording import quoted
from service.tables.workbook import read_workbook

_GZIP = b"\x1f\x8b"
_ZIP = b"PK\x03\x04"
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"
_PARQUET = b"PAR1\x15"
_JSON_RECORDS = re.compile(r'^[ \t]*(\[\s*)?\{\s*"[^"\n]*"\s*:', re.MULTILINE)
_JSON_WITHIN_CHARACTERS = 2000


def read_file(
    file: IO[bytes], options: FileFormat, expected: Collection[str], limits: TableLimits
) -> Cells:
    """`expected` holds names of columns, by which the header is told from a title above it.

    The file is closed as soon as it is read, so that its pages are free for the cells.
    """
    with file:
        content = _unpacked(file, limits)
    if content.startswith(_ZIP):
        return read_workbook(content, options.sheet, options.decimal, expected, limits)
    if content.startswith(_PARQUET) or (content.startswith(b"PAR1") and content.endswith(b"PAR1")):
        return read_parquet(content, options.decimal, limits)
    if content.startswith(_OLD_OFFICE):
        detail = "The file is an xls workbook, or has a password. Save it as plain xlsx or as CSV."
        raise refusal("unreadable_file", "file", detail)
    text = _decoded(content, options.encoding)
    del content
    text = text.removeprefix("\ufeff")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if _JSON_RECORDS.search(text, 0, _JSON_WITHIN_CHARACTERS):
        return read_json_records(text, options.decimal, limits)
    try:
        return read_delimited(text, options.delimiter, expected, limits)
    except UnicodeError:
        raise half_character() from None


def _unpacked(file: IO[bytes], limits: TableLimits) -> bytes:
    file.seek(0)
    is_gzip = file.read(len(_GZIP)) == _GZIP
    file.seek(0)
    if not is_gzip:
        return file.read()
    try:
        # Measured before it is kept, so that an oversized file takes no memory.
        with gzip.open(file) as stream:
            while stream.read(MIB):
                limits.check_unpacked(stream.tell())
            size = stream.tell()
            stream.seek(0)
            return stream.read(size)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        detail = f"The gzip file is damaged or cut short ({error}). Compress it again."
        raise ServiceError(422, "unreadable_file", detail) from None


def _decoded(content: bytes, encoding: str) -> str:
    cure = (
        "Set `encoding` to the one it was saved in, such as `cp1252` (Excel's CSV on Windows) or "
        "`utf-16` (its Unicode text), or save it as UTF-8."
    )
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        detail = f"The file is not {quoted(encoding)} text at line {line}. {cure}"
        raise refusal("undecodable_file", "encoding", detail) from None
    except (LookupError, ValueError):
        detail = f"{quoted(encoding)} is not an encoding that can read this file. {cure}"
        raise refusal("unknown_encoding", "encoding", detail) from None
    if (zero := text.find("\0")) >= 0:
        line = text.count("\n", 0, zero) + 1
        detail = (
            f"Line {line} holds a NUL character. Remove it, unless the file is not "
            f"{quoted(encoding)} text at all. {cure}"
        )
        raise refusal("undecodable_file", "encoding", detail)
    return text
