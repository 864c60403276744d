"""Excel workbooks."""

import io
import zipfile
import zlib
from collections.abc import Collection

import fastexcel
import numpy as np
import polars as pl

from api_schemas.problems import ServiceError, refusal
from service.tables.cells import Cells, row_after_row
from service.tables.limits import TableLimits
from service.tables.records import Records, cells_of
from service.tables.wording import folded, named, quoted

_BLOCK_BYTES = 2**20


def read_workbook(
    content: bytes,
    sheet: str | None,
    decimal: str | None,
    expected: Collection[str],
    limits: TableLimits,
) -> Cells:
    try:
        _check_unpacked_size(content, limits)
        book = fastexcel.read_excel(content)
        name = _only_sheet(book) if sheet is None else _named_sheet(book, sheet)
        as_text = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
        limits.check_shape(as_text.height, as_text.width)
        if not as_text.width:
            raise refusal("empty_table", "sheet", f"The sheet {quoted(name)} is empty.")
        text = row_after_row(as_text.to_polars().get_columns())
        as_numbers = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float")
        numbers = pl.Series(as_numbers.to_polars().to_numpy().ravel(), nan_to_null=True)
    except (
        fastexcel.FastExcelError,
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        RuntimeError,
        ValueError,
    ) as error:
        raise ServiceError(
            422,
            "unreadable_file",
            f"The file is a zip archive but not a readable workbook ({quoted(str(error))}). Save "
            "it again as xlsx, or send the table itself, plain or gzipped.",
        ) from None
    records = Records(
        _at_full_precision(text, numbers, decimal),
        np.full(as_text.height, as_text.width),
        np.arange(1, as_text.height + 1),
    )
    return cells_of(records, expected, limits, "row {} of the sheet")


def _check_unpacked_size(content: bytes, limits: TableLimits) -> None:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        limits.check_unpacked(sum(member.file_size for member in archive.infolist()))
        # A member that is longer than it declares fails its checksum here.
        for member in archive.infolist():
            with archive.open(member) as stream:
                while stream.read(_BLOCK_BYTES):
                    pass


def _at_full_precision(text: pl.Series, numbers: pl.Series, decimal: str | None) -> pl.Series:
    """fastexcel rounds numbers to nine decimals when it makes text of them."""
    # It never writes a trailing zero or a padding zero, so a cell with one is the user's text.
    as_written = text.str.contains(r"^-?(0|[1-9][0-9]*)(\.[0-9]*[1-9])?$")
    is_number = as_written & numbers.is_not_null()
    rounded = is_number & (text.cast(pl.Float64, strict=False) != numbers)
    text = numbers.cast(pl.String).zip_with(rounded, text)
    if decimal == ",":
        text = text.str.replace(".", ",", literal=True).zip_with(is_number, text)
    return text


def _named_sheet(book: fastexcel.ExcelReader, sheet: str) -> str:
    for name in book.sheet_names:
        if folded(name) == folded(sheet):
            return name
    detail = f"No sheet is named {quoted(sheet)}. Set `sheet` to one of {named(book.sheet_names)}."
    raise refusal("unknown_sheet", "sheet", detail)


def _only_sheet(book: fastexcel.ExcelReader) -> str:
    names = book.sheet_names
    if not names:
        raise ValueError("it has no sheets")
    if len(names) > 1:
        sheets = (book.load_sheet(name, header_row=None, dtypes="string") for name in names)
        tables = [s.name for s in sheets if s.visible == "visible" and min(s.height, s.width) > 1]
        names = tables or names
    if len(names) > 1:
        detail = f"The workbook has several tables. Set `sheet` to one of {named(names)}."
        raise refusal("sheet_required", "sheet", detail)
    return names[0]
