"""The warnings that every kind of job shares, such as the one about collinear features."""

from collections.abc import Iterable

from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.kinds.base import JobResultBase
from breakdown.data.leaks import table_warnings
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


def add_warnings(result: JobResultBase, of_request: Iterable[Notice], table: Table | None) -> None:
    """Those that every kind of job shares."""
    notices = [*result.warnings, *of_request]
    if table is not None:
        notices += [
            *table.dataset.warnings,
            *table_warnings(table),
            *collinearity_warnings(table, result),
        ]
    if getattr(result, "kind", None) in ("fit", "breakdown", "guarantee", "harden", "pab"):
        # It asks for a `positive`, which these do without. Its words are part of a dataset's id.
        notices = [notice for notice in notices if notice.code != "many_classes"]
    result.warnings = list({(notice.code, notice.message): notice for notice in notices}.values())
