"""The warning about collinear features, which every kind of job gives."""

from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.kinds.base import JobResultBase
from breakdown.data.table import Table
from breakdown.model.collinearity import find_collinearity
from breakdown.wording import named

_CODE = "collinear_features"
_MOST_COLUMNS = 1000
_MOST_WORK = 2e10


def collinearity_warnings(table: Table, result: JobResultBase) -> list[Notice]:
    """None if the result has its own. A table wider than it is long is collinear by its shape."""
    n, columns = table.features.shape
    if table.dataset.stored_entries is not None or _CODE in (w.code for w in result.warnings):
        return []
    if columns >= table.dataset.n_rows or columns > _MOST_COLUMNS or n * columns**2 > _MOST_WORK:
        return []
    found = find_collinearity(table.features)
    if found is None:
        return []
    names = [table.dataset.feature_names[column] for column in found.involved]
    message = (
        f"Up to rounding, these features are constant or determine one another: {named(names)}. "
        "The table cannot tell their coefficients apart: a penalty shares the effect among them, "
        "and without one the shortest coefficients are taken. Angles and counts can differ from "
        "those of the same model without the redundant features, so exclude those."
    )
    return [Notice(code=_CODE, message=message, columns=names)]
