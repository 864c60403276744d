"""An upload's `group_columns`, which are kept as text beside the table."""

from collections.abc import Collection

import numpy as np

from breakdown.arrays import Bools
from breakdown.data.encoding import ABSENT
from breakdown.data.spelling import MISSING_LEVEL
from breakdown.data.table import Groups
from breakdown.service.tables.cells import Cells, Findings, Flaw
from breakdown.service.tables.column_types import checked_levels, read_levels
from breakdown.wording import quoted

_MISSING = Flaw(
    "missing_values",
    "A group is missing: {}. Fill it in, or set `missing` to `drop` (leaves those rows out) or "
    f"`impute` (makes them one group, named {quoted(MISSING_LEVEL)}).",
)
_AS_ONE_GROUP = Flaw(
    "missing_group",
    f"Rows that lack a group were put in one named {quoted(MISSING_LEVEL)}: {{}}. `by` takes them "
    "as one group, and `only` trusts them unless that name is among its `values`.",
)


def read_groups(
    cells: Cells,
    columns: list[int],
    in_use: Bools,
    missing: str,
    findings: Findings,
    *,
    categorical: Collection[int],
    checked: Collection[int] = (),
) -> tuple[list[Groups], Bools]:
    """The groups of every uploaded row, and false for each row that `missing` drops.

    Only rows that are `in_use` need a group. The spellings in the `checked` columns have been
    reported on already, since they are features or the label.
    """
    found, complete = [], np.ones(cells.n_rows, bool)
    for column in columns:
        levels = (
            read_levels(cells, column)
            if column in checked
            else checked_levels(cells, column, cells.n_rows, column in categorical, findings)
        )
        assert levels is not None
        name, absent = cells.name(column), levels.codes == ABSENT
        codes = np.where(absent, len(levels.names), levels.codes)
        found.append(Groups(name, [*levels.names, MISSING_LEVEL], codes))
        if not (lacking := absent & in_use & complete).any():
            continue
        findings.lacking(cells, column, lacking, missing, _MISSING, _AS_ONE_GROUP)
        if missing == "drop":
            complete &= ~lacking
    findings.raise_errors()
    return found, complete
