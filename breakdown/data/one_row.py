"""Encoding the row of a `prediction` criterion as the table's own rows were."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from breakdown.api_schemas.datasets import Cell
from breakdown.api_schemas.problems import ServiceError, refusal
from breakdown.arrays import Floats
from breakdown.data.encoding import CategoryColumn, Encoding, NumericColumn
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

_DECIMAL_COMMA = re.compile(r"[-+]?(?:[0-9]+,(?:[0-9]{1,2}|[0-9]{4,})|0,[0-9]+)")
"""Not 1,234, which could be a thousand and more."""


def encode_row(encoding: Encoding, row: Mapping[str, Cell]) -> Floats:
    """Columns are found by name, in any order; those that the model does not use are ignored."""
    if encoding.sparse_columns:
        return _sparse_row(encoding.sparse_columns, row)
    features: list[float] = []
    for column, cell in zip(encoding.columns, _cells(encoding, row), strict=True):
        text = "" if cell is None else str(cell).strip()
        text = _blank_if_missing(text, column, encoding)
        if isinstance(column, CategoryColumn):
            code = _code(column, text, encoding.labels_of(column.name))
            features += [code == level for level in range(1, len(column.levels))]
        else:
            features.append(_number(column, text))
    return np.array(features, np.float64)


def _sparse_row(names: list[str], row: Mapping[str, Cell]) -> Floats:
    """Columns that are left out are 0, so a misspelt one cannot be ignored."""
    places, features = {name: at for at, name in enumerate(names)}, np.zeros(len(names))
    if unknown := [name for name in row if name not in places]:
        detail = f"The table has no column {named(unknown)}. Give only the row's entries in it."
        raise _refusal("unknown_column", detail)
    for name, cell in row.items():
        text = "" if cell is None else str(cell).strip()
        features[places[name]] = _number(NumericColumn(name=name), text)
    return features


def _blank_if_missing(text: str, column: NumericColumn | CategoryColumn, encoding: Encoding) -> str:
    key, own = level_key(text), encoding.missing_values
    if isinstance(column, CategoryColumn):
        # A table made in Python keeps "NA" as a level.
        is_level = key in map(level_key, column.levels)
        return "" if key in missing_keys(own) and not is_level else text
    return (
        "" if key in missing_keys(own) or (own is None and key in MISSING_AMONG_NUMBERS) else text
    )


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


def _code(column: CategoryColumn, text: str, labels: Mapping[str, str]) -> int:
    known = KnownLevels(column.levels)
    for name in (text, labels.get(spelling(text), text)):
        if (code := known.place(name)) is not None:
            return code
    if text:
        detail = (
            f"The row has {quoted(text)} for {quoted(column.name)}, whose levels are "
            f"{named(column.levels)}. Give one of them."
        )
        raise _refusal("unseen_category", detail)
    if column.fill is None:
        raise _no_value(column.name)
    return column.levels.index(column.fill)


def _number(column: NumericColumn, text: str) -> float:
    if not text:
        if column.fill is None:
            raise _no_value(column.name)
        return column.fill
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
