"""The table once some of its rows have gone bad: what is retrained on, and what witness.csv has."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from breakdown.api_schemas.witnesses import BadRows, Insertion, Replacement
from breakdown.arrays import Floats, Ints
from breakdown.data.table import Table
from breakdown.sparse_rows import Point, with_points

NO_BAD_ROWS = BadRows(replacements=[])


def bad_rows_in(witness: BadRows) -> BadRows:
    """Without what a `Witness` adds."""
    return BadRows(**{name: getattr(witness, name) for name in BadRows.model_fields})


@dataclass(frozen=True)
class CleanRows:
    """What `BadTable` needs to know of the rows, whose features may be in any form."""

    row_indices: Ints
    """As a witness names them; rising. Copies that are listed one by one share theirs."""
    labels: Ints
    """Places in `classes`."""
    classes: list[str]
    weights: Floats
    copies: Ints | None = None
    """How many copies each row stands for, if they go bad one by one."""
    outcomes: Floats | None = None
    """Of a label that is a number, which has no `classes`."""

    @classmethod
    def of(cls, table: Table) -> "CleanRows":
        """Each uploaded row once, in the order of `table.first_copies()`."""
        places, copies = table.first_copies(), table.copy_counts()
        return cls(
            table.row_indices[places],
            table.class_index[places].astype(int),
            table.dataset.class_values,
            table.row_weights(),
            copies if (copies > 1).any() else None,
            table.quantities(places).get("outcomes"),
        )

    @classmethod
    def as_stored(cls, table: Table) -> "CleanRows":
        """In the order of `table.features`, which lists each copy unless the table is folded."""
        weights = np.ones(len(table.row_indices)) if table.weights is None else table.weights
        labels, classes = table.class_index.astype(int), table.dataset.class_values
        return cls(table.row_indices, labels, classes, weights, table.copies, table.outcomes)


class Copies:
    """Gives out the positions of the rows that a result names, and no copy twice."""

    def __init__(self, table: Table | CleanRows) -> None:
        self._indices, self._taken = table.row_indices, np.zeros(len(table.row_indices), np.int64)
        self._copies = table.copies

    def take(self, indices: list[int], counts: list[int] | None) -> Ints:
        """A position for each copy. Raises a ValueError unless the table has that many left."""
        return np.repeat(*self.counted(indices, counts))

    def counted(self, indices: list[int], counts: list[int] | None) -> tuple[Ints, Ints]:
        """As `take`, but with each position once, and with how many copies are meant there."""
        starts, ends = (np.searchsorted(self._indices, indices, side) for side in ("left", "right"))
        wanted = np.ones(len(indices)) if counts is None else np.array(counts, float)
        if wanted.shape != starts.shape or np.any(wanted < 1) or np.any(starts == ends):
            raise ValueError("a row that the table does not have")
        taken = self._taken[starts]
        there = ends - starts if self._copies is None else self._copies[starts]
        if len({*indices}) < len(indices) or np.any(taken + wanted > there):
            raise ValueError("a row twice, or more copies than it has")
        sizes = wanted.astype(np.int64)
        self._taken[starts] += sizes
        if self._copies is not None:
            return starts, sizes
        firsts = starts + taken - (np.cumsum(sizes) - sizes)
        return np.repeat(firsts, sizes) + np.arange(sizes.sum()), np.ones(sizes.sum(), np.int64)


@dataclass(frozen=True)
class BadTable:
    """Changed rows keep their places, and dropped ones are left out. Then come the changed copies
    of rows that also keep some, and last the inserted rows."""

    origins: Ints
    """Each row's place among the clean rows; −1 if it is inserted."""
    choices: Ints
    """Each row's place in `points`; −1 if it keeps its features."""
    labels: Ints
    weights: Floats
    points: list[Replacement | Insertion]
    n_clean: int
    outcomes: Floats | None = None
    """Of a label that is a number."""

    @classmethod
    def of(cls, clean: CleanRows, bad_rows: BadRows) -> "BadTable":
        """Raises a ValueError if `bad_rows` names a row, a copy or a class that is not there."""
        n, unused = len(clean.labels), Copies(clean)
        choices, labels, weights = np.full(n, -1), clean.labels.copy(), clean.weights.copy()
        copies = np.broadcast_to(1, n) if clean.copies is None else clean.copies
        left, kept = copies.copy(), np.ones(n, bool)
        outcomes = np.zeros(n) if clean.outcomes is None else clean.outcomes.copy()
        points: list[Replacement | Insertion] = []
        added: list[list[Any]] = []

        def becoming(change: Replacement | Insertion) -> tuple[int, int, float]:
            """The choice, the label and the outcome of its rows."""
            outcome = getattr(change, "outcome", None)
            if (outcome is None) != (clean.outcomes is None):
                raise ValueError("a class in place of a number, or a number in place of a class")
            label = clean.classes.index(change.label) if outcome is None else 0
            if change.features is None:
                return -1, label, outcome or 0.0
            points.append(change)
            return len(points) - 1, label, outcome or 0.0

        def take_out(rows: Ints, counts: Ints) -> Floats:
            """Returns the weight of those copies."""
            each = clean.weights[rows] / copies[rows]
            left[rows] -= counts
            weights[rows], kept[rows] = left[rows] * each, left[rows] > 0
            return counts * each

        for one in bad_rows.replacements:
            rows, counts = unused.counted(one.row_indices, one.counts)
            whole, new = counts == copies[rows], becoming(one)
            choices[rows[whole]], labels[rows[whole]], outcomes[rows[whole]] = new
            if not whole.all():
                moved = take_out(rows[~whole], counts[~whole])
                added.append([*np.broadcast_arrays(rows[~whole], *new, moved)])
        take_out(*unused.counted(bad_rows.dropped_row_indices, bad_rows.dropped_counts))
        for point in bad_rows.inserted:
            n_rows, each = (point.count, 1) if clean.copies is None else (1, point.count)
            values = -1, *becoming(point), float(each * point.weight)
            added.append([np.full(n_rows, value) for value in values])
        staying = np.flatnonzero(kept), choices[kept], labels[kept], outcomes[kept], weights[kept]
        origins, choices, labels, outcomes, weights = map(
            np.concatenate, zip(staying, *added, strict=True)
        )
        numbers = None if clean.outcomes is None else outcomes
        return cls(origins, choices, labels, weights, points, n, numbers)

    @property
    def sources(self) -> Ints:
        """Each row's place among the clean rows followed by the `points`."""
        return np.where(self.choices < 0, self.origins, self.n_clean + self.choices)

    def features(self, clean: Any, block: slice = slice(None)) -> Any:
        """From the clean rows' own, dense or sparse."""
        return with_points(clean[self.origins[block]], self._entries, self.choices[block])

    @cached_property
    def _entries(self) -> list[Point]:
        return [(point.features or [], point.feature_indices) for point in self.points]
