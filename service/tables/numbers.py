"""Which cells are numbers, and which numbers.

`read_numbers` reads each cell under either decimal mark. `settle_numbers` then decides each
column's mark and unit, and refuses the cells that do not fit.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import polars as pl
from numpy.typing import NDArray

from breakdown.arrays import Floats
from breakdown.data.encoding import Codes, Encoding
from breakdown.data.spelling import (
    LARGEST,
    MISSING_AMONG_NUMBERS,
    PERCENT,
    UNIT_AFTER,
    UNIT_BEFORE,
    missing_keys,
)
from breakdown.service.tables.cells import Cells, Findings, Flaw, Indices
from breakdown.wording import counted, quoted

Missing = Sequence[str] | None
_TYPOGRAPHIC = dict(zip("−－．０１２３４５６７８９", "--.0123456789", strict=True))


class Kind(IntEnum):
    WHOLE = 0
    """The same number under either mark, or one stored as a number."""
    POINT = 1
    """A number only if the decimal mark is a point: 0.5 or 1,234.5."""
    COMMA = 2
    POINT_IN_DOUBT = 3
    """1.234, which is 1234 if the decimal mark is a comma."""
    COMMA_IN_DOUBT = 4
    INFINITE = 5
    MISSING = 6
    MISSING_WORD = 7
    """One of `MISSING_AMONG_NUMBERS`."""
    TEXT = 8


@dataclass(frozen=True)
class Numbers:
    values: NDArray[np.float64]
    """NaN for what is no number. A mark in doubt is read as a decimal mark."""
    kinds: NDArray[np.uint8]
    counts: NDArray[np.int64]
    """For each column, the cells of each kind."""
    has_units: NDArray[np.bool_]
    """For each column, whether a number has a currency or percent sign."""

    def absent(self, position: int) -> NDArray[np.bool_] | None:
        """The rows that lack a value in this column, or None if none do."""
        missing = [Kind.MISSING, Kind.MISSING_WORD]
        if not self.counts[position, missing].any():
            return None
        return np.isin(self.kinds[:, position], missing)

    def features(
        self,
        encoding: Encoding,
        codes: Mapping[int, Codes],
        positions: Sequence[int] | None = None,
        rows: Indices | None = None,
    ) -> Floats:
        """As `Encoding.encoded`, which may overwrite the `values`."""
        features = encoding.encoded(self.values, codes, positions, rows)
        features += 0.0  # This turns −0.0 into 0.0, so that equal tables have equal bytes.
        return features


def read_numbers(cells: Cells, columns: Sequence[int]) -> Numbers:
    width = len(columns)
    values = np.empty((cells.n_rows, width))
    kinds = np.empty((cells.n_rows, width), np.uint8)
    counts = np.zeros((width, len(Kind)), np.int64)
    has_units = np.zeros(width, bool)
    written = [at for at, column in enumerate(columns) if column not in cells.typed]
    places = written if cells.typed else slice(None)
    for rows, block in cells.blocks([columns[at] for at in written]) if written else ():
        block_values, block_kinds, with_unit = (
            each.reshape(-1, len(written)) for each in _classify(block, cells.missing_values)
        )
        has_units[places] |= with_unit.any(axis=0)
        values[rows, places], kinds[rows, places] = block_values, block_kinds
        bins = block_kinds + len(Kind) * np.arange(width)[places]
        counts += np.bincount(bins.ravel(), minlength=counts.size).reshape(counts.shape)
    for at, column in enumerate(columns):
        if column in cells.typed:
            values[:, at], kinds[:, at] = typed = _classify_typed(
                cells.typed[column], cells.missing_values
            )
            if cells.widens_floats and cells.typed[column].dtype.is_float():
                values[:, at] = np.where(np.isnan(typed[0]), np.nan, _floats(cells.typed[column]))
            counts[at] = np.bincount(typed[1], minlength=len(Kind))
    return Numbers(values, kinds, counts, has_units)


def _classify_typed(
    numbers: pl.Series, missing: Missing
) -> tuple[NDArray[np.float64], NDArray[np.uint8]]:
    if not (numbers.dtype.is_integer() or numbers.dtype == pl.Float64):
        # A float32 means the decimal that it prints as, and so gives the table that its CSV does.
        numbers = numbers.cast(pl.String)
    values = _floats(numbers)
    kinds = np.full(len(values), Kind.WHOLE, np.uint8)
    kinds[np.isnan(values)] = Kind.MISSING
    kinds[np.abs(values) > LARGEST] = Kind.INFINITE
    return _without_codes(values, kinds, missing)


def _without_codes(
    values: NDArray[np.float64], kinds: NDArray[np.uint8], missing: Missing
) -> tuple[NDArray[np.float64], NDArray[np.uint8]]:
    """A number such as -999 means missing however it is written."""
    if missing:
        coded = np.isin(values, classify(pl.Series(missing).str.strip_chars())[0])
        values[coded], kinds[coded] = np.nan, Kind.MISSING
    return values, kinds


def classify(
    text: pl.Series, missing: Missing = None
) -> tuple[NDArray[np.float64], NDArray[np.uint8]]:
    return _classify(text, missing)[:2]


def _classify(
    text: pl.Series, missing: Missing
) -> tuple[NDArray[np.float64], NDArray[np.uint8], NDArray[np.bool_]]:
    """Also which cells are numbers with a unit."""
    values, kinds = _classify_plain(text, missing)
    with_unit = np.zeros(len(text), bool)
    spots = np.flatnonzero(kinds == Kind.TEXT)
    spots = spots[_matches(text.gather(spots), r"\d|\p{Sc}")]
    if len(spots):
        bare, units = split_amounts(text.gather(spots))
        amounts, amount_kinds = _classify_plain(bare, [])
        read = np.isfinite(amounts)
        values[spots[read]], kinds[spots[read]] = amounts[read], amount_kinds[read]
        with_unit[spots[read]] = units.is_not_null().to_numpy()[read]
    kinds[np.abs(values) > LARGEST] = Kind.INFINITE
    return *_without_codes(values, kinds, missing), with_unit


def split_amounts(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Each text as a plain number, and its unit if it has one: ($5) is -5 and $."""
    before, after = text.str.extract(UNIT_BEFORE, 2), text.str.extract(UNIT_AFTER, 1)
    bare = text.str.replace(UNIT_BEFORE, "${sign}").zip_with(
        before.is_not_null(), text.str.replace(UNIT_AFTER, "${sign}")
    )
    units = before.fill_null(after).str.strip_chars()
    bare = bare.str.replace(r"^\(\s*([\d.,].*?)\s*\)$", "-${1}")
    # Without a unit or a mark, 2- is as likely a grade as a debit.
    is_amount = units.is_not_null() | bare.str.contains("[.,]")
    bare = bare.str.replace(r"^([\d.,].*)-$", "-${1}").zip_with(is_amount, bare)
    # Excel's accounting format shows zero as a dash.
    return bare.str.replace(r"^[-–]$", "0"), units


def _classify_plain(
    text: pl.Series, missing: Missing
) -> tuple[NDArray[np.float64], NDArray[np.uint8]]:
    values = _floats(text)
    kinds = text.str.contains(".", literal=True).to_numpy().astype(np.uint8)
    kinds[_matches(text, _in_doubt(r"\."))] = Kind.POINT_IN_DOUBT
    others = np.flatnonzero(np.isnan(values))
    if len(others):
        values[others], kinds[others] = _classify_others(text.gather(others), missing)
    return values, kinds


def _classify_others(
    text: pl.Series, missing: Missing
) -> tuple[NDArray[np.float64], NDArray[np.uint8]]:
    values = np.full(len(text), np.nan)
    kinds = np.full(len(text), Kind.TEXT, np.uint8)
    words = text.str.to_lowercase()
    kinds[words.is_in([*missing_keys(missing)]).to_numpy()] = Kind.MISSING
    if missing is None:
        kinds[words.is_in(MISSING_AMONG_NUMBERS).to_numpy()] = Kind.MISSING_WORD

    spots = np.flatnonzero(_matches(text, r"^[-+−－]?[.,]?\d"))
    text = text.gather(spots).str.replace_many(_TYPOGRAPHIC)
    text = text.str.replace_all(r"[\s'’]", "_")
    with_point = _matches(text, _number(r"\.", ","))
    with_comma = _matches(text, _number(",", r"\."))
    bare = text.str.replace_all("_", "", literal=True)
    by_point = _floats(bare.str.replace_all(",", "", literal=True))
    by_comma = _floats(bare.str.replace_all(".", "", literal=True).str.replace(",", "."))
    comma_in_doubt = _matches(text, _in_doubt(","))
    point_in_doubt = _matches(text, _in_doubt(r"\."))
    kinds[spots] = np.select(
        [comma_in_doubt, point_in_doubt, with_point & with_comma, with_point, with_comma],
        [Kind.COMMA_IN_DOUBT, Kind.POINT_IN_DOUBT, Kind.WHOLE, Kind.POINT, Kind.COMMA],
        Kind.TEXT,
    )
    values[spots] = np.select(
        [comma_in_doubt, with_point, with_comma], [by_comma, by_point, by_comma], np.nan
    )
    return values, kinds


def _number(decimal: str, thousands: str) -> str:
    """Digits in groups of three (or of two before the last, as in India), split by one mark."""
    grouped = "|".join(
        f"[1-9][0-9]{{0,2}}(?:{mark}[0-9]{{3}})+|[1-9][0-9]?(?:{mark}[0-9]{{2}})+{mark}[0-9]{{3}}"
        for mark in (thousands, "_")
    )
    digits = f"(?:[0-9]+|{grouped})(?:{decimal}[0-9]*)?|{decimal}[0-9]+"
    return f"^[-+]?(?:{digits})(?:[eE][-+]?[0-9]+)?$"


def _in_doubt(mark: str) -> str:
    return f"^[-+]?[1-9][0-9]{{0,2}}{mark}[0-9]{{3}}$"


def _matches(text: pl.Series, pattern: str) -> NDArray[np.bool_]:
    return text.str.contains(pattern).to_numpy()


def _floats(text: pl.Series) -> NDArray[np.float64]:
    return text.cast(pl.Float64, strict=False).to_numpy(writable=True)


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
