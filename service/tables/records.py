"""From the lines of a text file or the rows of a sheet to a table: finding the header."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from api_schemas.problems import Fault, ServiceError
from service.tables.cells import Cells, Indices, empty_table, filled
from service.tables.limits import TableLimits
from service.tables.wording import counted, folded, listed, tidy

HEAD_RECORDS = 100
_HEAD_CELLS = 200_000


@dataclass(frozen=True)
class Records:
    text: pl.Series
    """As `Cells.text`."""
    widths: Indices
    """The cells of each record: at least one."""
    lines: Indices


def header_position(head: Sequence[Sequence[str]], expected: Collection[str]) -> tuple[int, bool]:
    """Which of the first records is the header, and whether it names an expected column.

    Titles and notes above it are short, or do not hold the name of a column in a cell of its own.
    """
    counts = [sum(map(bool, record)) for record in head]
    usual = sorted(counts)[len(counts) // 2]
    wanted = {folded(name) for name in expected}
    for position, record in enumerate(head):
        if 2 * counts[position] > usual and not wanted.isdisjoint(map(folded, record)):
            return position, True
    return next(i for i, count in enumerate(counts) if count >= usual - (not head[i][0])), False


def cells_of(
    records: Records,
    expected: Collection[str],
    limits: TableLimits,
    line_word: str,
    delimiter: str | None = None,
) -> Cells:
    text = records.text
    starts = np.cumsum(records.widths) - records.widths
    has_text = filled(text)
    if not has_text.any():
        raise empty_table()
    kept = np.logical_or.reduceat(has_text, starts)
    starts, widths, lines = starts[kept], records.widths[kept], records.lines[kept]
    limits.check_shape(0, int(widths.max()))

    n_head = min(HEAD_RECORDS, len(starts), max(10, _HEAD_CELLS // int(widths.max())))
    head = [text.slice(int(starts[i]), int(widths[i])).to_list() for i in range(n_head)]
    position, _ = header_position(head, expected)
    names = [tidy(name) for name in head[position]]
    header_place = line_word.format(lines[position])
    starts, widths, lines = (array[position + 1 :] for array in (starts, widths, lines))
    if not len(starts):
        raise empty_table()

    # A separator at the end of every row, or of the header alone, adds no column.
    if widths.min() == widths.max() > len(names):
        extra = starts[:, None] + np.arange(len(names), widths[0])
        if not has_text[extra].any():
            widths = np.full_like(widths, len(names))
    while len(names) > widths.min() and not names[-1]:
        if has_text[starts[widths >= len(names)] + len(names) - 1].any():
            break
        widths = np.where(widths == len(names), len(names) - 1, widths)
        names.pop()

    cells = Cells(names, text, starts, lines, line_word, delimiter)
    _refuse_ragged_rows(cells, widths, header_place)
    _refuse_repeated_header(cells, head[position])
    return cells


def _refuse_ragged_rows(cells: Cells, widths: Indices, header_place: str) -> None:
    ragged = np.flatnonzero(widths != len(cells.names))
    if not len(ragged):
        return
    faults = [
        Fault(row=int(row), message=f"{cells.place(row)} has {counted(widths[row], 'cell')}")
        for row in ragged[:100]
    ]
    shown = listed([fault.message for fault in faults[:5]])
    others = f" ({len(ragged):,} rows in all)" if len(ragged) > 5 else ""
    raise ServiceError(
        422,
        "ragged_rows",
        f"The header at {header_place} has {counted(len(cells.names), 'cell')}, but "
        f"{shown}{others}. Give each row one cell per column, put quotes around cells that hold "
        f"the separator {cells.delimiter!r}, and remove notes and totals. If that is not the "
        "separator, set `delimiter`.",
        faults,
    )


def _refuse_repeated_header(cells: Cells, header: Sequence[str]) -> None:
    last = max(column for column, name in enumerate(cells.names) if name)
    if last == 0:
        return
    suspects = (cells.column(last) == header[last]).arg_true()
    for row in suspects.head(100):
        if all(cells.cell(row, column) == header[column] for column in range(last)):
            detail = f"The header is repeated at {cells.place(row)}. Remove that row."
            raise ServiceError(422, "repeated_header", detail, [Fault(row=row, message=detail)])
