"""Refusing a row of totals or means, which would be fitted as one more case.

A word alone proves nothing, since Total is a company and average is a grade. So the row's numbers
must summarise the other rows, or its label must be one that no other row has.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from breakdown.api_schemas.problems import Fault, ServiceError
from breakdown.arrays import Floats
from breakdown.service.tables.cells import Cells, Indices
from breakdown.service.tables.numbers import Kind, classify, read_numbers
from breakdown.wording import named

_SUMS = (
    r"(?:sub|grand)?-?tota(?:l|ls|le|li|les|al|ux|lt)|sums?|(?:gesamt|zwischen)?summe|somme|suma|"
    "summa|soma|(?:ins)?gesamt(?:ergebnis)?|razem|celkem|toplam|yhteensä|итого?|всего|"
    "[合总總小][计計]|합계|σ"
)
_MEANS = (
    "means?|averages?|avg|median|all|overall|mittelwert|durchschnitt|moyenne|media|média|promedio|"
    "gemiddelde|среднее|平均[值値]?"
)
_OTHER_FIGURES = r"min(?:imum)?|max(?:imum)?|s\.?d|std(?:ev)?|stdev|deviation|variance|count|n"
_MOST_COLUMNS = 30
_FIRST_COLUMNS = 3
_LAST_ROWS = 12
_FEWEST_ROWS = 3


def _phrase(words: str) -> str:
    """A short text that starts or ends with one of the words: Total (n = 30), or North total."""
    return rf"(?i)^(?:[\W_]*(?:{words})(?:[\W_].{{0,30}})?|.{{1,30}}[\s_](?:{words})[\W_]*)$"


_SUM, _SUM_OR_MEAN = _phrase(_SUMS), _phrase(f"{_SUMS}|{_MEANS}")
_ANY_FIGURE = _phrase(f"{_SUMS}|{_MEANS}|{_OTHER_FIGURES}")


class _Agreement(NamedTuple):
    """How many of a row's numbers could be checked, and how many are sums or means."""

    checked: int
    sums: int
    means: int

    @property
    def agreeing(self) -> int:
        """None count unless they are half of all, since a few can agree by chance."""
        found = self.sums + self.means
        return found if 2 * found >= self.checked else 0


def refuse_totals(cells: Cells, label: int | None, drops_unlabelled: bool = False) -> None:
    if cells.matrix is not None or cells.n_rows <= _FEWEST_ROWS:
        return
    for row in _totals(cells, label):
        if drops_unlabelled and label is not None and not cells.cell(row, label):
            continue
        shown = named([*filter(None, _row(cells, row))], 4)
        detail = (
            f"The table sums up other rows at {cells.place(row)} ({shown}), which is no case of "
            "its own. Remove each row of totals or means."
        )
        raise ServiceError(422, "total_row", detail, [Fault(row=row, message=detail)])


def _totals(cells: Cells, label: int | None) -> Iterator[int]:
    last = cells.n_rows - 1
    tail = range(last, max(last - _LAST_ROWS, _FEWEST_ROWS - 1), -1)
    footer: list[int] = []
    for row in tail:
        if not _row(cells, row).str.contains(_ANY_FIGURE).any():
            break
        footer.insert(0, row)
    subtotals = _rows_saying_total(cells)
    body = np.ones(cells.n_rows, bool)
    body[subtotals] = False
    if len(footer) < len(tail) or len(tail) < _LAST_ROWS:
        body[footer] = False
    for row in dict.fromkeys([*footer, last, 0]):
        others = body.copy()
        others[row] = False
        if others.sum() >= _FEWEST_ROWS and _sums_up(cells, row, others, label):
            yield row
    if len(subtotals) > 1 and _close_their_groups(cells, subtotals):
        yield int(subtotals[0])


def _sums_up(cells: Cells, row: int, others: NDArray[np.bool_], label: int | None) -> bool:
    texts = _row(cells, row)
    # A word that other rows have in the same column is a level.
    words = [
        column
        for column in texts.str.contains(_SUM_OR_MEAN).arg_true()
        if _stands_alone(cells, row, column, others)
    ]
    no_class = label is not None and _has_no_class(cells, row, label, others)
    if not words and not (no_class and row):
        return False
    found = _agreement(cells, row, others)
    if not words:
        return found.agreeing >= 2 and (found.sums > 0 or found.means == found.checked)
    says_total = texts.gather(words).str.contains(_SUM).any()
    if says_total and no_class and row:
        return True  # Its numbers may be out of date, or formulas that were never worked out.
    return found.agreeing >= (1 if found.sums or no_class else 2)


def _has_no_class(cells: Cells, row: int, label: int, others: NDArray[np.bool_]) -> bool:
    """A summary's label is empty, or a number of its own. A rare class may be any other text."""
    kind = classify(pl.Series([cells.cell(row, label)]))[1][0]
    return kind != Kind.TEXT and (kind >= Kind.MISSING or _stands_alone(cells, row, label, others))


def _stands_alone(cells: Cells, row: int, column: int, others: NDArray[np.bool_]) -> bool:
    return not ((cells.column(column) == cells.cell(row, column)).to_numpy() & others).any()


def _rows_saying_total(cells: Cells) -> Indices:
    """Subtotals are named in one of the first columns."""
    found = np.zeros(cells.n_rows, bool)
    for column in {*range(min(len(cells.names), _FIRST_COLUMNS))} - cells.typed.keys():
        found |= cells.column(column).str.contains(_SUM).to_numpy()
    return np.flatnonzero(found)


def _close_their_groups(cells: Cells, subtotals: Indices) -> bool:
    """Whether each of the first few is the sum of the rows since the one before."""
    places, agreeing = np.arange(cells.n_rows), 0
    for before, row in zip([-1, *subtotals[:2]], subtotals[:3].tolist(), strict=False):
        if row == before + 1:
            continue
        found = _agreement(cells, row, (before < places) & (places < row))
        if not (found.sums and found.agreeing):
            return False
        agreeing += found.agreeing
    return agreeing >= 3


def _row(cells: Cells, row: int) -> pl.Series:
    """Its first cells, which are enough to judge it by."""
    columns = range(min(len(cells.names), _MOST_COLUMNS))
    return pl.Series([cells.cell(row, column) for column in columns], dtype=pl.String)


def _agreement(cells: Cells, row: int, others: NDArray[np.bool_]) -> _Agreement:
    checked = sums = means = 0
    for column in np.flatnonzero(np.isfinite(classify(_row(cells, row))[0])).tolist():
        numbers = read_numbers(cells, [column])
        values, kinds = numbers.values[:, 0], numbers.kinds[:, 0]
        usable = others & (kinds < Kind.INFINITE)
        if kinds[row] >= Kind.INFINITE or np.count_nonzero(values[usable]) < 2:
            continue
        # The decimal mark is not settled yet, so 1,234 is tried both ways.
        in_doubt = np.isin(kinds, [Kind.POINT_IN_DOUBT, Kind.COMMA_IN_DOUBT])
        readings = [values, np.where(in_doubt, np.rint(1000 * values), values)]
        is_sum = any(_is_sum(each[row], each[usable]) for each in readings)
        if is_sum or np.ptp(values[usable]) > 0:
            checked += 1
            sums += is_sum
            means += not is_sum and any(_is_mean(each[row], each[usable]) for each in readings)
    return _Agreement(checked, sums, means)


def _is_sum(value: float, column: Floats) -> bool:
    """Within what rounding each cell for display can add up to."""
    total, step = column.sum(), _last_digit(value)
    slack = step / 2 + min(_last_digit(*column[:20]) * len(column) ** 0.5, 1e-3 * abs(total))
    return bool(abs(value - total) <= slack + 1e-9 * abs(total) and abs(total) > 2 * slack)


def _is_mean(value: float, column: Floats) -> bool:
    """A mean that is rounded to the steps of a short scale would fit too many real rows."""
    slack = min(_last_digit(value) / 2, column.std() / 20) + 1e-9 * abs(value)
    is_median = value == np.median(column) and (column == value).sum() <= 1
    return bool(abs(value - column.mean()) <= slack or is_median)


def _last_digit(*values: float) -> float:
    decimals = (len(np.format_float_positional(value).partition(".")[2]) for value in values)
    return 10.0 ** -max(decimals)
