"""The rows of a table that a request lets go bad."""

import numpy as np

from breakdown.api_schemas.contamination import SuspectRows
from breakdown.api_schemas.spelling import class_named
from breakdown.arrays import Bools, Ints
from breakdown.data.table import Table


def trusted_rows(asked: SuspectRows, table: Table) -> Bools | None:
    """For each position in the table. None if any row can go bad."""
    if not asked.trusts_rows:
        return None
    suspect = np.ones(len(table.class_index), bool)
    if asked.only is not None:
        groups = table.groups_of(asked.only.column)
        named = {class_named(value, [*groups.names]) for value in asked.only.values}
        suspect &= np.array([name in named for name in groups.names])[groups.codes]
    if asked.from_class is not None:
        classes = table.dataset.class_values
        suspect &= table.class_index == classes.index(class_named(asked.from_class, classes) or "")
    return ~suspect


def group_of_each(asked: SuspectRows, table: Table) -> Ints | None:
    """For each position in the table. None if each row goes bad on its own."""
    return None if asked.by is None else table.groups_of(asked.by).codes.astype(np.int64)
