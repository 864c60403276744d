"""The one encoder: how a table's columns become features, and how features read as columns.

An `Encoding` is stored with its dataset. Uploads, test tables, rows to score, frames in Python and
a criterion's row all go through `level_codes` and `Encoding.encoded`. Each caller only reads the
numbers in its own kind of cell, and words its own refusals.
"""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from breakdown.api_schemas.datasets import Cell
from breakdown.api_schemas.problems import ServiceError, refusal
from breakdown.arrays import Floats, Ints, row_blocks
from breakdown.data.spelling import (
    LARGEST,
    MISSING_AMONG_NUMBERS,
    UNIT_AFTER,
    UNIT_BEFORE,
    KnownLevels,
    level_key,
    missing_keys,
    spelling,
)
from breakdown.wording import folded, named, quoted

Codes = NDArray[np.int32]
"""Each row's place among the levels of a category or the classes of a label, or one of these:"""
ABSENT, UNSEEN = -1, -2

_BLOCK_CELLS = 250_000
_DECIMAL_COMMA = re.compile(r"[-+]?(?:[0-9]+,(?:[0-9]{1,2}|[0-9]{4,})|0,[0-9]+)")
"""Not 1,234, which could be a thousand and more."""


class NumericColumn(BaseModel):
    type: Literal["numeric"] = "numeric"
    name: str
    fill: float | None = None
    """What stands in for a missing value; None unless the dataset imputes."""
    unit: str | None = None
    """The currency or percent sign that the table's numbers had. New rows may have no other."""

    def feature_names(self) -> list[str]:
        return [self.name]


class CategoryColumn(BaseModel):
    type: Literal["category"] = "category"
    name: str
    levels: list[str]
    """Sorted, with that of missing values last. The first has no feature."""
    fill: str | None = None
    """The level of missing values, if the table had any."""

    def feature_names(self) -> list[str]:
        return [f"{self.name}={level}" for level in self.levels[1:]]

    def filled(self, codes: Codes) -> Codes:
        """With the level of missing values in place of `ABSENT`, if there is such a level."""
        if self.fill is None:
            return codes
        return np.where(codes == ABSENT, self.levels.index(self.fill), codes)

    def codes_in(self, indicators: Floats) -> Codes:
        """From this column's features, in rows that are each at one level."""
        return (indicators @ np.arange(1.0, len(self.levels))).astype(np.int32)


class Encoding(BaseModel):
    columns: list[NumericColumn | CategoryColumn]
    missing_values: list[str] | None = None
    """The upload's own texts for missing, if it gave any."""
    sparse_columns: list[str] | None = None
    """Of a sparse table, which has no other `columns`. A row that leaves one out has 0 there."""
    value_labels: dict[str, dict[str, str]] | None = None
    """For each category, and the label, that the file gave as codes: the level of each code."""

    @classmethod
    def of_numbers(cls, names: list[str]) -> Self:
        return cls(columns=[NumericColumn(name=name) for name in names])

    def labels_of(self, name: str) -> dict[str, str]:
        return (self.value_labels or {}).get(name, {})

    def column_names(self) -> list[str]:
        return self.sparse_columns or [column.name for column in self.columns]

    def feature_names(self) -> list[str]:
        return self.sparse_columns or [
            name for column in self.columns for name in column.feature_names()
        ]

    def indicator_names(self) -> list[str]:
        categories = (column for column in self.columns if isinstance(column, CategoryColumn))
        return [name for column in categories for name in column.feature_names()]

    def places_of(self, columns: Collection[str]) -> list[int]:
        """Those of the features that these columns became."""
        spans = (span for column, span in self.spans() if column.name in columns)
        return [place for span in spans for place in range(span.start, span.stop)]

    def spans(self) -> Iterator[tuple[NumericColumn | CategoryColumn, slice]]:
        """Each column, with the places of its features."""
        end = 0
        for column in self.columns:
            yield column, slice(end, end := end + len(column.feature_names()))

    def encoded(
        self,
        values: Floats,
        codes: Mapping[int, Codes],
        positions: Sequence[int] | None = None,
        rows: Ints | None = None,
    ) -> Floats:
        """The features of rows whose cells have been read.

        Each column has its position in `values`, where NaN is missing, or in `codes` if it is a
        category. `positions` count from 0 by default. `rows` picks from `values`, and the codes are
        those of the picked rows. A code that has no level gives the first level.

        If each number is already in its feature's place, `values` itself is filled in and returned.
        """
        rows = np.arange(len(values)) if rows is None else rows
        positions = range(len(self.columns)) if positions is None else positions
        sources, targets, fills, categories = [], [], [], []
        for position, (column, span) in zip(positions, self.spans(), strict=True):
            if isinstance(column, CategoryColumn):
                categories.append((span, column.filled(codes[position])))
            else:
                sources.append(position)
                targets.append(span.start)
                fills.append(np.nan if column.fill is None else column.fill)
        shape = len(rows), len(self.feature_names())
        matrix = values if shape == values.shape and sources == targets else np.zeros(shape)
        if matrix is not values or not np.isnan(fills).all():
            places = targets if categories else slice(None)
            for block in row_blocks(len(rows), max(1, _BLOCK_CELLS // values.shape[1])):
                numbers = values[rows[block]].take(sources, axis=1)
                matrix[block, places] = np.where(np.isnan(numbers), fills, numbers)
        for span, levels in categories:
            if matrix is values:
                matrix[:, span] = 0
            ones = np.flatnonzero(levels > 0)
            matrix[ones, span.start + levels[ones] - 1] = 1
        return matrix


def level_codes(
    texts: Iterable[str],
    find: Callable[[str], int | None],
    missing: Collection[str],
    trained_labels: Mapping[str, str],
    own_labels: Mapping[str, str] | None = None,
    are_numbers: bool = False,
) -> Codes:
    """Each text's place among a dataset's levels, as `find` gives it, or `ABSENT` or `UNSEEN`.

    `missing` holds `missing_keys`. The value labels are those of the dataset, which knows only the
    codes if it has none, and those of the texts' own file. `are_numbers` says that the file stored
    the texts as numbers.
    """
    labels = own_labels or {}

    def readings(text: str, spelled: str) -> list[str]:
        if (label := labels.get(spelled)) is not None:
            return [f"{label} ({spelled})", label] if trained_labels else [text, label]
        as_code = trained_labels.get(spelled, text)
        # A label can be a number too. A number that is stored as one is rather a code.
        return [as_code, text] if are_numbers else [text, as_code]

    def code(text: str) -> int:
        if (spelled := spelling(text)).casefold() in missing:
            return ABSENT
        for name in readings(text, spelled):
            if (found := find(name)) is not None:
                return found
        return ABSENT if labels.get(spelled, spelled).casefold() in missing else UNSEEN

    return np.array([*map(code, texts)], np.int32)


def named_entries(
    names: Sequence[str], features: Sequence[float], places: Sequence[int] | None
) -> dict[str, float]:
    """Of a point among sparse rows, without its zeros. `places` are its `feature_indices`."""
    pairs = zip(places or range(len(names)), features, strict=True)
    return {names[place]: value for place, value in pairs if value}


def own_row(
    encoding: Encoding, features: Sequence[float], places: Sequence[int] | None = None
) -> dict[str, Cell]:
    """A category that is at none of its levels gives its features instead, such as `site=b`."""
    if encoding.sparse_columns:
        return {**named_entries(encoding.sparse_columns, features, places)}
    row = dict[str, Cell]()
    for column, span in encoding.spans():
        values = [*features[span]]
        if isinstance(column, CategoryColumn) and {*values} <= {0, 1} and sum(values) <= 1:
            row[column.name] = column.levels[values.index(1) + 1 if any(values) else 0]
        else:
            row.update(zip(column.feature_names(), values, strict=True))
    return row


def encode_row(encoding: Encoding, row: Mapping[str, Cell]) -> Floats:
    """The features of a `prediction` criterion's row. Raises a 422.

    Columns are found by name, in any order; those that the model does not use are ignored.
    """
    if encoding.sparse_columns:
        return _sparse_row(encoding.sparse_columns, row)
    values, codes = np.zeros((1, len(encoding.columns))), {}
    for at, (column, cell) in enumerate(zip(encoding.columns, _cells(encoding, row), strict=True)):
        if isinstance(column, CategoryColumn):
            codes[at] = _code(column, _text(cell), encoding)
        else:
            values[0, at] = _number(column, _text(cell), encoding.missing_values)
    return encoding.encoded(values, codes)[0]


def _sparse_row(names: list[str], row: Mapping[str, Cell]) -> Floats:
    """Columns that are left out are 0, so a misspelt one cannot be ignored."""
    places, features = {name: at for at, name in enumerate(names)}, np.zeros(len(names))
    if unknown := [name for name in row if name not in places]:
        detail = f"The table has no column {named(unknown)}. Give only the row's entries in it."
        raise _refusal("unknown_column", detail)
    for name, cell in row.items():
        features[places[name]] = _number(NumericColumn(name=name), _text(cell), [])
    return features


def _text(cell: Cell) -> str:
    return "" if cell is None else str(cell).strip()


def _cells(encoding: Encoding, row: Mapping[str, Cell]) -> list[Cell]:
    names = [column.name for column in encoding.columns]
    alike = defaultdict(list)
    for key in row.keys() - set(names):
        alike[folded(key)].append(key)
    keys = [[name] if name in row else alike[folded(name)] for name in names]
    if lacking := [name for name, found in zip(names, keys, strict=True) if len(found) != 1]:
        unused = sorted(row.keys() - {found[0] for found in keys if len(found) == 1})
        detail = (
            f"The row lacks {named(lacking)}. Give a value for each column that the model uses."
        )
        raise _refusal(
            "unknown_column", f"{detail} It does not use {named(unused)}." if unused else detail
        )
    return [row[found[0]] for found in keys]


def _code(column: CategoryColumn, text: str, encoding: Encoding) -> Codes:
    # A table made in Python keeps "NA" as a level.
    missing = {*missing_keys(encoding.missing_values)} - {*map(level_key, column.levels)}
    known, labels = KnownLevels(column.levels), encoding.labels_of(column.name)
    codes = column.filled(level_codes([text], known.place, missing, labels))
    if codes[0] == UNSEEN:
        detail = (
            f"The row has {quoted(text)} for {quoted(column.name)}, whose levels are "
            f"{named(column.levels)}. Give one of them."
        )
        raise _refusal("unseen_category", detail)
    if codes[0] == ABSENT:
        raise _no_value(column.name)
    return codes


def _number(column: NumericColumn, text: str, missing_values: list[str] | None) -> float:
    """NaN for a missing value that the column fills in."""
    key = level_key(text)
    if key in missing_keys(missing_values) or (
        missing_values is None and key in MISSING_AMONG_NUMBERS
    ):
        if column.fill is None:
            raise _no_value(column.name)
        return math.nan
    bare = _without_unit(text, column.unit)
    try:
        value = float(bare.replace(",", ".") if _DECIMAL_COMMA.fullmatch(bare) else bare)
    except ValueError:
        value = math.nan
    if not abs(value) <= LARGEST:
        detail = (
            f"The row has {quoted(text)} for {quoted(column.name)}. Give a plain number, such as "
            f"1234.5, of at most {LARGEST:g} in size."
        )
        raise _refusal("text_in_numeric_column" if math.isnan(value) else "infinite_value", detail)
    return value


def _without_unit(text: str, unit: str | None) -> str:
    """Only the column's own unit is taken off."""
    for pattern in (UNIT_BEFORE, UNIT_AFTER):
        if (found := re.search(pattern, text)) and found["unit"].strip() == unit:
            return text[: found.start()] + found["sign"] + text[found.end() :]
    return text


def _no_value(name: str) -> ServiceError:
    detail = f"The row has no value for {quoted(name)}, and the table imputes none. Give one."
    return _refusal("missing_values", detail)


def _refusal(code: str, detail: str) -> ServiceError:
    return refusal(code, "criterion.row", detail)
