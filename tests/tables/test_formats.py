import datetime
import gzip
import io
import json
import unicodedata

import numpy as np
import polars as pl
import pytest
import xlsxwriter

from tests.shared_data import LABELS, LEAKS, binary_table, shared_file
from tests.tables.programs import sas, xls, zipped
from tests.tables.reading import (
    FEATURE_NAMES,
    FEATURES,
    HEADER,
    ROWS,
    read,
    refused,
    text,
    warnings,
)


def grouped(thousands, point, quote=""):
    def cell(value):
        if isinstance(value, str):
            return value
        return quote + f"{value:,}".translate({ord(","): thousands, ord("."): point}) + quote

    return cell


def workbook(sheets, corner=(0, 0), hidden=()):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"default_date_format": "yyyy-mm-dd"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for offset, row in enumerate(rows):
                sheet.write_row(corner[0] + offset, corner[1], row)
            if name in hidden:
                sheet.hide()
    return content.getvalue()


def parquet(frame):
    content = io.BytesIO()
    frame.write_parquet(content)
    return content.getvalue()


TABLE = [HEADER, *ROWS]
FRAME = pl.DataFrame(ROWS, schema=HEADER, orient="row")
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
JSON_LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)

SAME = {
    "clean": text(),
    "tabs": text("\t"),
    "semicolons": text(";"),
    "pipes": text("|"),
    "aligned with spaces": text("   ", lambda value: f'"{value}"'),
    "decimal commas": text(";", grouped("", ",")),
    "quoted decimal commas": text(",", grouped("", ",", '"')),
    "thousands commas": text(",", grouped(",", ".", '"')),
    "thousands points": text(";", grouped(".", ",")),
    "thousands spaces": text(";", grouped("\u202f", ",")),
    "thousands apostrophes": text(";", grouped("'", ".")),
    "typographic minus": text().replace("-1.25", "−1.25"),
    "byte order mark": "\ufeff" + text(),
    "crlf": text().replace("\n", "\r\n"),
    "cr": text().replace("\n", "\r"),
    "no last line end": text().rstrip(),
    "padding": text(",", lambda value: f"  {value}\u00a0"),
    "padded quotes": text(",", lambda value: f' "{value}" '),
    "quoted header only": text().replace("dose,income", '"dose","income"'),
    "blank rows": "\n" + text().replace("\n", "\n\n,,,\n  \n"),
    "title": "Trial 7, by y and site\nExported:,2024-01-05\n\n" + text(),
    "padded title": "Trial 7;;;\n;;;\n" + text(";"),
    "separator hint": "sep=;\n" + text(";"),
    "trailing separators": text().replace("\n", ",\n"),
    "trailing separators under the header": text().replace("\n", ",\n").replace("y,\n", "y\n"),
    "trailing separator in the header": text().replace("y\n", "y,\n"),
    "row names": "".join(f"{i or ''},{line}" for i, line in enumerate(text().splitlines(True))),
    "label case": text().replace("south,no", "south, No ").replace("ich,yes", "ich,yes "),
    "decomposed accents": unicodedata.normalize("NFD", text()),
    "gzip": gzip.compress(text().encode()),
    "xlsx": workbook({"Data": TABLE}),
    "xlsx with a title": workbook({"Data": [["Trial 7"], [], *TABLE]}, corner=(2, 1)),
    "xlsx with a cover": workbook(
        {"Cover": [["Notes"]], "Data": TABLE, "Old": TABLE}, hidden=["Old"]
    ),
    "xls": xls({"Data": TABLE}),
    "xls with a cover": xls({"Cover": [["Notes"]], "Data": TABLE, "Old": TABLE}, hidden=["Old"]),
    "sas7bdat": sas(HEADER, ROWS),
    "zip": zipped({"table.csv": text()}),
    "zip from macOS": zipped(
        {"t/": "", "t/table.csv": text(), "t/.DS_Store": "\0", "__MACOSX/t/._table.csv": "\0"}
    ),
    "zipped workbook": zipped({"table.xlsx": workbook({"Data": TABLE})}),
    "parquet": parquet(FRAME),
    "gzipped parquet": gzip.compress(parquet(FRAME)),
    "json lines": JSON_LINES,
    "json lines with blank lines": "\ufeff" + JSON_LINES.replace("\n", "\r\n\r\n"),
    "json array": json.dumps(RECORDS, indent=2),
}


def assert_is_the_clean_table(table):
    assert table.dataset.feature_names == FEATURE_NAMES
    assert table.features.tolist() == FEATURES
    assert table.signs().tolist() == [-1, 1, 1, -1, -1]
    assert table.row_indices.tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("name", SAME)
def test_each_way_of_saving_gives_the_clean_table(name):
    assert_is_the_clean_table(read(SAME[name]))


@pytest.mark.parametrize("name", ["xlsx", "xls", "sas7bdat", "parquet", "json lines"])
def test_a_decimal_comma_leaves_stored_numbers_alone(name):
    assert_is_the_clean_table(read(SAME[name], decimal=","))


def test_numbers_typed_as_text_in_a_sheet_follow_the_decimal_mark():
    content = workbook({"S": [["a", "b", "y"], ["1.234", "0,5", 0], [1.234, "1,5", 1]]})
    assert refused(content).code == "ambiguous_decimal"
    assert read(content, decimal=",").features.tolist() == [[1234, 0.5], [1.234, 1.5]]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_is_asked_for_and_never_guessed(encoding):
    content = text().encode(encoding)
    problem = refused(content)
    assert (problem.code, problem.errors[0].field) == ("undecodable_file", "encoding")
    assert_is_the_clean_table(read(content, encoding=encoding))


def test_an_unusual_separator_is_an_option():
    assert "`delimiter`" in refused(text("~").replace(" ", "")).detail
    assert_is_the_clean_table(read(text("~"), delimiter="~"))


def test_several_sheets_need_a_choice():
    content = workbook({"2023": [HEADER, *ROWS[:3]], "2024": TABLE})
    assert "'2023', '2024'" in refused(content).detail
    assert refused(content, sheet="2025").code == "unknown_sheet"
    assert_is_the_clean_table(read(content, sheet="2024"))


DAY = datetime.date(2024, 1, 5)
LATE_TEXT = [["x", "y"], *([i, i % 2] for i in range(1500)), ["n.d.", 1]]
REFUSED = {
    "empty": ("", "empty_table", "no data"),
    "header only": ("x,y\n\n", "empty_table", "no data"),
    "long row": (text().replace("950", "9,50"), "ragged_rows", "line 3 has 5 cells"),
    "short row": (text().replace("950,", ""), "ragged_rows", "line 3 has 3 cells"),
    "footer": (text() + "\nSource: us\n", "ragged_rows", "line 8 has 1 cell"),
    "line break in a cell": ('x,y\n"a\nb",1\n1\n', "ragged_rows", "line 4 has 1 cell"),
    "repeated name": (text().replace("income", "dose"), "duplicate_columns", "'dose'"),
    "repeated header": (text() + text(), "repeated_header", "line 7"),
    "unnamed column": (text().replace("income", ""), "unnamed_column", "'column_2'"),
    "open quote": (text().replace("Zürich", '"Zürich'), "unbalanced_quotes", "line 4"),
    "quotes that swallow rows": (text().replace("south", '"south'), "unbalanced_quotes", "line 3"),
    "cut gzip": (SAME["gzip"][:-12], "unreadable_file", "gzip"),
    "cut workbook": (SAME["xlsx"][:-40], "unreadable_file", "workbook"),
    "cut sas7bdat": (SAME["sas7bdat"][:2000], "unreadable_file", "SAS"),
    "cut parquet": (SAME["parquet"][:-9], "unreadable_file", "Parquet"),
    "late text in a sheet": (workbook({"S": LATE_TEXT}), "text_in_numeric_column", "row 1502"),
    "dates in a sheet": (workbook({"S": [["x", "y"], [DAY, 0], [DAY, 1]]}), "date_column", "'x'"),
    "dates in parquet": (parquet(FRAME.with_columns(day=DAY)), "date_column", "'day'"),
    "lists in parquet": (
        parquet(FRAME.with_columns(tags=pl.lit(["a"]))),
        "nested_column",
        "'tags'",
    ),
    "nested json": (JSON_LINES.replace("950", "[950]"), "nested_column", "'income'"),
    "deep json": ('{"y":' + "[" * 100_000, "invalid_json", "nested too deeply"),
    "broken json": (JSON_LINES.replace("950", "950,"), "invalid_json", "Line 2"),
    "comma in an array": ('[\n{"x": 1, "y": 0},\n]', "invalid_json", "as JSON: "),
    "comment over json": ("// note\n" + JSON_LINES, "invalid_json", "at '// note'"),
    "repeated key": (JSON_LINES.replace("income", "dose"), "invalid_json", "'dose'"),
    "half a character": (JSON_LINES.replace("south", "\\ud800"), "invalid_text", "surrogate"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_broken_file_is_refused_with_its_cause(name):
    content, code, cause = REFUSED[name]
    problem = refused(content)
    assert (problem.status, problem.code) == (422, code)
    assert cause in problem.detail


def test_a_key_missing_from_the_first_row_keeps_its_place():
    table = read(JSON_LINES.replace('"dose": 0.5, ', ""), missing="drop")
    assert table.dataset.feature_names[:2] == ["dose", "income"]
    assert table.row_indices.tolist() == [1, 2, 3, 4]
    assert warnings(table)["rows_dropped"].columns == ["dose"]


@pytest.mark.parametrize("name", LABELS)
def test_public_tables_are_read_as_the_csv_module_reads_them(name):
    exclude = [LEAKS[name]] if name in LEAKS else []
    table = read(shared_file(name).read_bytes(), label=LABELS[name], exclude=exclude)
    features, signs = binary_table(name)
    np.testing.assert_array_equal(table.features, features)
    np.testing.assert_array_equal(table.signs(), signs)


@pytest.mark.parametrize("quote_style", ["never", "always"])
def test_rows_keep_their_order_and_line_across_blocks(quote_style):
    values = np.random.default_rng(0).standard_normal((30_000, 10))
    frame = pl.DataFrame(values).with_columns(y=np.arange(30_000) % 2)
    content = frame.write_csv(quote_style=quote_style)
    np.testing.assert_array_equal(read(content).features, values)
    assert "line 30002 has 2 cells" in refused(content + "1,2\n").detail


def test_parquet_numbers_give_the_table_that_their_text_does():
    frame = pl.DataFrame(
        {
            "id": [2**62, 2**62 + 1, None, 3, 4],
            "single": pl.Series([0.1, 1.234, None, float("nan"), 7], dtype=pl.Float32),
            "code": [0.5, 1.5, None, 0.5, 1.5],
            "site": ["a", "b", None, "a", "b"],
            "whole": [1, 2**53 + 1, None, None, 3],
            "y": [0, 1, None, 0, 1],
        }
    )
    options = {"id_column": "id", "categorical": ["code"], "missing": "impute", "decimal": "."}
    ours, theirs = read(parquet(frame), **options), read(frame.write_csv(), **options)
    assert (ours.dataset, ours.row_ids) == (theirs.dataset, theirs.row_ids)
    assert ours.features.tolist() == theirs.features.tolist()
    assert ours.features[:, 0].tolist() == [0.1, 1.234, 1.234, 7]
