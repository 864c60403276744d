"""Features as the user's own columns."""

from collections.abc import Sequence

from api_schemas.datasets import Cell
from breakdown.answers.encoding import CategoryColumn, Encoding


def own_row(encoding: Encoding, features: Sequence[float]) -> dict[str, Cell]:
    """A category that is at none of its levels gives its features instead, such as `site=b`."""
    if encoding.sparse_columns:
        return {name: v for name, v in zip(encoding.sparse_columns, features, strict=True) if v}
    row, place = dict[str, Cell](), 0
    for column in encoding.columns:
        names = column.feature_names()
        values = [*features[place : (place := place + len(names))]]
        if isinstance(column, CategoryColumn) and {*values} <= {0, 1} and sum(values) <= 1:
            row[column.name] = column.levels[values.index(1) + 1 if any(values) else 0]
        else:
            row.update(zip(names, values, strict=True))
    return row
