"""Row weights and counts.

A weighted row goes bad whole. A row with the count w is ⌈w⌉ equal copies, each of which can go bad
alone. A table holds the copies, one after another, under their row's index. If they are many, it
is *folded*: it holds each row once, with its count as its weight.
"""

from dataclasses import replace

import numpy as np

from breakdown.api_schemas.problems import ServiceError
from breakdown.arrays import Bools, Floats, Ints
from breakdown.data.table import Table, class_counts
from breakdown.wording import quoted

MOST_COPIES, MOST_CELLS = 10_000_000, 250_000_000
"""Of a table that holds its copies."""
MOST_FOLDED_COPIES = 10**12
_FEW_COPIES = 10_000
SMALLEST_WEIGHT, LARGEST_WEIGHT = 1e-30, 1e30
WEIGHT_RANGE = f"0, or a number from {SMALLEST_WEIGHT:g} to {LARGEST_WEIGHT:g}"
_NEARLY_WHOLE = 1e-9


def is_weight(values: Floats) -> Bools:
    return (values == 0) | ((values >= SMALLEST_WEIGHT) & (values <= LARGEST_WEIGHT))


def copies_of(weights: Floats) -> Floats:
    """As floats, since their sum may be past any integer's range."""
    return np.ceil(_without_rounding(weights))


def _without_rounding(weights: Floats) -> Floats:
    """0.1 × 30 is three rows, and not four."""
    whole = weights.round()
    return np.where((whole > 0) & (np.abs(weights - whole) <= _NEARLY_WHOLE), whole, weights)


def folds(copies: Floats | Ints) -> bool:
    """Whether the copies would cost much more than the rows that they are copies of."""
    return bool(copies.sum() > max(_FEW_COPIES, 2 * np.count_nonzero(copies)))


def weighted(table: Table, weights: Floats, column: str, *, are_counts: bool) -> Table:
    """From a table with each row once. Rows of weight 0 are dropped."""
    weights, dataset = _without_rounding(weights) if are_counts else weights, table.dataset
    if are_counts and dataset.is_for_regression:
        _refuse_too_many_copies(copies_of(weights), table.features.shape[1], column)
    kept = np.flatnonzero(weights)
    table = replace(_at(table, kept), weights=weights[kept])
    copies = (copies_of(weights) if are_counts else weights > 0)[kept].astype(np.int64)
    described = {
        "n_rows": int(copies.sum()),
        "n_dropped": dataset.n_dropped + len(weights) - len(kept),
        "classes": class_counts(dataset, table.class_index, copies),
        "count_column" if are_counts else "weight_column": column,
        "heaviest_weight": None if are_counts else float(weights.max()),
        "n_weighted_rows": len(kept),
        "total_weight": float(weights.sum()),
        "fractional_weights": bool((weights % 1).any()),
        "folded": are_counts,
    }
    table = replace(table, dataset=dataset.model_copy(update=described))
    if not are_counts or (folds(copies) and not dataset.is_for_regression):
        return table
    return as_copies(table)


def _refuse_too_many_copies(copies: Floats, width: int, column: str) -> None:
    """A regression is never folded."""
    if copies.sum() > (most := max(len(copies), min(MOST_COPIES, MOST_CELLS // max(width, 1)))):
        detail = (
            f"The counts in {quoted(column)} stand for {copies.sum():,.15g} rows. A regression "
            f"repeats each row, and the limit for this table is {most:,}. Give them as weights if "
            "a row goes bad whole."
        )
        raise ServiceError(413, "weights_too_large", detail)


def as_copies(table: Table) -> Table:
    """From a folded table."""
    copies, dataset = table.copy_counts(), table.dataset.model_copy(update={"folded": False})
    origins = np.repeat(np.arange(len(copies)), copies)
    weights = (table.row_weights() / copies)[origins] if dataset.fractional_weights else None
    return replace(_at(table, origins), dataset=dataset, weights=weights)


def _at(table: Table, positions: Ints) -> Table:
    return replace(
        table,
        features=table.features[positions],
        class_index=table.class_index[positions],
        row_indices=table.row_indices[positions],
        row_ids=table.ids_of(positions),
        groups=tuple(each.at(positions) for each in table.groups),
    ).with_quantities(table.quantities(positions))


def weighted_median(values: Floats, weights: Floats) -> float:
    """Of the values that are there. With whole weights, it is the median of their copies."""
    there = ~np.isnan(values)
    lower, upper = (
        sign * np.quantile(sign * values[there], 0.5, weights=weights[there], method="inverted_cdf")
        for sign in (1, -1)
    )
    return float((lower + upper) / 2)
