"""From the lines of a text file or the rows of a sheet to cells, by way of finding the header."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from breakdown.api_schemas.problems import Fault, ServiceError, refusal
from breakdown.arrays import Floats
from breakdown.service.tables.cells import Cells, Indices, empty_table, filled
from breakdown.service.tables.limits import TableLimits
from breakdown.service.tables.numbers import Kind, classify
from breakdown.wording import counted, folded, listed, named, tidy

HEAD_RECORDS = 100
_HEAD_CELLS = 200_000
Head = Sequence[Sequence[str]]

_MADE_UP_NAME = re.compile(r"column_\d+")
_YEARS = range(1800, 2200)


@dataclass(frozen=True)
class Records:
    text: pl.Series
    """As `Cells.text`."""
    widths: Indices
    """The cells of each record: at least one."""
    lines: Indices


def cells_of(
    records: Records,
    expected: Collection[str],
    limits: TableLimits,
    line_word: str,
    header: bool | None,
    delimiter: str | None = None,
    quotes_names: bool = False,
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
    position = 0 if header else header_position(head, expected)[0]
    lone_row = len(head) == 1 and _expects_no_header(head, expected)
    if header is None and (lone_row or _is_data(head, position, expected)):
        if not _expects_no_header(head, expected):
            raise _no_header(line_word.format(lines[position]), head[position])
        header = False
    if header is False:
        position = _first_data_row(head)
        names = [f"column_{at + 1}" for at in range(widths[position])]
    else:
        names = [tidy(name) for name in head[position]]
    first = f"The {'first row' if header is False else 'header'} at "
    header_place, skipped = first + line_word.format(lines[position]), header is not False
    starts, widths, lines = (array[position + skipped :] for array in (starts, widths, lines))
    if not len(starts):
        raise empty_table()

    # A separator at the end of every row, or of the header alone, adds no column.
    if widths.min() == widths.max() > len(names):
        extra = starts[:, None] + np.arange(len(names), widths[0])
        if not has_text[extra].any():
            widths = np.full_like(widths, len(names))
        elif extra.shape[1] == 1 and _are_row_names(text.gather(starts), names[0], quotes_names):
            names.insert(0, "")
    while len(names) > widths.min() and not names[-1]:
        if has_text[starts[widths >= len(names)] + len(names) - 1].any():
            break
        widths = np.where(widths == len(names), len(names) - 1, widths)
        names.pop()

    cells = Cells(names, text, starts, lines, line_word, delimiter)
    _refuse_ragged_rows(cells, widths, header_place)
    limits.check_shape(cells.n_rows, len(names))
    if skipped:
        _refuse_repeated_header(cells, [""] * (len(names) - len(head[position])) + head[position])
    return cells


def _no_header(place: str, record: Sequence[str]) -> ServiceError:
    detail = (
        f"The file seems to have no header: {place} looks like a row of data ({named(record, 5)}). "
        f"Set `header` to false, which names the columns column_1 to column_{len(record)}, and "
        "give one of those as `label`. If the first row is the header, set `header` to true."
    )
    return refusal("no_header", "header", detail)


def _are_row_names(first: pl.Series, name: str, quotes_names: bool) -> bool:
    """R's write.table gives them no cell in the header. A header that names them lacks another."""
    numbers = first.cast(pl.Float64, strict=False)
    counting = np.array_equal(numbers.to_numpy(), np.arange(1, len(first) + 1))
    worded = not first.str.contains(r"^[-+.,\d]*$").any()
    named_as_id = re.search(r"(^|[\W_])(id|name|row|index)$", name, re.IGNORECASE)
    distinct = len(first) > 2 and first.n_unique() == len(first)
    return distinct and (quotes_names or ((counting or worded) and not named_as_id))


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
        f"{header_place} has {counted(len(cells.names), 'cell')}, but "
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


def header_position(head: Head, expected: Collection[str]) -> tuple[int, bool]:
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


def _first_data_row(head: Head) -> int:
    """In a file with no header, only a title or a note can come before it: one cell of text."""
    for position, record in enumerate(head):
        if any(record[1:]) or classify(pl.Series(record[:1]))[1][0] != Kind.TEXT:
            return position
    return 0


def _expects_no_header(head: Head, expected: Collection[str]) -> bool:
    """New rows for a table that had none."""
    made_up = len(expected) > 1 and all(map(_MADE_UP_NAME.fullmatch, expected))
    return made_up and not header_position(head, expected)[1]


def _is_data(head: Head, position: int, expected: Collection[str]) -> bool:
    """Whether the record taken for the header is like the rows under it."""
    names = head[position]
    rows = [record for record in head[position + 1 :] if len(record) == len(names)]
    if not rows:
        return False
    values, kinds = classify(pl.Series([cell for record in (names, *rows) for cell in record]))
    values, kinds = values.reshape(-1, len(names)), kinds.reshape(-1, len(names))
    numbers, texts = kinds < Kind.INFINITE, kinds == Kind.TEXT
    numeric = numbers[1:].sum(axis=0) > texts[1:].sum(axis=0)
    if (texts[0] & numeric).any():
        return False
    wanted, votes = {folded(name) for name in expected}, 0
    for column in np.flatnonzero(texts[0]).tolist():
        seen, name = Counter(folded(row[column]) for row in rows), folded(names[column])
        if name in wanted and name not in seen:
            return False
        # Among texts that hardly repeat, a new one proves nothing.
        votes += 1 if name in seen else -(2 * len(seen) <= len(rows))
    if (numbers[0] & texts[1:].all(axis=0)).any() and not texts[0].any():
        return False
    numbered = numbers[0] & numeric
    under_a_row = position > 0 and sum(map(bool, head[position - 1])) >= sum(map(bool, names))
    if under_a_row or not _are_names(values[0, numbered], values[1:, numbered]):
        votes += int(numbered.sum())
    return votes > 0


def _are_names(numbers: Floats, columns: Floats) -> bool:
    """As years, wavelengths and pandas' 0, 1, 2 are."""
    if len(numbers) < 2 or (columns == numbers).any(axis=0).all():
        return False
    low, high = np.nanmin(columns, axis=0), np.nanmax(columns, axis=0)
    far = (numbers < 2 * low - high) | (numbers > 2 * high - low)
    steps, whole = np.diff(numbers), bool((numbers == numbers.round()).all())
    if not ((steps > 0).all() or (steps < 0).all()):
        return len(columns) >= 10 and far.mean() > 0.5
    counting = np.array_equal(numbers, np.arange(len(numbers)))
    even = len(numbers) > (2 if whole else 3) and np.allclose(steps, steps[0])
    years = whole and all(int(number) in _YEARS for number in numbers)
    return bool(counting or even or years or (whole and len(numbers) > 4) or far.mean() > 0.5)
