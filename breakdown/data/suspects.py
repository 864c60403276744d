"""The rows of a table that a request lets go bad, and whether some bad rows keep to them."""

from collections.abc import Sequence
from typing import TypedDict, TypeVar

import numpy as np

from breakdown.api_schemas.contamination import SuspectRows
from breakdown.api_schemas.datasets import Cell
from breakdown.api_schemas.spelling import KnownLevels, class_named
from breakdown.api_schemas.witnesses import BadRows
from breakdown.arrays import Bools, Ints
from breakdown.data.bad_tables import Copies
from breakdown.data.spelling import MISSING_LEVEL
from breakdown.data.table import Groups, Table
from breakdown.wording import quoted

Bad = TypeVar("Bad", bound=BadRows)


def places_of(values: Sequence[Cell], groups: Groups) -> list[int | None]:
    """Each value's place among the groups' names, which it matches as a class's name would."""
    known = KnownLevels(groups.names)
    return [known.place(MISSING_LEVEL if value in (None, "") else str(value)) for value in values]


def trusted_rows(asked: SuspectRows, table: Table) -> Bools | None:
    """For each position in the table. None if any row can go bad."""
    if not asked.trusts_rows:
        return None
    suspect = np.ones(len(table.class_index), bool)
    if asked.only is not None:
        groups = table.groups_of(asked.only.column)
        places = places_of(asked.only.values, groups)
        suspect &= np.isin(groups.codes, [place for place in places if place is not None])
    if asked.from_class is not None:
        classes = table.dataset.class_values
        suspect &= table.class_index == classes.index(class_named(asked.from_class, classes) or "")
    return ~suspect


def group_of_each(asked: SuspectRows, table: Table) -> Ints | None:
    """For each position in the table. None if each row goes bad on its own."""
    return None if asked.by is None else table.groups_of(asked.by).codes.astype(np.int64)


def suspect_copies(asked: SuspectRows, table: Table) -> Ints:
    """For each position in the table: how many rows there can go bad."""
    copies = np.ones(len(table.class_index), np.int64) if table.copies is None else table.copies
    trusted = trusted_rows(asked, table)
    return copies if trusted is None else copies * ~trusted


def most_bad(asked: SuspectRows, table: Table) -> int:
    """The count at which all that can go bad has: the suspect rows, or the groups with any."""
    copies, groups = suspect_copies(asked, table), group_of_each(asked, table)
    return int(copies.sum() if groups is None else np.count_nonzero(np.bincount(groups, copies)))


class SuspectCounts(TypedDict):
    n_groups: int | None
    n_suspect_rows: int | None


def suspect_counts(asked: SuspectRows, table: Table) -> SuspectCounts:
    """Those fields of a result."""
    return {
        "n_groups": None if asked.by is None else asked.units_in(table.dataset),
        "n_suspect_rows": int(suspect_copies(asked, table).sum()) if asked.trusts_rows else None,
    }


def with_groups_listed(asked: SuspectRows, table: Table, bad_rows: Bad) -> Bad:
    """With `groups` set to those that its rows are in, if whole groups go bad."""
    if asked.by is None:
        return bad_rows
    groups = table.groups_of(asked.by)
    codes = np.unique(groups.codes[_copies_changed(table, bad_rows) > 0])
    return bad_rows.model_copy(update={"groups": [groups.names[code] for code in codes.tolist()]})


def allowed_count(asked: SuspectRows, table: Table, bad_rows: BadRows) -> int:
    """How many rows go bad, or under `by` how many groups.

    Raises a ValueError unless `only`, `from_class` and `by` allow it. The error's text follows
    "The witness names".
    """
    changed, suspect = _copies_changed(table, bad_rows), suspect_copies(asked, table)
    if len(trusted := np.flatnonzero(changed > suspect)):
        raise ValueError(f"the row {table.row_indices[trusted[0]]}, which is trusted")
    if bad_rows.inserted and asked.is_restricted:
        raise ValueError("an inserted row, where only the table's own can go bad")
    if asked.by is None:
        if bad_rows.groups is not None:
            raise ValueError("groups, where each row goes bad on its own")
        return bad_rows.size
    groups = table.groups_of(asked.by)
    codes = np.unique(groups.codes[changed > 0])
    if len(spared := np.flatnonzero(np.isin(groups.codes, codes) & (changed < suspect))):
        name = quoted(groups.names[groups.codes[spared[0]]])
        raise ValueError(f"only a part of the group {name}, which goes bad whole")
    if sorted(bad_rows.groups or ()) != sorted(groups.names[code] for code in codes.tolist()):
        raise ValueError("other `groups` than those of its rows")
    return len(codes)


def _copies_changed(table: Table, bad_rows: BadRows) -> Ints:
    """For each position in the table."""
    unused, changed = Copies(table), np.zeros(len(table.class_index), np.int64)
    named = [(one.row_indices, one.counts) for one in bad_rows.replacements]
    for indices, counts in (*named, (bad_rows.dropped_row_indices, bad_rows.dropped_counts)):
        positions, sizes = unused.counted(indices, counts)
        changed[positions] += sizes
    return changed
