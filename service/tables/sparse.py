"""The features of a file that holds a sparse matrix, and new rows for a table that was one."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from breakdown.api_schemas.datasets import DatasetOptions
from breakdown.api_schemas.problems import Fault, ServiceError, refusal
from breakdown.data.encoding import Encoding, NumericColumn
from breakdown.data.spelling import LARGEST
from breakdown.service.tables.cells import Cells, Indices, Matrix
from breakdown.service.tables.limits import TableLimits
from breakdown.sparse_rows import canonical, compressed, first_entry_beyond
from breakdown.wording import named, quoted

_BESIDE_A_MATRIX = (
    "label",
    "id_column",
    "weight_column",
    "count_column",
    "categorical",
    "group_columns",
)


def chosen_columns(cells: Cells, options: DatasetOptions) -> tuple[Matrix, DatasetOptions]:
    """The matrix's features, and the options as they bear on the columns beside it."""
    assert cells.matrix is not None
    names, own = cells.matrix.names, {*cells.matrix.names}
    if not cells.names:
        detail = (
            "The file has a matrix and no labels. Save them with it, as in np.savez(file, y=y, "
            "data=X.data, indices=X.indices, indptr=X.indptr, shape=X.shape) for a CSR matrix."
        )
        raise refusal("unknown_column", "label", detail)
    for option in _BESIDE_A_MATRIX:
        given = getattr(options, option)
        if inside := sorted(own.intersection(given if isinstance(given, list) else [given])):
            detail = f"`{option}` names {named(inside)}, but a sparse matrix holds only features."
            raise refusal("conflicting_options", option, detail)
    wanted = ({*options.include} or own) - {*options.exclude}
    places = [at for at, name in enumerate(names) if name in wanted]
    others = {
        option: [name for name in getattr(options, option) if name not in own]
        for option in ("include", "exclude")
    }
    # An empty `include` would mean all the rest. The label is never a feature.
    others["include"] += [options.label] * bool(options.include)
    return _checked(cells, places), options.model_copy(update=others)


def refuse_others(names: list[str]) -> None:
    if names:
        detail = (
            f"Features cannot stand beside a sparse matrix: {named(names)}. Put them in the "
            "matrix, or name each in `exclude` or `group_columns`, or as `id_column`, "
            "`weight_column` or `count_column`."
        )
        raise refusal("column_beside_matrix", "exclude", detail)


def _checked(cells: Cells, places: Sequence[int]) -> Matrix:
    assert cells.matrix is not None
    rows, names = cells.matrix
    if not np.array_equal(places, np.arange(len(names))):
        rows, names = canonical(rows[:, places]), [names[at] for at in places]
    if wrong := first_entry_beyond(rows, LARGEST):
        row, column, value = wrong
        detail = (
            f"{quoted(names[column])} has {value:g} at {cells.place(row)}. Every entry of a sparse "
            f"matrix must be a number of at most {LARGEST:g} in size."
        )
        fault = Fault(column=names[column], row=row, message=detail)
        raise ServiceError(
            422, "missing_values" if np.isnan(value) else "infinite_value", detail, [fault]
        )
    return Matrix(rows, names)


def matrix_columns(cells: Cells, names: list[str]) -> Any:
    """These columns of the file's matrix, in this order."""
    assert cells.matrix is not None
    places = {name: at for at, name in enumerate(cells.matrix.names)}
    if lacking := [name for name in names if name not in places]:
        detail = (
            f"The matrix has {len(places):,} columns, and lacks {named(lacking)}. The model needs "
            "each column that it was fitted on."
        )
        raise refusal("unknown_column", "file", detail)
    return _checked(cells, [places[name] for name in names]).rows


def as_dense(cells: Cells, names: list[str], limits: TableLimits) -> Cells:
    """With those columns of its matrix that are named as ordinary ones, in front."""
    assert cells.matrix is not None
    wanted = {*names}
    places = [at for at, name in enumerate(cells.matrix.names) if name in wanted]
    limits.check_shape(cells.n_rows, len(places) + len(cells.names), "As a dense table, it has")
    values, names = (
        cells.matrix.rows[:, places].toarray(order="F"),
        [cells.matrix.names[at] for at in places],
    )
    typed = dict(enumerate(map(pl.Series, names, values.T)))
    typed |= {len(places) + at: column for at, column in cells.typed.items()}
    return replace(cells, names=names + cells.names, typed=typed, matrix=None)


def given_columns(cells: Cells, names: list[str]) -> tuple[Encoding, Indices]:
    """Those of a sparse table's columns that ordinary rows give, and their places."""
    given = {*cells.names}
    places = [at for at, name in enumerate(names) if name in given]
    if not places:
        detail = f"The rows have none of the model's columns, which are {named(names)}."
        raise ServiceError(422, "unknown_column", detail)
    return Encoding(columns=[NumericColumn(name=names[at]) for at in places]), np.array(places)


def spread(features: Any, places: Indices, width: int) -> Any:
    rows = canonical(features)
    return compressed(rows.data, places[rows.indices], rows.indptr, width)
