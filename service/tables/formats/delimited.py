"""CSV and its relatives."""

import csv
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from breakdown.api_schemas.datasets import FileFormat
from breakdown.api_schemas.problems import ServiceError, refusal
from breakdown.service.tables.cells import BLOCK_CELLS, Cells, empty_table
from breakdown.service.tables.formats.records import (
    HEAD_RECORDS,
    Records,
    cells_of,
    header_position,
)
from breakdown.service.tables.limits import TableLimits

if TYPE_CHECKING:
    from _csv import Reader

_USUAL_DELIMITERS = ",;\t|"
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_HEAD_CHARACTERS = 2_000_000
_BLOCK_CHARACTERS = 4_000_000


def read_delimited(
    text: str, options: FileFormat, expected: Collection[str], limits: TableLimits
) -> Cells:
    """`text` has \\n for its line ends."""
    if not text or text.isspace():
        raise empty_table()
    limits.check_unread_cells(text.count("\n"))
    csv.field_size_limit(2**31 - 1)
    given = options.delimiter
    delimiter = _find_delimiter(text, expected) if given is None else _given(given)
    # Only quotes and runs of spaces need the csv module; the rest is split several times faster.
    cut = len(text) if delimiter == " " else _line_end(text, text.rfind('"'))
    n_cells = text.count("\n", cut) + text.count(delimiter, cut)
    limits.check_unread_cells(n_cells)
    parts = []
    try:
        for part in _parsed(text, cut, delimiter):
            n_cells += len(part.text)
            limits.check_unread_cells(n_cells)
            parts.append(part)
    except ServiceError as error:
        if error.problem.code != "unbalanced_quotes" or not _never_quoted(text, delimiter):
            raise
        limits.check_unread_cells(text.count("\n") + text.count(delimiter))
        parts, cut = [], 0
    parts += _split(text, cut, delimiter)
    records = Records(
        pl.concat([part.text for part in parts]),
        np.concatenate([part.widths for part in parts]),
        np.concatenate([part.lines for part in parts]),
    )
    return cells_of(records, expected, limits, "line {}", options.header, delimiter, text[0] == '"')


def _never_quoted(text: str, delimiter: str) -> bool:
    """Plain TSV has no quoting: lines are equally wide, and a few cells open with a quote."""
    if delimiter != "\t":
        return False
    lines = pl.Series(text.split("\n"))
    lines = lines.filter(lines != "")
    tabs, quoted = lines.str.count_matches("\t", literal=True), lines.str.contains('(^|\t)"')
    return tabs.n_unique() == 1 and tabs[0] > 0 and 10 * quoted.sum() < len(lines)


def _given(delimiter: str) -> str:
    delimiter = _DELIMITER_NAMES.get(delimiter.lower(), delimiter)
    if len(delimiter) != 1 or delimiter in '"\r\n\0':
        detail = "`delimiter` must be `tab`, `space` or one character other than a quote."
        raise refusal("invalid_delimiter", "delimiter", detail)
    return delimiter


def _find_delimiter(text: str, expected: Collection[str]) -> str:
    """The separator that gives a header with an expected name, and most rows of its width."""

    def merit(delimiter: str) -> tuple[bool, int, int]:
        head = []
        with suppress(csv.Error):
            reader = _reader(text, min(len(text), _HEAD_CHARACTERS), delimiter, strict=False)
            stripped = ([cell.strip() for cell in record] for record in reader)
            head = list(islice(filter(any, stripped), HEAD_RECORDS))
        if not head:
            return False, 0, 0
        position, is_expected = header_position(head, expected)
        width = len(head[position])
        agreeing = sum(len(record) == width for record in head[position:])
        return is_expected, agreeing if width > 1 else 0, width

    merits = {delimiter: merit(delimiter) for delimiter in _USUAL_DELIMITERS}
    best = max(merits, key=merits.__getitem__)
    if not merits[best][0] and (spaces := merit(" "))[1] > merits[best][1]:
        return " " if spaces[0] or merits[best][1] == 0 else best
    return best


def _line_end(text: str, position: int) -> int:
    return 0 if position < 0 else text.find("\n", position) + 1 or len(text)


def _blocks(text: str, start: int, stop: int) -> Iterator[str]:
    """Runs of whole lines, without the last line's end."""
    while start < stop:
        end = min(stop, _line_end(text, start + _BLOCK_CHARACTERS))
        yield text[start:end].removesuffix("\n")
        start = end


def _reader(text: str, stop: int, delimiter: str, *, strict: bool) -> "Reader":
    # Strictness catches a stray quote that would swallow rows, but forbids padding after a quote.
    end_of_cell = "$" if delimiter == " " else f"{re.escape(delimiter)}|$"
    padding = re.compile(f'" +(?={end_of_cell})', re.MULTILINE)
    lines = (
        (line.strip() if delimiter == " " else line) + "\n"
        for block in _blocks(text, 0, stop)
        for line in padding.sub('"', block).split("\n")
    )
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _parsed(text: str, stop: int, delimiter: str) -> Iterator[Records]:
    reader = _reader(text, stop, delimiter, strict=True)
    line = 1
    while True:
        cells: list[str] = []
        widths, lines = [], []
        try:
            for record in reader:
                cells += record or [""]
                widths.append(len(record) or 1)
                lines.append(line)
                line = reader.line_num + 1
                if len(cells) >= BLOCK_CELLS:
                    break
        except csv.Error as error:
            raise ServiceError(
                422,
                "unbalanced_quotes",
                f"A quoted cell in the row that starts at line {line} does not end where a cell "
                f'should ({error}). Close its quote, and write a quote inside a cell as "".',
            ) from None
        if not cells:
            return
        yield Records(pl.Series(cells).str.strip_chars(), np.array(widths), np.array(lines))


def _split(text: str, start: int, delimiter: str) -> Iterator[Records]:
    line = 1 + text.count("\n", 0, start)
    for block in _blocks(text, start, len(text)):
        lines = pl.Series(block.split("\n"))
        records = lines.str.split(delimiter)
        cells = records.explode()
        if lines.str.contains(r"[\s--\t]" if delimiter == "\t" else r"\s").any():
            cells = cells.str.strip_chars()
        widths = records.list.len().to_numpy().astype(np.int64)
        yield Records(cells, widths, np.arange(line, line + len(lines)))
        line += len(lines)
