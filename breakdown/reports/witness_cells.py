"""What a regression's report shows of each row that a witness names, beside its id."""

from collections.abc import Callable
from typing import Any

from breakdown.api_schemas.jobs import Job
from breakdown.api_schemas.routing import wald_options
from breakdown.data.listed_rows import bad_rows_by_name, groups_of, old_labels, rows_named
from breakdown.data.table import Table
from breakdown.reports.coefficients import is_about_coefficients

_MOST_GROUP_COLUMNS = 3


def witness_cells(job: Job, load: Callable[[], Table]) -> dict[str, dict[int, str]]:
    """By column and row index: the groups and the outcome. No other report loads its table."""
    request: Any = job.request
    if job.kind not in ("breakdown", "guarantee") or not is_about_coefficients(job.result):
        return {}
    named = (row for of in bad_rows_by_name(job.result) for row in rows_named(job.result, of))
    rows = {row.row_index: row for row in named if row.row_index is not None}
    if not rows:
        return {}
    table, listed = load(), [*rows.values()]
    groups = [request.contamination.by, wald_options(request).cluster, *request.model.fixed_effects]
    known = [name for name in dict.fromkeys(groups) if name in table.dataset.group_columns]
    columns: dict[str, Any] = {
        name: groups_of(listed, table, name) for name in known[:_MOST_GROUP_COLUMNS]
    }
    outcomes = old_labels(listed, table)
    columns[table.dataset.label] = [f"{y:.7g}" if isinstance(y, float) else y for y in outcomes]
    return {name: dict(zip(rows, cells, strict=True)) for name, cells in columns.items()}
