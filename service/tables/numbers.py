"""Which cells are numbers, and which numbers, under either decimal mark."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import polars as pl
from numpy.typing import NDArray

from breakdown.data.spelling import (
    LARGEST,
    MISSING_AMONG_NUMBERS,
    UNIT_AFTER,
    UNIT_BEFORE,
    missing_keys,
)
from breakdown.service.tables.cells import Cells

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
