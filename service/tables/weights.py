"""Reading weights or counts, and refusing counts that stand for too many rows."""

import numpy as np

from breakdown.api_schemas.problems import ServiceError
from breakdown.arrays import Floats
from breakdown.data.table import Table
from breakdown.data.weights import (
    MOST_COPIES,
    MOST_FOLDED_COPIES,
    WEIGHT_RANGE,
    copies_of,
    folds,
    is_weight,
    weighted,
)
from breakdown.service.tables.cells import Cells
from breakdown.service.tables.findings import Findings, Flaw
from breakdown.service.tables.limits import TableLimits
from breakdown.service.tables.new_rows import DROPPED
from breakdown.service.tables.numbers import Kind, read_numbers
from breakdown.service.tables.numeric_columns import settle_numbers
from breakdown.sparse_rows import mean_entries
from breakdown.wording import counted, quoted

_INVALID = Flaw(
    "invalid_weight",
    f"A weight must be {WEIGHT_RANGE}, but {{}}. Correct it.",
)
_MISSING = Flaw(
    "missing_weight",
    "A weight is missing: {}. Fill it in, or set `missing` to `drop` or `impute`, both of which "
    "leave such rows out.",
)
_ZERO = Flaw("zero_weights", "Left out for having the weight 0: {}.")


def read_weights(
    cells: Cells, column: int, decimal: str | None, drops: bool, findings: Findings
) -> Floats:
    """0 for each row that is left out."""
    numbers, name = read_numbers(cells, [column]), cells.name(column)
    settle_numbers(cells, [column], numbers, [0], decimal, findings, _INVALID)
    weights, kinds = numbers.values[:, 0], numbers.kinds[:, 0]
    if len(wrong := np.flatnonzero(np.isfinite(weights) & ~is_weight(weights))):
        findings.refuse(_INVALID, cells.fault(wrong[0], column))
    absent = np.flatnonzero(np.isin(kinds, [Kind.MISSING, Kind.MISSING_WORD]))
    if len(absent) and drops:
        findings.warn(DROPPED, name, f"{len(absent):,} in the weight {quoted(name)}")
    elif len(absent):
        note = f" ({counted(len(absent), 'row')} in all)" * (len(absent) > 1)
        findings.refuse(_MISSING, cells.fault(absent[0], column, note))
    if zeros := int((weights == 0).sum()):
        findings.warn(_ZERO, name, counted(zeros, "row"))
    return np.where(is_weight(weights), weights, 0.0)


def with_weights(
    table: Table, weights: Floats, name: str, option: str, limits: TableLimits
) -> Table:
    """`weights` are those of the table's rows, and `option` is the `weight_option`."""
    if option == "weight_column":
        return weighted(table, weights, name, are_counts=False)
    copies = copies_of(weights)
    most = min(MOST_COPIES, int(limits.max_cells / mean_entries(table.features)))
    if table.row_ids is not None:
        mean_length = copies @ [*map(len, table.row_ids)] / copies.sum()
        most = min(most, int(limits.max_decompressed_bytes / (mean_length + 4)))
    most = MOST_FOLDED_COPIES if folds(copies) else most
    if copies.sum() > max(most, len(weights)):
        detail = (
            f"The counts in {quoted(name)} stand for {copies.sum():,.15g} rows, and the limit for "
            f"this table is {most:,}. If they are sampling weights, set `weight_column` instead."
        )
        raise ServiceError(413, "weights_too_large", detail)
    return weighted(table, weights, name, are_counts=True)
