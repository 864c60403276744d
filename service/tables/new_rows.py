"""Encoding new, unlabelled rows as a dataset's own rows were."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from api_schemas.base import Notice
from api_schemas.problems import Fault
from service.tables.cells import Cells
from service.tables.features import feature_matrix
from service.tables.findings import Findings, Flaw
from service.tables.levels import ABSENT, level_key, read_levels
from service.tables.limits import TableLimits
from service.tables.numbers import Kind, read_numbers
from service.tables.numeric_columns import TEXT_AMONG_NUMBERS, settle_numbers
from service.tables.selection import Header, refuse_nested
from service.tables.wording import named, quoted
from workers.encoding import CategoryColumn, Encoding, NumericColumn

_TEXT = Flaw(TEXT_AMONG_NUMBERS.code, "The model needs a number, but {}. Correct each cell.")
_MISSING = Flaw(
    "missing_values",
    "Values are missing: {}. Fill them in, or fit on a dataset uploaded with `missing` set to "
    "`impute`, whose medians are then used here too.",
)
_UNSEEN = Flaw(
    "unseen_category",
    "The model was fitted without such a level: {}. Correct it, or set `unseen` to `baseline` to "
    "score it as the category's first level.",
)
_AS_BASELINE = Flaw("unseen_category", "Scored as the category's first level: {}.")
_IMPUTED = Flaw("values_imputed", "Missing values were filled in as for the dataset: {}.")


@dataclass(frozen=True)
class NewRows:
    features: NDArray[np.float64]
    row_ids: list[str] | None
    warnings: list[Notice]


def encode_new_rows(
    cells: Cells,
    encoding: Encoding,
    id_column: str | None,
    *,
    decimal: str | None,
    unseen: str,
    limits: TableLimits,
) -> NewRows:
    """Columns are found by name, in any order; those that the model does not use are ignored."""
    findings = Findings()
    header = Header(cells)
    unknown = header.unknown("The model needs each column that it was fitted on.")
    columns = []
    for wanted in encoding.columns:
        if (column := header.find(wanted.name)) is None:
            findings.refuse(unknown, Fault(column=wanted.name, message=quoted(wanted.name)))
        else:
            columns.append(column)
    refuse_nested(cells, columns, findings)
    findings.raise_errors()
    limits.check_shape(cells.n_rows, len(encoding.feature_names()), "Once encoded, the rows have")

    numbers = read_numbers(cells, columns)
    numeric = [i for i, c in enumerate(encoding.columns) if isinstance(c, NumericColumn)]
    settle_numbers(cells, columns, numbers, numeric, decimal, findings, _TEXT)
    codes = {}
    for position, (column, wanted) in enumerate(zip(columns, encoding.columns, strict=True)):
        if isinstance(wanted, CategoryColumn):
            codes[position] = _codes(cells, column, wanted, unseen, findings)
        elif count := numbers.counts[position, [Kind.MISSING, Kind.MISSING_WORD]].sum():
            if wanted.fill is None:
                absent = np.isin(numbers.kinds[:, position], [Kind.MISSING, Kind.MISSING_WORD])
                findings.refuse(_MISSING, cells.fault(int(absent.argmax()), column))
            else:
                findings.warn(_IMPUTED, wanted.name, f"{count:,} in {quoted(wanted.name)}")
    findings.raise_errors()

    rows = np.arange(cells.n_rows)
    features = feature_matrix(encoding, range(len(columns)), numbers.values, rows, codes)
    ids = None if id_column is None else header.find(id_column)
    row_ids = None if ids is None else cells.column(ids).to_list()
    return NewRows(features, row_ids, findings.notices())


def _codes(
    cells: Cells, column: int, category: CategoryColumn, unseen: str, findings: Findings
) -> NDArray[np.int32]:
    known = {level_key(level): code for code, level in enumerate(category.levels)}
    levels = read_levels(cells.column(column))
    # The last entry is where the code ABSENT, −1, points: to the level of missing values.
    translation = [known.get(level_key(name), ABSENT) for name in levels.names]
    translation.append(ABSENT if category.fill is None else category.levels.index(category.fill))
    codes = np.array(translation, np.int32)[levels.codes]
    rows = np.flatnonzero(codes == ABSENT)
    if len(rows) and unseen == "error":
        note = f" (its levels are {named(category.levels)})"
        findings.refuse(_UNSEEN, cells.fault(rows[0], column, note))
    elif len(rows):
        entry = cells.fault(rows[0], column, f" ({len(rows):,} in all)").message
        findings.warn(_AS_BASELINE, category.name, entry)
    return np.maximum(codes, 0)
