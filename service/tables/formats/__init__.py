"""From an uploaded file to `Cells`. Its format is told by its content, and not by its name."""

import re
from collections.abc import Collection
from typing import IO

from breakdown.api_schemas.datasets import FORMATS, FileFormat
from breakdown.api_schemas.problems import ServiceError, refusal
from breakdown.service.tables.cells import Cells
from breakdown.service.tables.formats.archives import ZIP, is_npz, unpacked
from breakdown.service.tables.formats.arff import read_arff
from breakdown.service.tables.formats.delimited import read_delimited
from breakdown.service.tables.formats.scientific import read_libsvm, read_npz
from breakdown.service.tables.formats.structured import half_character, read_json_records
from breakdown.service.tables.formats.typed import read_parquet, read_statistical
from breakdown.service.tables.formats.workbook import OLD_OFFICE, read_workbook
from breakdown.service.tables.limits import TableLimits
from breakdown.wording import quoted

_PARQUET = b"PAR1\x15"
_JSON_RECORDS = re.compile(r'^[ \t]*(\[\s*)?\{\s*"[^"\n]*"\s*:', re.MULTILINE)
_JSON_WITHIN_CHARACTERS = 2000
_STATISTICAL = re.compile(
    rb"(?P<Stata><stata_dta>|[\x68-\x73][\x01\x02]\x01)|(?P<SPSS>\$FL[23]@)"
    rb"|(?P<SAS>\x00{12}\xc2\xea\x81\x60)"
)
_ARFF = re.compile(r"(?:\s*+%.*+)*+\s*+@relation\s", re.IGNORECASE)
# Comments, any rows whose features are all 0, and then a row that has some.
_LIBSVM = re.compile(
    r"(?:\s*+(?:#.*+|[-+]?[\d.]++[ \t]*+\n))*+\s*+[-+]?[\d.e+]++"
    r"(?:[ \t]++(?:qid|\d++):[-+.\deE]++)++[ \t]*+(?:#|\n|$)"
)
_UNREAD = {
    "a PDF document": rb"%PDF-",
    "an HDF5 file": rb"\x89HDF",
    "an SQLite database": rb"SQLite format 3",
    "an Arrow or Feather file": rb"ARROW1|FEA1",
    "a single NumPy array, not an npz archive": rb"\x93NUMPY",
    "a Python pickle": rb"\x80[\x02-\x05]",
    "an R data file": rb"RD[XAB][23]\n|X\n\0\0\0",
    "a SAS transport file": rb"HEADER RECORD\*{7}",
    "a MATLAB file": rb"MATLAB \d",
    "an Avro file": rb"Obj\x01",
    "an ORC file": rb"ORC[\0-\x08\x0a-\x1f]",
    "an image": rb"\x89PNG|\xff\xd8\xff|GIF8[79]a",
    "a bzip2 archive": rb"BZh\d1AY",
    "an xz archive": rb"\xfd7zXZ",
    "a Zstandard archive": rb"\x28\xb5\x2f\xfd",
    "a 7-Zip or RAR archive": rb"7z\xbc\xaf|Rar!\x1a",
    "a tar archive": rb".{257}ustar[\0 ]",
}


def read_file(
    file: IO[bytes], options: FileFormat, expected: Collection[str], limits: TableLimits
) -> Cells:
    """`expected` holds names of columns, by which the header is told from a title above it.

    The file is closed as soon as it is read, so that its pages are free for the cells.
    """
    with file:
        content = unpacked(file, limits)
    if content.startswith(ZIP) and is_npz(content):
        return read_npz(content, options.decimal, limits)
    if content.startswith((*ZIP, OLD_OFFICE)):
        return read_workbook(content, options, expected, limits)
    if found := _STATISTICAL.match(content):
        return read_statistical(content, found.lastgroup or "", options.decimal, limits)
    if content.startswith(_PARQUET) or (content.startswith(b"PAR1") and content.endswith(b"PAR1")):
        return read_parquet(content, options.decimal, limits)
    try:
        text = _decoded(content, options.encoding)
    except ServiceError as error:
        if error.problem.code == "unknown_encoding" or not (kind := _unread_format(content)):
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


def _unread_format(content: bytes) -> str | None:
    """What a file is, if it starts as a format that users may take for one of ours."""
    found = (name for name, start in _UNREAD.items() if re.match(start, content, re.DOTALL))
    return next(found, None)
