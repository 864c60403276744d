"""Row weights and counts.

A weighted row goes bad whole. A row with the count w is ⌈w⌉ equal copies, each of which can go bad
alone. A table holds the copies, one after another, under their row's index. So whole counts need
nothing more of any job, and other counts only need the copies' own weights, which are at most 1.
"""

from dataclasses import replace

import numpy as np

from api_schemas.datasets import ClassCount
from breakdown.answers.table import Table
from breakdown.arrays import Bools, Floats, Ints

MOST_COPIES = 10_000_000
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


def weighted(table: Table, weights: Floats, column: str, *, are_counts: bool) -> Table:
    """From a table with each row once. Rows of weight 0 are dropped."""
    weights, dataset = _without_rounding(weights) if are_counts else weights, table.dataset
    copies = (copies_of(weights) if are_counts else weights > 0).astype(np.int64)
    origins = np.repeat(np.arange(len(copies)), copies)
    class_index, fractional = table.class_index[origins], bool((weights % 1).any())
    sizes = np.bincount(class_index, minlength=len(dataset.classes)).tolist()
    described = {
        "n_rows": len(origins),
        "n_dropped": dataset.n_dropped + int((copies == 0).sum()),
        "classes": [
            ClassCount(value=entry.value, count=size)
            for entry, size in zip(dataset.classes, sizes, strict=True)
        ],
        "count_column" if are_counts else "weight_column": column,
        "heaviest_weight": None if are_counts else float(weights.max()),
        "n_weighted_rows": int(np.count_nonzero(copies)),
        "total_weight": float(weights.sum()),
        "fractional_weights": fractional,
    }
    return replace(
        table,
        dataset=dataset.model_copy(update=described),
        features=table.features[origins],
        class_index=class_index,
        row_indices=table.row_indices[origins],
        row_ids=table.ids_of(origins),
        weights=weights[origins] / copies[origins] if fractional or not are_counts else None,
    )


def weighted_median(values: Floats, weights: Floats) -> float:
    """Of the values that are there. With whole weights, it is the median of their copies."""
    there = ~np.isnan(values)
    lower, upper = (
        sign * np.quantile(sign * values[there], 0.5, weights=weights[there], method="inverted_cdf")
        for sign in (1, -1)
    )
    return float((lower + upper) / 2)


class Copies:
    """Gives out the positions of the rows that a result names, and no copy twice."""

    def __init__(self, table: Table) -> None:
        self._indices, self._taken = table.row_indices, np.zeros(len(table.row_indices), int)

    def take(self, indices: list[int], counts: list[int] | None) -> Ints:
        """Raises a ValueError unless the table has that many copies left."""
        starts, ends = (np.searchsorted(self._indices, indices, side) for side in ("left", "right"))
        wanted = np.ones(len(indices)) if counts is None else np.array(counts, float)
        if wanted.shape != starts.shape or np.any(wanted < 1) or np.any(starts == ends):
            raise ValueError("a row that the table does not have")
        firsts = starts + self._taken[starts]
        if len(np.unique(starts)) < len(starts) or np.any(firsts + wanted > ends):
            raise ValueError("a row twice, or more copies than it has")
        sizes = wanted.astype(int)
        self._taken[starts] += sizes
        return np.repeat(firsts - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())
