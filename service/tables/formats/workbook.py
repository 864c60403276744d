"""Excel workbooks: xlsx through fastexcel, and xls through xlrd."""

import io
import re
import zipfile
from collections.abc import Callable, Collection, Iterable
from typing import Any

import fastexcel
import numpy as np
import polars as pl

from breakdown.api_schemas.datasets import FileFormat
from breakdown.api_schemas.problems import refusal
from breakdown.service.tables.cells import Cells, Indices, row_after_row
from breakdown.service.tables.formats.archives import ZIP_ERRORS, unreadable_archive
from breakdown.service.tables.formats.records import Records, cells_of
from breakdown.service.tables.formats.typed import reading
from breakdown.service.tables.limits import TableLimits
from breakdown.wording import folded, named, quoted

OLD_OFFICE = b"\xd0\xcf\x11\xe0"
_NEW_ERROR = re.compile(rb">#(?!(?:NULL|VALUE|REF|NUM)!)[A-Z_]+!?(?=</(?:\w+:)?v>)")
_CELL = rb"<(?:\w+:)?c(?=[\s>])(?![^<>]*/>)"
"""The start of a cell that holds something. One with only a format costs fastexcel nothing."""
_PLACE = re.compile(rb"(" + _CELL + rb"""[^<>]*?\sr=["'])([A-Z]{1,3})([0-9]{1,7})""")
_NO_PLACE = re.compile(_CELL + rb"(?![^<>]*\sr=)")
_PIECE_BYTES = 2**22
_CHEAP_CELLS = 100_000


def read_workbook(
    content: bytes, options: FileFormat, expected: Collection[str], limits: TableLimits
) -> Cells:
    read = _read_xls if content.startswith(OLD_OFFICE) else _read_xlsx
    records = read(content, options, limits)
    return cells_of(records, expected, limits, "row {} of the sheet", options.header)


def _read_xlsx(content: bytes, options: FileFormat, limits: TableLimits) -> Records:
    def is_table(name: str) -> bool:
        sheet = book.load_sheet(name, header_row=None, dtypes="string")
        return sheet.visible == "visible" and min(sheet.height, sheet.width) > 1

    try:
        content, rows = _mended(content, limits)
        book = fastexcel.read_excel(content)
        name = _chosen_sheet(book.sheet_names, options.sheet, is_table)
        as_text = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
        height, width = as_text.height, as_text.width
        _check_sheet(name, height, width, limits)
        text = row_after_row(as_text.to_polars().get_columns())
        text = _with_exact_numbers(book, name, text, options.decimal)
    except (fastexcel.FastExcelError, *ZIP_ERRORS) as error:
        raise unreadable_archive(error) from None
    lines = np.arange(1, height + 1) if rows is None else rows[:height]
    return Records(text, np.full(height, width), lines)


def _check_sheet(name: str, height: int, width: int, limits: TableLimits) -> None:
    limits.check_shape(0, width)
    limits.check_unread_cells(height * width)
    if not width:
        raise refusal("empty_table", "sheet", f"The sheet {quoted(name)} is empty.")


def _mended(content: bytes, limits: TableLimits) -> tuple[bytes, Indices | None]:
    """A workbook that fastexcel reads well, and its rows' own numbers if they have moved.

    fastexcel refuses a whole sheet for one of the errors that Excel has gained since 2007. It also
    fills the whole rectangle around the cells in use, so empty rows and columns are taken out if
    they make up most of it.
    """
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        sheets = {name: archive.read(name) for name in archive.namelist() if "worksheets/" in name}
        used = {name: _in_use(sheet) for name, sheet in sheets.items()}
        scattered = any(_is_scattered(*each) for each in used.values())
        # A cell that does not give its place follows the one before, and would not move with it.
        scattered = scattered and not any(map(_NO_PLACE.search, sheets.values()))
        if not scattered and not any(map(_NEW_ERROR.search, sheets.values())):
            return content, None
        rows = sorted(set[int]().union(*(rows for rows, _ in used.values())))
        with zipfile.ZipFile(copy := io.BytesIO(), "w") as mended:
            for name in dict.fromkeys(archive.namelist()):
                part = archive.read(name)
                if name in sheets:
                    part = _NEW_ERROR.sub(b">#N/A", part)
                if name in sheets and scattered:
                    limits.check_unread_cells(len(used[name][0]) * len(used[name][1]))
                    part = _packed(part, rows, sorted(used[name][1]))
                mended.writestr(name, part)
    return copy.getvalue(), np.array(rows) if scattered else None


def _in_use(sheet: bytes) -> tuple[set[int], set[int]]:
    """The numbers of the rows and of the columns in which a cell holds something."""
    rows, columns, start = set[bytes](), set[bytes](), 0
    while start < len(sheet):
        stop = sheet.find(b">", start + _PIECE_BYTES) + 1 or len(sheet)
        if places := _PLACE.findall(sheet, start, stop):
            _, letters, digits = zip(*places, strict=True)
            columns.update(letters)
            rows.update(digits)
        start = stop
    return {*map(int, rows)}, {*map(_column_number, columns)}


def _is_scattered(rows: set[int], columns: set[int]) -> bool:
    rectangle = max(rows, default=0) * max(columns, default=0)
    return rectangle > 2 * len(rows) * len(columns) + _CHEAP_CELLS


def _packed(sheet: bytes, rows: Iterable[int], columns: Iterable[int]) -> bytes:
    """With these rows and columns moved up against each other."""
    new_rows = {old: b"%d" % new for new, old in enumerate(rows, 1)}
    new_columns = {_letters(old): _letters(new) for new, old in enumerate(columns, 1)}
    return _PLACE.sub(lambda cell: cell[1] + new_columns[cell[2]] + new_rows[int(cell[3])], sheet)


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**at for at, letter in enumerate(reversed(letters)))


def _letters(column: int) -> bytes:
    before, last = divmod(column - 1, 26)
    return (_letters(before) if before else b"") + bytes([ord("A") + last])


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


def _read_xls(content: bytes, options: FileFormat, limits: TableLimits) -> Records:
    """fastexcel reads xls too, but would fill the rectangle that a stray cell spans."""
    import xlrd

    def is_table(name: str) -> bool:
        sheet = book.sheet_by_name(name)
        return not sheet.visibility and min(sheet.nrows, sheet.ncols) > 1

    def as_text(cell: Any) -> str:
        if cell.ctype == xlrd.XL_CELL_NUMBER:
            return repr(cell.value).removesuffix(".0").replace(".", options.decimal or ".")
        if cell.ctype == xlrd.XL_CELL_DATE:
            return str(xlrd.xldate_as_datetime(cell.value, book.datemode))
        if cell.ctype == xlrd.XL_CELL_BOOLEAN:
            return "true" if cell.value else "false"
        return cell.value.strip() if cell.ctype == xlrd.XL_CELL_TEXT else ""

    with reading("Excel", "If it has a password, remove that. Save it as xlsx or as CSV."):
        book = xlrd.open_workbook(file_contents=content, ragged_rows=True, logfile=io.StringIO())
        name = _chosen_sheet(book.sheet_names(), options.sheet, is_table)
        rows = {}
        for line, row in enumerate(book.sheet_by_name(name).get_rows(), 1):
            if texts := {at: text for at, text in enumerate(map(as_text, row)) if text}:
                rows[line] = texts
        columns = sorted(set[int]().union(*rows.values()))
        _check_sheet(name, len(rows), len(columns), limits)
        text = pl.Series([row.get(column, "") for row in rows.values() for column in columns])
    return Records(text, np.full(len(rows), len(columns)), np.array([*rows]))


def _chosen_sheet(names: list[str], wanted: str | None, is_table: Callable[[str], bool]) -> str:
    if wanted is not None:
        for name in names:
            if folded(name) == folded(wanted):
                return name
        detail = f"No sheet is named {quoted(wanted)}. Set `sheet` to one of {named(names)}."
        raise refusal("unknown_sheet", "sheet", detail)
    if not names:
        raise ValueError("it has no sheets")
    if len(names) > 1:
        names = [*filter(is_table, names)] or names
    if len(names) > 1:
        detail = f"The workbook has several tables. Set `sheet` to one of {named(names)}."
        raise refusal("sheet_required", "sheet", detail)
    return names[0]
