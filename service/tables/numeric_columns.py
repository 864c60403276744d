"""Settling the decimal mark of numeric columns, and refusing their cells that are no numbers."""

from collections.abc import Sequence

import numpy as np

from breakdown.answers.spelling import LARGEST
from breakdown.wording import counted
from service.tables.cells import Cells
from service.tables.findings import Findings, Flaw
from service.tables.numbers import Kind, Numbers

TEXT_AMONG_NUMBERS = Flaw(
    "text_in_numeric_column",
    "Text among numbers: {}. Correct each cell, or empty it if the value is missing. Or name the "
    "column in `exclude`, or in `categorical` if its values are codes.",
)
_INFINITE = Flaw(
    "infinite_value",
    f"Numbers must be finite and at most {LARGEST:g} in size, but {{}}. Correct each cell, or "
    "empty it if the value is missing.",
)
_IN_DOUBT = Flaw(
    "ambiguous_decimal",
    "The mark could separate decimals or thousands: {}. Set `decimal` to the decimal mark, "
    "`.` or `,`.",
)
_OTHER_MARK = Flaw(
    "mixed_decimals",
    "A number is written with the other decimal mark: {}. Use one mark throughout, and set "
    "`decimal` to it if it is not the one being read.",
)


def settle_numbers(
    cells: Cells,
    columns: Sequence[int],
    numbers: Numbers,
    numeric: Sequence[int],
    decimal: str | None,
    findings: Findings,
    text_flaw: Flaw = TEXT_AMONG_NUMBERS,
) -> None:
    """Give the `numeric` positions of `numbers` their final values, in place."""

    def refuse(flaw: Flaw, position: int, kinds: list[Kind]) -> None:
        rows = np.flatnonzero(np.isin(numbers.kinds[:, position], kinds))
        others = f" (and {counted(len(rows) - 1, 'more cell')})" if len(rows) > 1 else ""
        findings.refuse(flaw, cells.fault(rows[0], columns[position], others))

    totals = numbers.counts[list(numeric)].sum(axis=0).tolist()
    for position in numeric:
        counts = numbers.counts[position].tolist()
        if counts[Kind.TEXT]:
            refuse(text_flaw, position, [Kind.TEXT])
        if counts[Kind.INFINITE]:
            refuse(_INFINITE, position, [Kind.INFINITE])
        mark = decimal or _decimal_mark(counts, totals, cells.delimiter)
        if mark is None:
            refuse(_IN_DOUBT, position, [Kind.POINT_IN_DOUBT, Kind.COMMA_IN_DOUBT])
            continue
        wrong, thousands = Kind.COMMA, Kind.COMMA_IN_DOUBT
        if mark == ",":
            wrong, thousands = Kind.POINT, Kind.POINT_IN_DOUBT
        if counts[wrong]:
            refuse(_OTHER_MARK, position, [wrong])
        if counts[thousands]:
            rows = np.flatnonzero(numbers.kinds[:, position] == thousands)
            numbers.values[rows, position] = np.rint(1000 * numbers.values[rows, position])


def _decimal_mark(counts: list[int], totals: list[int], delimiter: str | None) -> str | None:
    """The mark that a column's cells prove, or else the table's; None if it matters and none do."""
    points, commas = counts[Kind.POINT], counts[Kind.COMMA]
    doubtful_points, doubtful_commas = counts[Kind.POINT_IN_DOUBT], counts[Kind.COMMA_IN_DOUBT]
    if not (commas or doubtful_points or doubtful_commas):
        return "."
    if delimiter is None:
        # Stored numbers have points, and prove nothing about the numbers typed as text among them.
        if commas and not (points or doubtful_points):
            return ","
        return None if doubtful_commas or (totals[Kind.COMMA] and not points) else "."
    if points or commas:
        return "." if points >= commas else ","
    if totals[Kind.POINT] or totals[Kind.COMMA]:
        return "," if not totals[Kind.POINT] else None if totals[Kind.COMMA] else "."
    # Semicolons are the habit where 1.234 is a whole number, and 950 beside it suggests the same.
    suspect = delimiter == ";" or (delimiter != "," and counts[Kind.WHOLE] > 0)
    return None if suspect or totals[Kind.COMMA_IN_DOUBT] else "."
