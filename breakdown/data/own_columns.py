"""Features as the user's own columns."""

from collections.abc import Sequence

from breakdown.api_schemas.datasets import Cell
from breakdown.data.encoding import CategoryColumn, Encoding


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
    row, place = dict[str, Cell](), 0
    for column in encoding.columns:
        names = column.feature_names()
        values = [*features[place : (place := place + len(names))]]
        if isinstance(column, CategoryColumn) and {*values} <= {0, 1} and sum(values) <= 1:
            row[column.name] = column.levels[values.index(1) + 1 if any(values) else 0]
        else:
            row.update(zip(names, values, strict=True))
    return row
