"""Excel workbooks."""

import io
import re
import zipfile
import zlib
from collections.abc import Collection

import fastexcel
import numpy as np
import polars as pl

from api_schemas.datasets import FileFormat
from api_schemas.problems import ServiceError, refusal
from breakdown.wording import folded, named, quoted
from service.tables.cells import Cells, row_after_row
from service.tables.limits import TableLimits
from service.tables.records import Records, cells_of

_NEW_ERROR = re.compile(rb">#(?!(?:NULL|VALUE|REF|NUM)!)[A-Z_]+!?(?=</(?:\w+:)?v>)")


def read_workbook(
    content: bytes, options: FileFormat, expected: Collection[str], limits: TableLimits
) -> Cells:
    sheet, decimal = options.sheet, options.decimal
    try:
        book = fastexcel.read_excel(_with_old_errors(content))
        name = _only_sheet(book) if sheet is None else _named_sheet(book, sheet)
        as_text = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
        limits.check_shape(0, as_text.width)
        limits.check_unread_cells(as_text.height * as_text.width)
        if not as_text.width:
            raise refusal("empty_table", "sheet", f"The sheet {quoted(name)} is empty.")
        text = row_after_row(as_text.to_polars().get_columns())
        text = _with_exact_numbers(book, name, text, decimal)
    except (
        fastexcel.FastExcelError,
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        RuntimeError,
        ValueError,
    ) as error:
        raise unreadable_archive(error) from None
    records = Records(
        text,
        np.full(as_text.height, as_text.width),
        np.arange(1, as_text.height + 1),
    )
    return cells_of(records, expected, limits, "row {} of the sheet", options.header)


def unreadable_archive(error: Exception) -> ServiceError:
    detail = (
        f"The file is a zip archive but not a readable workbook or npz ({quoted(str(error))}). "
        "Save it again as xlsx, or send the table itself, plain or gzipped."
    )
    return ServiceError(422, "unreadable_file", detail)


def _with_old_errors(content: bytes) -> bytes:
    """fastexcel refuses a whole sheet for one of the errors that Excel has gained since 2007."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        sheets = [name for name in archive.namelist() if "worksheets/" in name]
        if not any(_NEW_ERROR.search(archive.read(name)) for name in sheets):
            return content
        with zipfile.ZipFile(copy := io.BytesIO(), "w") as mended:
            for name in dict.fromkeys(archive.namelist()):
                part = archive.read(name)
                mended.writestr(name, _NEW_ERROR.sub(b">#N/A", part) if name in sheets else part)
    return copy.getvalue()


def _with_exact_numbers(
    book: fastexcel.ExcelReader, name: str, text: pl.Series, decimal: str | None
) -> pl.Series:
    """fastexcel rounds numbers to nine decimals when it makes text of them."""

    def read_as(dtype: fastexcel.DType) -> pl.Series:
        sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype)
        values = sheet.to_polars().cast(pl.Float64).to_numpy().ravel()
        return pl.Series(values, nan_to_null=True)

    numbers, rounded = read_as("float"), text.cast(pl.Float64, strict=False)
    # Text that looks like a number is read as a float too, but never as a boolean.
    is_number = read_as("boolean").is_not_null() & rounded.is_not_null()
    text = numbers.cast(pl.String).zip_with(is_number & numbers.ne_missing(rounded), text)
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
