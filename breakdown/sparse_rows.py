"""Which matrices are kept sparse, and the one form that they are kept in."""

from typing import Any

import numpy as np
from scipy import sparse

NPZ_PARTS = (
    "data",
    "indices",
    "indptr",
    "row",
    "col",
    "coords",
    "offsets",
    "shape",
    "format",
    "_is_array",
    "feature_names",
)
"""The arrays of an npz file that are its matrix, and not columns beside it."""

_FEW_COLUMNS, _FEW_CELLS = 200, 20_000_000


def stays_sparse(rows: Any) -> bool:
    """A small, narrow matrix or a half-filled one is an ordinary table, which every job takes."""
    if not sparse.issparse(rows) or rows.ndim != 2:
        return False
    cells = int(rows.shape[0]) * int(rows.shape[1])
    return 2 * rows.nnz < cells and (rows.shape[1] > _FEW_COLUMNS or cells > _FEW_CELLS)


def canonical(rows: Any) -> Any:
    """Rows of float64, each with rising columns and no stored 0. The caller's are left alone."""
    rows = sparse.csr_array(rows, dtype=np.float64)
    if not (rows.has_canonical_format and rows.data.all()):
        rows = rows.copy()
        rows.sum_duplicates()
        rows.eliminate_zeros()
    return compressed(rows.data, rows.indices, rows.indptr, rows.shape[1])


def compressed(entries: Any, columns: Any, starts: Any, width: int) -> Any:
    """With the shortest indices that will do, which products read faster."""
    kind = np.int32 if max(len(entries), width) < 2**31 else np.int64
    indices = columns.astype(kind, copy=False), starts.astype(kind, copy=False)
    return sparse.csr_array((entries, *indices), (len(starts) - 1, width))


def point_row(features: list[float], places: list[int] | None, width: int) -> Any:
    """A witness's new point as a matrix of one row, from its `features` and `feature_indices`."""
    if places is None:
        return canonical(np.array([features]))
    starts = np.array([0, len(places)])
    return canonical(compressed(np.array(features, float), np.array(places, int), starts, width))


def differing_rows(first: Any, second: Any) -> Any:
    """A flag for each row, of two dense tables or two sparse ones."""
    return np.asarray((first != second).sum(axis=1)) > 0


def place_of(rows: Any, entry: int) -> tuple[int, int]:
    """The row and the column of a stored entry."""
    return int(np.searchsorted(rows.indptr, entry, "right")) - 1, int(rows.indices[entry])


def mean_entries(rows: Any) -> float:
    """What a copy of a row takes, on average."""
    return max(1.0, rows.size / rows.shape[0])
