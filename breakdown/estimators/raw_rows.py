"""Rows in the form of the user's own X: an array, a sparse matrix, a frame, or texts."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from breakdown.api_schemas.datasets import Cell
from breakdown.arrays import Ints
from breakdown.estimators.inputs import column_names, dense, is_pandas


def indexable(rows: Any) -> Any:
    if sparse.issparse(rows):
        return rows.tocsr()
    if hasattr(rows, "shape") or isinstance(next(iter(rows), None), str | Mapping):
        return rows
    numbers = np.asarray(rows)
    return numbers if numbers.dtype.kind in "biuf" else np.asarray(rows, object)


def is_texts(rows: Any) -> bool:
    flat = getattr(rows, "ndim", 1) == 1 and not column_names(rows)
    return flat and isinstance(next(iter(rows), None), str)


def is_table(rows: Any) -> bool:
    """Else it is a list or a series of texts or of dictionaries."""
    return len(getattr(rows, "shape", ())) == 2


def copied(rows: Any) -> Any:
    """A step with `copy=False` overwrites what it is given."""
    return rows.copy() if hasattr(rows, "copy") else rows


def taken(rows: Any, places: Ints) -> Any:
    if is_pandas(rows):
        return rows.iloc[places]
    return rows[places] if hasattr(rows, "shape") else [rows[place] for place in places]


def stacked(parts: list[Any]) -> Any:
    first = parts[0]
    if sparse.issparse(first):
        return sparse.vstack(parts, "csr")
    if is_pandas(first):
        import pandas  # The user's rows came in it.

        return pandas.concat(parts, ignore_index=True)
    if isinstance(first, pl.DataFrame | pl.Series):
        return pl.concat(parts, how="vertical_relaxed" if hasattr(first, "columns") else "vertical")
    return (
        np.concatenate(parts)
        if isinstance(first, np.ndarray)
        else [row for part in parts for row in part]
    )


def names_of(rows: Any) -> list[str]:
    return column_names(rows) or [f"x{at}" for at in range(np.shape(rows)[1])]


def cells_of(rows: Any) -> Any:
    """A table of plain Python objects."""
    if isinstance(rows, pl.DataFrame):
        return np.array(rows.rows(), object).reshape(rows.shape)
    return rows.astype(object).to_numpy() if is_pandas(rows) else rows.astype(object)


def as_cells(row: Any) -> dict[str, Cell]:
    """One row, as a witness gives it."""
    if not is_table(row):
        one = next(iter(row))
        return (
            {str(k): _cell(v) for k, v in one.items()}
            if hasattr(one, "items")
            else {"text": str(one)}
        )
    if sparse.issparse(row):
        return {
            f"x{at}": float(value)
            for at, value in zip(*row.tocoo().coords[1:], row.data, strict=True)
        }
    cells = (cell.item() if isinstance(cell, np.generic) else cell for cell in cells_of(row)[0])
    return {name: _cell(cell) for name, cell in zip(names_of(row), cells, strict=True)}


def _cell(value: Any) -> Cell:
    if isinstance(value, int | float):
        return value if np.isfinite(value) else None
    missing = value is None or type(value).__name__ in ("NAType", "NaTType")
    return None if missing else str(value)


def shaped_like(rows: Any, cells: Any) -> Any:
    """The `cells` in the form of these rows. A column keeps its type if its new values fit it."""
    if sparse.issparse(rows):
        return type(rows)(np.array(cells, float))
    cells = np.array(cells, object)
    if is_pandas(rows):
        frame = type(rows)(cells, columns=rows.columns).infer_objects()
        return frame.astype({n: kind for n, kind in rows.dtypes.items() if _fits(frame[n], kind)})
    if isinstance(rows, pl.DataFrame):
        pairs = zip(rows.schema.items(), cells.T.tolist(), strict=True)
        return pl.DataFrame([_polars_column(name, values, kind) for (name, kind), values in pairs])
    return cells.astype(float) if rows.dtype.kind in "biuf" else cells


def typed_like(rows: Any, others: Any) -> Any:
    """The `others` in the very types of these rows, since training may depend on a column's type.

    A value that a type cannot hold is rounded or lost, or else it raises.
    """
    if sparse.issparse(rows):
        return type(rows)(others, dtype=rows.dtype)
    if isinstance(rows, np.ndarray):
        return np.asarray(dense(others), str if rows.dtype.kind == "U" else rows.dtype)
    if not is_table(rows):
        return type(rows)([*others], dtype=rows.dtype) if hasattr(rows, "dtype") else [*others]
    cells = cells_of(others[[*rows.columns]] if column_names(others) else dense(others))
    if is_pandas(rows):
        return type(rows)(cells, columns=rows.columns, dtype=object).astype(rows.dtypes)
    pairs = zip(rows.schema.items(), cells.T.tolist(), strict=True)
    return pl.DataFrame([pl.Series(n, each, strict=False).cast(kind) for (n, kind), each in pairs])


def _fits(column: Any, kind: Any) -> bool:
    try:
        if kind == "category":
            return bool(column.dropna().isin(kind.categories).all())
        return bool(kind.kind == "f" or (column.astype(kind).astype(object) == column).all())
    except (TypeError, ValueError, OverflowError):
        return False


def _polars_column(name: str, values: list[Any], kind: Any) -> pl.Series:
    column = pl.Series(name, values, strict=False)
    typed = column.cast(kind, strict=False)
    return (
        typed
        if not column.dtype.is_numeric() or typed.cast(float).equals(column.cast(float))
        else column
    )
