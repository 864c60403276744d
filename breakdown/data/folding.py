"""Folded tables, which hold each counted row once."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import vstack

from breakdown.api_schemas.witnesses import Insertion, Replacement
from breakdown.arrays import Floats, Ints
from breakdown.data.table import Table
from breakdown.data.weights import Copies
from breakdown.sparse_rows import point_row


class Lines(NamedTuple):
    """Of a folded table after some bad rows."""

    origins: Ints
    """Each line's position in the table; −1 for one that is inserted."""
    choices: Ints
    """Each line's place in `points`; −1 if it keeps its row's features."""
    points: list[Replacement | Insertion]
    class_index: NDArray[np.int32]
    weights: Floats

    def features(self, table: Table, block: slice = slice(None)) -> Any:
        rows, choices = table.features[self.origins[block]], self.choices[block]
        if not (moved := choices >= 0).any():
            return rows
        if isinstance(rows, np.ndarray):
            points = np.array([point.features for point in self.points])
            return np.where(moved[:, None], points[choices], rows)
        new = (
            point_row(one.features or [], one.feature_indices, rows.shape[1]) for one in self.points
        )
        places = np.where(moved, len(choices) + choices, np.arange(len(choices)))
        return vstack([rows, *new], "csr")[places]


def lines_after(
    table: Table,
    replacements: Sequence[Replacement],
    dropped: Sequence[int],
    inserted: Sequence[Insertion],
    dropped_counts: list[int] | None,
) -> Lines:
    """The rows with the copies that they keep, then a line for each change to a row's copies."""
    copies, classes = Copies(table), table.dataset.class_values
    left, each = table.copy_counts().copy(), table.row_weights() / table.copy_counts()
    rows, counts = copies.counted([*dropped], dropped_counts)
    left[rows] -= counts
    points: list[Replacement | Insertion] = []
    changed: list[tuple[Ints, int, str, Floats]] = []
    changes: list[Replacement | Insertion] = [*replacements, *inserted]
    for one in changes:
        if isinstance(one, Insertion):
            rows, weights = np.array([-1]), np.array([one.count * one.weight])
        else:
            rows, counts = copies.counted(one.row_indices, one.counts)
            left[rows] -= counts
            weights = counts * each[rows]
        changed.append((rows, -1 if one.features is None else len(points), one.label, weights))
        points += [] if one.features is None else [one]
    kept = np.flatnonzero(left)
    weights = np.where(left < table.copy_counts(), left * each, table.row_weights())[kept]
    sizes = [len(rows) for rows, *_ in changed]
    choices = np.repeat(np.array([choice for _, choice, _, _ in changed], int), sizes)
    labels = np.repeat(
        np.array([classes.index(label) for *_, label, _ in changed], np.int32), sizes
    )
    return Lines(
        np.concatenate([kept, *(rows for rows, *_ in changed)]),
        np.append(np.full(len(kept), -1), choices),
        points,
        np.append(table.class_index[kept], labels),
        np.concatenate([weights, *(moved for *_, moved in changed)]),
    )
