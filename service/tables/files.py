"""Reading an uploaded file, whose format is told by its content and not by its name."""

import re
from collections.abc import Collection
from typing import IO

from breakdown.api_schemas.datasets import FORMATS, FileFormat
from breakdown.api_schemas.problems import ServiceError, refusal
from breakdown.service.tables.archives import ZIP, is_npz, unpacked
from breakdown.service.tables.arff import read_arff
from breakdown.service.tables.binary import binary_format
from breakdown.service.tables.cells import Cells
from breakdown.service.tables.delimited import read_delimited
from breakdown.service.tables.limits import TableLimits
from breakdown.service.tables.parquet import read_parquet
from breakdown.service.tables.scientific import read_libsvm, read_npz
from breakdown.service.tables.statistical import read_statistical
from breakdown.service.tables.structured import half_character, read_json_records
from breakdown.service.tables.workbook import OLD_OFFICE, read_workbook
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
