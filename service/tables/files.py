"""Reading an uploaded file, whose format is told by its content and not by its name."""

import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Collection
from typing import IO

from api_schemas.datasets import FORMATS, FileFormat
from api_schemas.problems import ServiceError, refusal
from breakdown.wording import quoted
from service.tables.binary import binary_format
from service.tables.cells import Cells
from service.tables.delimited import read_delimited
from service.tables.limits import MIB, TableLimits
from service.tables.parquet import read_parquet
from service.tables.scientific import read_arff, read_libsvm, read_npz, read_statistical
from service.tables.structured import half_character, read_json_records
from service.tables.workbook import read_workbook, unreadable_archive

_GZIP = b"\x1f\x8b"
_ZIP = b"PK\x03\x04"
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"
_PARQUET = b"PAR1\x15"
_JSON_RECORDS = re.compile(r'^[ \t]*(\[\s*)?\{\s*"[^"\n]*"\s*:', re.MULTILINE)
_JSON_WITHIN_CHARACTERS = 2000
_STATISTICAL = re.compile(rb"(?P<Stata><stata_dta>|[\x68-\x73][\x01\x02]\x01)|(?P<SPSS>\$FL[23]@)")
_ARFF = re.compile(r"(?:\s*+%.*+)*+\s*+@relation\s", re.IGNORECASE)
# Comments, any rows whose features are all 0, and then a row that has some.
_LIBSVM = re.compile(
    r"(?:\s*+(?:#.*+|[-+]?[\d.]++[ \t]*+\n))*+\s*+[-+]?[\d.e+]++"
    r"(?:[ \t]++(?:qid|\d++):[-+.\deE]++)++[ \t]*+(?:#|\n|$)"
)


def read_file(
    file: IO[bytes], options: FileFormat, expected: Collection[str], limits: TableLimits
) -> Cells:
    """`expected` holds names of columns, by which the header is told from a title above it.

    The file is closed as soon as it is read, so that its pages are free for the cells.
    """
    with file:
        content = _unpacked(file, limits)
    if content.startswith(_ZIP):
        if all(name.endswith(".npy") for name in _members(content, limits)):
            return read_npz(content, options.decimal, limits)
        return read_workbook(content, options, expected, limits)
    if found := _STATISTICAL.match(content):
        return read_statistical(content, found.lastgroup or "", options.decimal, limits)
    if content.startswith(_PARQUET) or (content.startswith(b"PAR1") and content.endswith(b"PAR1")):
        return read_parquet(content, options.decimal, limits)
    if content.startswith(_OLD_OFFICE):
        detail = "The file is an xls workbook, or has a password. Save it as plain xlsx or as CSV."
        raise refusal("unreadable_file", "file", detail)
    try:
        text = _decoded(content, options.encoding)
    except ServiceError as error:
        if error.problem.code == "unknown_encoding" or not (kind := binary_format(content)):
            raise
        detail = f"The file is {kind}, in a format that is not read. Save the table as {FORMATS}."
        raise refusal("unreadable_file", "file", detail) from None
    del content
    text = text.removeprefix("\ufeff")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if _JSON_RECORDS.search(text, 0, _JSON_WITHIN_CHARACTERS):
        return read_json_records(text, options.decimal, limits)
    try:
        if _ARFF.match(text):
            return read_arff(text, options.decimal, limits)
        if options.delimiter is None and _LIBSVM.match(text):
            return read_libsvm(text, expected, limits)
        return read_delimited(text, options, expected, limits)
    except UnicodeError:
        raise half_character() from None


def _members(content: bytes, limits: TableLimits) -> list[str]:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            limits.check_unpacked(sum(member.file_size for member in archive.infolist()))
            # A member that is longer than it declares fails its checksum here.
            for member in archive.infolist():
                with archive.open(member) as stream:
                    while stream.read(MIB):
                        pass
            return archive.namelist()
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise unreadable_archive(error) from None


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
