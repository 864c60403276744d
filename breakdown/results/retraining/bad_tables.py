"""The rows that training gets once some have gone bad."""

from dataclasses import dataclass

import numpy as np

from breakdown.api_schemas.witnesses import BadRows, Insertion, Replacement
from breakdown.arrays import Floats, Ints
from breakdown.data.table import Table
from breakdown.model.sparse import spliced


@dataclass(frozen=True)
class CleanRows:
    """Each row once, in the order of `indices`."""

    indices: Ints
    """As a witness names them; rising."""
    labels: Ints
    """Places in `classes`."""
    classes: list[str]
    weights: Floats
    copies: Ints | None = None
    """Of each row, if they go bad one by one."""

    @classmethod
    def of(cls, table: Table) -> "CleanRows":
        places, copies = table.first_copies(), table.copy_counts()
        return cls(
            table.row_indices[places],
            table.class_index[places].astype(int),
            table.dataset.class_values,
            table.row_weights(),
            copies if (copies > 1).any() else None,
        )


@dataclass(frozen=True)
class BadTable:
    """Changed rows keep their places, and added ones come last, as in `witness.csv`."""

    sources: Ints
    """Each row's place among the clean rows followed by the `points`."""
    labels: Ints
    weights: Floats
    points: list[Replacement | Insertion]

    @classmethod
    def of(cls, clean: CleanRows, bad_rows: BadRows) -> "BadTable":
        n, points = len(clean.indices), list[Replacement | Insertion]()
        sources, labels = np.arange(n), clean.labels.copy()
        copies = np.ones(n, int) if clean.copies is None else clean.copies
        left, per_copy = copies.copy(), clean.weights / np.maximum(copies, 1)
        added: list[tuple[Ints, Ints, Floats]] = []

        def source_of(point: Replacement | Insertion) -> int:
            points.append(point)
            return n + len(points) - 1

        for one in bad_rows.replacements:
            rows = np.searchsorted(clean.indices, one.row_indices)
            taken = np.array(one.counts or [1] * len(rows))
            label = clean.classes.index(one.label)
            new = rows if one.features is None else np.full(len(rows), source_of(one))
            whole = taken == copies[rows]
            sources[rows[whole]], labels[rows[whole]] = new[whole], label
            # Only some copies of these go bad, so each such row becomes two.
            split = rows[~whole]
            left[split] -= taken[~whole]
            added.append((new[~whole], np.full(len(split), label), taken[~whole] * per_copy[split]))
        dropped = np.searchsorted(clean.indices, bad_rows.dropped_row_indices)
        left[dropped] -= np.array(bad_rows.dropped_counts or [1] * len(dropped), int)
        for point in bad_rows.inserted:
            count = point.count if clean.copies is None else 1
            values = source_of(point), clean.classes.index(point.label)
            weights = np.full(count, point.weight * point.count / count)
            added.append((np.full(count, values[0]), np.full(count, values[1]), weights))
        kept = (left > 0) | (copies == 0)
        weights = np.where(left == copies, clean.weights, left * per_copy)
        parts = zip((sources[kept], labels[kept], weights[kept]), *added, strict=True)
        sources, labels, weights = map(np.concatenate, parts)
        return cls(sources, labels, weights, points)

    def features(self, clean: Floats) -> Floats:
        """From the clean rows' own, dense or sparse."""
        points = np.array([point.features for point in self.points], float)
        if not len(points):
            return clean[self.sources]
        if isinstance(clean, np.ndarray):
            return np.vstack([clean, points])[self.sources]
        return spliced(clean, self.sources, points)


def bad_rows_in(witness: BadRows) -> BadRows:
    """Without what a `Witness` adds."""
    return BadRows(**{name: getattr(witness, name) for name in BadRows.model_fields})


def sides_of(table: Table) -> Ints:
    """Each row's class as a model sees it, each row once. Of two, 1 is the positive."""
    labels = table.class_index if table.dataset.has_several_classes else table.signs() > 0
    return labels[table.first_copies()].astype(int)
