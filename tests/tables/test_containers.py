"""Zip archives, workbooks and npz files cost what they hold, whatever they declare."""

import datetime
import io
import struct
import tracemalloc
import zipfile

import fastexcel
import numpy as np
import pytest
import xlsxwriter
import xlwt

from breakdown.service.tables.limits import MIB, TableLimits
from tests.tables.programs import xls, zipped
from tests.tables.reading import read, refused, text
from tests.tables.test_formats import TABLE, assert_is_the_clean_table
from tests.tables.test_other_formats import X, Y, csr, written


def peak_bytes(work):
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("content", "code", "cause"),
    [
        (zipped({"a.csv": text(), "b.csv": text()}), "several_files", "'a.csv', 'b.csv'"),
        (zipped({"folder/": ""}), "empty_table", "no file"),
        (zipped({}), "empty_table", "no file"),
        (zipped({"a.zip": zipped({"a.csv": text()})}), "unreadable_file", "holds another"),
        (zipped({"a.csv": text()}, zipfile.ZIP_BZIP2), "unreadable_file", "Deflate"),
    ],
    ids=["two", "a folder", "empty", "nested", "bzip2"],
)
def test_a_zip_archive_must_hold_one_table(content, code, cause):
    problem = refused(content)
    assert problem.code == code
    assert cause in problem.detail


def test_a_zip_archive_is_not_inflated_past_the_limit_or_its_declared_size():
    content, limits = (
        zipped({"a.csv": b"1,2\n" * 16 * MIB}),
        TableLimits(max_decompressed_bytes=MIB),
    )
    lying = content.replace(struct.pack("<I", 64 * MIB), struct.pack("<I", 1000))
    for each, code in ((content, "decompressed_too_large"), (lying, "unreadable_file")):
        problem, peak = peak_bytes(lambda each=each: refused(each, limits=limits))
        assert (problem.code, peak < 8 * MIB) == (code, True)


def xlsx_with(*cells):
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        for at, row in enumerate(TABLE):
            sheet.write_row(2 * at + 3, 1, row)
        for cell in cells:
            sheet.write(*cell)
        sheet.write_blank(500_000, 200, None, book.add_format({"bold": True}))
        book.add_worksheet().write(900_000, 9000, "A note")
    return file.getvalue()


def test_a_far_cell_adds_one_row_and_one_column_to_an_xlsx_sheet(monkeypatch):
    areas, load = [], fastexcel.ExcelReader.load_sheet

    def measured(*arguments, **options):
        sheet = load(*arguments, **options)
        areas.append(sheet.total_height * sheet.width)
        return sheet

    monkeypatch.setattr(fastexcel.ExcelReader, "load_sheet", measured)
    table = read(xlsx_with((1_048_575, 16_383, " ")))
    assert_is_the_clean_table(table)
    assert table.lines.tolist() == [6, 8, 10, 12, 14]
    assert "row 1048576 of the sheet" in refused(xlsx_with((1_048_575, 25, "note"))).detail
    assert 0 < max(areas) <= 8 * 5


def test_cells_scattered_over_a_sheet_are_limited_before_it_is_loaded(monkeypatch):
    monkeypatch.delattr(fastexcel, "read_excel")
    content = xlsx_with(*((100 * at, 5 + at, 1) for at in range(12_000)))
    assert refused(content).code == "too_many_cells"


def test_a_far_cell_costs_an_xls_sheet_little():
    content = xls({"S": TABLE}, [(65_535, 255, " ")])
    table, peak = peak_bytes(lambda: read(content))
    assert_is_the_clean_table(table)
    assert peak < 40 * MIB
    assert "row 65536 of the sheet" in refused(xls({"S": TABLE}, [(65_535, 255, "note")])).detail


def test_xls_has_dates_booleans_and_sheets_as_xlsx_has():
    day, style = datetime.date(2024, 1, 5), xlwt.easyxf(num_format_str="yyyy-mm-dd")
    rows = [["x", "y", "day"], [1, True], [2, False]]
    content = xls({"A": rows, "B": rows}, [(1, 2, day, style), (2, 2, day, style)])
    assert refused(content).code == "sheet_required"
    assert refused(content, sheet="b").code == "date_column"
    assert read(content, sheet="b", exclude=["day"]).dataset.class_values == ["false", "true"]
    assert refused(content[:600]).code == "unreadable_file"


@pytest.mark.parametrize(
    "dtype", [*np.typecodes["All"].replace("n", "").replace("N", ""), ">f2", ">g"]
)
def test_an_array_of_any_type_is_read_or_refused_by_name(dtype):
    whole = np.array([[0, 1], [1, 1], [1, 0], [0, 0], [1, 1]])
    values = whole.astype({"M": "M8[D]", "m": "m8[s]", "V": [("a", "i8")]}.get(dtype, dtype))
    matrix = csr(whole)
    parts = {"indices": matrix.indices, "indptr": matrix.indptr, "shape": matrix.shape}
    dense = written(lambda file: np.savez(file, X=values, y=Y))
    sparse = written(lambda file: np.savez(file, data=values[whole > 0], y=Y, **parts))
    if values.dtype.kind in "biuf":
        labelled = written(lambda file: np.savez(file, X=whole, y=Y.astype(dtype)))
        for table in map(read, (dense, sparse, labelled)):
            assert (table.features.tolist(), table.class_index.tolist()) == (whole.tolist(), [*Y])
    elif values.dtype.kind in "SU":
        assert read(dense).features.tolist() == whole.tolist()
    else:
        assert "X holds" in refused(dense).detail or "'x0'" in refused(dense).detail
        assert "holds" in refused(sparse).detail


def test_a_long_double_past_a_double_s_range_is_named():
    values = X.astype(np.longdouble)
    values[3, 1] = np.finfo(np.longdouble).max
    problem = refused(written(lambda file: np.savez(file, X=values, y=Y)))
    assert (problem.code, problem.errors[0].row) == ("infinite_value", 3)


def declared(dtype, shape):
    header = {"descr": dtype, "fortran_order": False, "shape": shape}
    return written(lambda file: np.lib.format.write_array_header_1_0(file, header))


@pytest.mark.parametrize(
    ("dtype", "shape"),
    [("<U0", (9 * 10**7, 1)), ("<f8", (9 * 10**7, 0)), ("<f8", (10**7, 2)), ("<f8", (0, 10**12))],
)
def test_a_shape_that_is_only_declared_is_refused_at_once(dtype, shape):
    content = zipped({"X.npy": declared(dtype, shape), "y.npy": declared(dtype, shape)})
    problem, peak = peak_bytes(lambda: refused(content))
    assert problem.code in ("unreadable_file", "too_many_columns")
    assert peak < 8 * MIB


def test_an_array_past_the_limits_is_not_loaded():
    content = written(
        lambda file: np.savez_compressed(file, X=np.zeros((10**6, 8)), y=np.zeros(10**6))
    )
    problem, peak = peak_bytes(lambda: refused(content, limits=TableLimits(max_cells=1000)))
    assert (problem.code, peak < 8 * MIB) == ("too_many_cells", True)
