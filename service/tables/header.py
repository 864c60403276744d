"""Finding the header among a file's first rows, and telling it from a row of data."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np
import polars as pl

from breakdown.arrays import Floats
from breakdown.service.tables.numbers import Kind, classify
from breakdown.wording import folded

Head = Sequence[Sequence[str]]

_MADE_UP_NAME = re.compile(r"column_\d+")
_YEARS = range(1800, 2200)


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


def first_data_row(head: Head) -> int:
    """In a file with no header, only a title or a note can come before it: one cell of text."""
    for position, record in enumerate(head):
        if any(record[1:]) or classify(pl.Series(record[:1]))[1][0] != Kind.TEXT:
            return position
    return 0


def expects_no_header(head: Head, expected: Collection[str]) -> bool:
    """New rows for a table that had none."""
    made_up = len(expected) > 1 and all(map(_MADE_UP_NAME.fullmatch, expected))
    return made_up and not header_position(head, expected)[1]


def is_data(head: Head, position: int, expected: Collection[str]) -> bool:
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
