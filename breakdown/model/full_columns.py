"""Columns of sparse rows that hold no zeros, and so can be shifted without filling anything."""

from typing import Any

import numpy as np

from breakdown.arrays import Floats
from breakdown.model.sparse import with_entries


def centred_where_full(rows: Any) -> tuple[Any, Floats]:
    """The rows less a centre, and that centre, which is 0 in every other column.

    Only a full column, such as a time, can be so far from 0 that rounding hides its spread.
    """
    centre = np.zeros(rows.shape[1])
    full = np.flatnonzero(np.bincount(rows.indices) == rows.shape[0])
    if not len(full):
        return rows, centre
    centre[full] = np.median(rows[:, full].toarray(), axis=0)
    return with_entries(rows, rows.data - centre[rows.indices]), centre
