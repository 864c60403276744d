"""Encoding new, unlabelled rows as a dataset's own rows were."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.problems import Fault
from breakdown.data.encoding import CategoryColumn, Encoding, NumericColumn
from breakdown.data.spelling import PERCENT, KnownLevels
from breakdown.service.tables.cells import Cells
from breakdown.service.tables.features import feature_matrix
from breakdown.service.tables.findings import Findings, Flaw
from breakdown.service.tables.levels import ABSENT, places_among
from breakdown.service.tables.limits import TableLimits
from breakdown.service.tables.numbers import Kind, read_numbers
from breakdown.service.tables.numeric_columns import TEXT_AMONG_NUMBERS, settle_numbers
from breakdown.service.tables.selection import Header, refuse_nested
from breakdown.service.tables.sparse import as_dense, given_columns, matrix_columns, spread
from breakdown.wording import named, quoted

_TEXT = Flaw(TEXT_AMONG_NUMBERS.code, "The model needs a number, but {}. Correct each cell.")
_MISSING = Flaw(
    "missing_values",
    "Values are missing: {}. Fill them in, or fit on a dataset uploaded with `missing` set to "
    "`impute`, whose medians are then used here too.",
)
_MISSING_IN_A_TEST = Flaw(
    "missing_values",
    "Values are missing: {}. Fill them in, or set `missing` to `drop`. They are imputed only if "
    "the training table was uploaded with `missing` set to `impute`.",
)
DROPPED = Flaw("rows_dropped", "Rows were dropped for missing values: {}.")
_UNSEEN = Flaw(
    "unseen_category",
    "The model was fitted without such a level: {}. Correct it, or set `unseen` to `baseline` to "
    "score it as the category's first level.",
)
_OTHER_UNIT = Flaw(
    "mixed_units",
    "The numbers may be in another unit: {}. Write them as the training table does.",
)
_AS_BASELINE = Flaw("unseen_category", "Scored as the category's first level: {}.")
_IMPUTED = Flaw("values_imputed", "Missing values were filled in as for the dataset: {}.")


@dataclass(frozen=True)
class NewRows:
    features: NDArray[np.float64]
    row_ids: list[str] | None
    warnings: list[Notice]
    complete: NDArray[np.bool_]
    """False for the rows that `missing` drops, whose features mean nothing."""


def encode_new_rows(
    cells: Cells,
    encoding: Encoding,
    id_column: str | None,
    *,
    decimal: str | None,
    unseen: str,
    limits: TableLimits,
    missing: str | None = None,
    findings: Findings | None = None,
) -> NewRows:
    """Columns are found by name, in any order; those that the model does not use are ignored.

    `missing` is a test table's option. Rows to predict have none, since each needs an answer.
    """
    findings = findings or Findings()
    if cells.missing_values is None:
        cells = replace(cells, missing_values=encoding.missing_values)
    places, width = None, len(encoding.sparse_columns or ())
    if encoding.sparse_columns and cells.matrix is not None:
        findings.raise_errors()
        features, complete = (
            matrix_columns(cells, encoding.sparse_columns),
            np.ones(cells.n_rows, bool),
        )
        return NewRows(features, _ids(cells, id_column), findings.notices(), complete)
    if encoding.sparse_columns:
        encoding, places = given_columns(cells, encoding.sparse_columns)
    elif cells.matrix is not None:
        cells = as_dense(cells, encoding.column_names(), limits)
    header = Header(cells)
    unknown = header.unknown("The model needs each column that it was fitted on.")
    columns = []
    for wanted in encoding.columns:
        if (column := header.find(wanted.name)) is None:
            findings.refuse(unknown, Fault(column=wanted.name, message=quoted(wanted.name)))
        else:
            columns.append(column)
    if refuse_nested(cells, columns, findings) or len(columns) < len(encoding.columns):
        findings.raise_errors()
    limits.check_shape(cells.n_rows, len(encoding.feature_names()), "Once encoded, the rows have")

    numbers = read_numbers(cells, columns)
    numeric = [i for i, c in enumerate(encoding.columns) if isinstance(c, NumericColumn)]
    units = settle_numbers(cells, columns, numbers, numeric, decimal, findings, _TEXT)
    for position, wanted in enumerate(encoding.columns):
        if isinstance(wanted, NumericColumn):
            values = numbers.values[:, position]
            _check_unit(cells, columns[position], values, units.get(position), wanted, findings)
    codes, complete = {}, np.ones(cells.n_rows, bool)
    for position, (column, wanted) in enumerate(zip(columns, encoding.columns, strict=True)):
        if isinstance(wanted, CategoryColumn):
            known, labels = KnownLevels(wanted.levels), encoding.labels_of(wanted.name)
            found = places_among(cells, column, known.place, labels)
            absent = (found == ABSENT) & (missing == "drop")
            codes[position] = _codes(cells, column, found, wanted, unseen, ~absent, findings)
        elif numbers.counts[position, [Kind.MISSING, Kind.MISSING_WORD]].any():
            absent = np.isin(numbers.kinds[:, position], [Kind.MISSING, Kind.MISSING_WORD])
        else:
            continue
        if not absent.any():
            continue
        entry = f"{absent.sum():,} in {quoted(wanted.name)}"
        if missing == "drop":
            findings.warn(DROPPED, wanted.name, entry)
            complete &= ~absent
        elif wanted.fill is None:
            flaw = _MISSING_IN_A_TEST if missing else _MISSING
            findings.refuse(flaw, cells.fault(int(absent.argmax()), column))
        else:
            findings.warn(_IMPUTED, wanted.name, entry)
    findings.raise_errors()

    rows = np.arange(cells.n_rows)
    features = feature_matrix(encoding, range(len(columns)), numbers.values, rows, codes)
    features = features if places is None else spread(features, places, width)
    return NewRows(features, _ids(cells, id_column), findings.notices(), complete)


def _check_unit(
    cells: Cells,
    column: int,
    values: NDArray[np.float64],
    unit: str | None,
    trained: NumericColumn,
    findings: Findings,
) -> None:
    """Plain numbers are in the training table's unit, and a currency alone changes no number."""
    if unit == trained.unit:
        return
    sizes = np.abs(np.nan_to_num(values))
    if unit is None:
        # A workbook stores 5% as 0.05.
        in_doubt = trained.unit == PERCENT and 0 < sizes.max() <= 1
    else:
        in_doubt = unit == PERCENT or trained.unit is not None
    if in_doubt:
        theirs = quoted(trained.unit) if trained.unit else "plain numbers"
        note = f", where the training table has {theirs}"
        findings.refuse(_OTHER_UNIT, cells.fault(int((sizes > 0).argmax()), column, note))


def _ids(cells: Cells, id_column: str | None) -> list[str] | None:
    column = None if id_column is None else Header(cells).find(id_column)
    return None if column is None else cells.column(column).to_list()


def _codes(
    cells: Cells,
    column: int,
    codes: NDArray[np.int32],
    category: CategoryColumn,
    unseen: str,
    kept: NDArray[np.bool_],
    findings: Findings,
) -> NDArray[np.int32]:
    if category.fill is not None:
        codes = np.where(codes == ABSENT, category.levels.index(category.fill), codes)
    rows = np.flatnonzero((codes < 0) & kept)
    if len(rows) and unseen == "error":
        note = f" (its levels are {named(category.levels)})"
        findings.refuse(_UNSEEN, cells.fault(rows[0], column, note))
    elif len(rows):
        entry = cells.fault(rows[0], column, f" ({len(rows):,} in all)").message
        findings.warn(_AS_BASELINE, category.name, entry)
    return np.maximum(codes, 0)
