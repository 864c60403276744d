"""Which matrices are kept sparse, the one form that they are kept in, and what is asked of rows
whether they are dense or sparse."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from breakdown.arrays import Ints
from breakdown.errors import MethodError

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
_MOST_DENSE_CELLS = 250_000_000
_STORED_TYPES = {"entries": "<f8", "entry_columns": "<i4", "entry_starts": "<i8"}

Point = tuple[list[float], list[int] | None]
"""A witness's new point: its `features` and its `feature_indices`."""


def stays_sparse(rows: Any) -> bool:
    """A small, narrow matrix or a half-filled one is an ordinary table, which every job takes."""
    if not sparse.issparse(rows) or rows.ndim != 2:
        return False
    cells = int(rows.shape[0]) * int(rows.shape[1])
    return 2 * rows.nnz < cells and (rows.shape[1] > _FEW_COLUMNS or cells > _FEW_CELLS)


def as_array(values: Any) -> Any:
    """For a part that is small enough to be dense, such as a few columns."""
    return values.toarray() if sparse.issparse(values) else values


def made_dense(rows: Any) -> Any:
    """For rows of any number."""
    if sparse.issparse(rows) and rows.shape[0] * rows.shape[1] > _MOST_DENSE_CELLS:
        detail = (
            f"The sparse table is {rows.shape[0]:,} by {rows.shape[1]:,}, and at most "
            f"{_MOST_DENSE_CELLS:,} cells are made dense. Use fewer columns."
        )
        raise MethodError("too_many_cells", detail)
    return as_array(rows)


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


def first_entry_beyond(rows: Any, largest: float) -> tuple[int, int, float] | None:
    """The row, column and value of a sparse matrix's first entry that is NaN or too large."""
    if not len(wrong := np.flatnonzero(~(np.abs(rows.data) <= largest))):
        return None
    row = int(np.searchsorted(rows.indptr, wrong[0], "right")) - 1
    return row, int(rows.indices[wrong[0]]), float(rows.data[wrong[0]])


# What follows takes dense rows and sparse ones alike.


def entry_count(rows: Any) -> int | None:
    """None for dense rows, as in a dataset's `stored_entries`."""
    return int(rows.nnz) if sparse.issparse(rows) else None


def mean_entries(rows: Any) -> float:
    """What a copy of a row takes, on average."""
    return max(1.0, rows.size / rows.shape[0])


def differing_rows(first: Any, second: Any) -> Any:
    """A flag for each row. Both tables must be of one form."""
    return np.asarray((first != second).sum(axis=1)) > 0


def with_points(rows: Any, points: Sequence[Point], choices: Ints) -> Any:
    """Each row, or else the point at its place in `choices`, where −1 keeps the row.

    Dense rows are changed in place.
    """
    if not len(moved := np.flatnonzero(choices >= 0)):
        return rows
    used, places = np.unique(choices[moved], return_inverse=True)
    points = [points[at] for at in used]
    if not sparse.issparse(rows):
        rows[moved] = np.array([features for features, _ in points])[places]
        return rows
    if all(indices is None for _, indices in points):
        new = [canonical(np.array([features for features, _ in points]))]
    else:
        new = [point_row(features, indices, rows.shape[1]) for features, indices in points]
    order = np.arange(len(choices))
    order[moved] = len(choices) + places
    return sparse.vstack([rows, *new], "csr")[order]


def stored_arrays(rows: Any) -> dict[str, Any]:
    """The named arrays that stand for the rows in a dataset's file and in its id."""
    if not sparse.issparse(rows):
        return {"features": np.asarray(rows, "<f8")}
    parts = zip(_STORED_TYPES.items(), (rows.data, rows.indices, rows.indptr), strict=True)
    return {name: np.asarray(part, dtype) for (name, dtype), part in parts}


def from_stored(read: Callable[[str], memoryview], width: int, entries: int | None) -> Any:
    """The rows, without a copy. `read` gives the bytes of each of their `stored_arrays`."""
    if entries is None:
        return np.frombuffer(read("features"), "<f8").reshape(-1, width)
    data, columns, starts = (np.frombuffer(read(n), dtype) for n, dtype in _STORED_TYPES.items())
    return compressed(data, columns, starts, width)
