"""Settling numeric columns' units and decimal marks, and refusing cells that are no numbers."""

from collections.abc import Sequence

import numpy as np

from breakdown.arrays import Floats
from breakdown.data.spelling import LARGEST, PERCENT
from breakdown.service.tables.cells import Cells
from breakdown.service.tables.findings import Findings, Flaw
from breakdown.service.tables.numbers import Kind, Numbers, split_amounts
from breakdown.wording import counted, quoted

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
_MIXED_UNITS = Flaw(
    "mixed_units",
    "A column mixes units: {}. Convert its numbers to one unit, and write them all alike.",
)
_POINT_CURRENCIES = {"$", "US$", "USD", "£", "GBP", "¥", "￥", "JPY", "₹", "INR", "Rs", "Rs."}
"""Those whose countries write a decimal point."""


def settle_numbers(
    cells: Cells,
    columns: Sequence[int],
    numbers: Numbers,
    numeric: Sequence[int],
    decimal: str | None,
    findings: Findings,
    text_flaw: Flaw = TEXT_AMONG_NUMBERS,
) -> dict[int, str]:
    """Give the `numeric` positions of `numbers` their final values, in place. Returns the units."""

    def refuse(flaw: Flaw, position: int, kinds: list[Kind]) -> None:
        rows = np.flatnonzero(np.isin(numbers.kinds[:, position], kinds))
        others = f" (and {counted(len(rows) - 1, 'more cell')})" if len(rows) > 1 else ""
        findings.refuse(flaw, cells.fault(rows[0], columns[position], others))

    units = {
        position: _unit(cells, columns[position], numbers.values[:, position], findings)
        for position in numeric
        if numbers.has_units[position]
    }
    totals = numbers.counts[list(numeric)].sum(axis=0).tolist()
    proved = set()
    for position, unit in units.items():
        # Money has no three decimals, so $1,234 proves a decimal point unless a cell disproves it.
        usual = unit in _POINT_CURRENCIES or (unit != PERCENT and cells.delimiter == ",")
        if usual and not totals[Kind.COMMA] and numbers.counts[position, Kind.COMMA_IN_DOUBT]:
            proved.add(position)
            totals[Kind.POINT] += 1
    for position in numeric:
        counts = numbers.counts[position].tolist()
        if counts[Kind.TEXT]:
            refuse(text_flaw, position, [Kind.TEXT])
        if counts[Kind.INFINITE]:
            refuse(_INFINITE, position, [Kind.INFINITE])
        mark = "." if position in proved else _decimal_mark(counts, totals, cells.delimiter)
        # €1.234 is a thousand and more in most places that use the euro.
        foreign = units.get(position, PERCENT) not in {PERCENT, *_POINT_CURRENCIES}
        if foreign and counts[Kind.POINT_IN_DOUBT] and not counts[Kind.POINT] and mark == ".":
            mark = None
        mark = decimal or mark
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
    return units


def _unit(cells: Cells, column: int, values: Floats, findings: Findings) -> str:
    """Sheets often give the currency in the first row alone. 0.5 among percentages is in doubt."""
    rows = np.flatnonzero(~np.isnan(values))
    units = split_amounts(cells.column(column).gather(rows))[1]
    unit = next(iter(units.drop_nulls()), "")
    plain = units.is_null().to_numpy()
    other = (units != unit).fill_null(False).to_numpy()
    if len(wrong := rows[other | (plain & (values[rows] != 0) & (unit == PERCENT))]):
        first = rows[plain.argmin()]
        note = f", and {quoted(cells.cell(first, column))} at {cells.place(first)}"
        findings.refuse(_MIXED_UNITS, cells.fault(wrong[0], column, note))
    return unit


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
