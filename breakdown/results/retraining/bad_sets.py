"""Sets of bad rows that a threat allows: from arrays to `BadRows`, and drawn at random."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from breakdown.api_schemas.contamination import Contamination
from breakdown.api_schemas.witnesses import BadRows, Insertion, Replacement
from breakdown.arrays import Bools, Floats, Ints, row_blocks
from breakdown.data.suspects import group_of_each, most_bad, suspect_copies, with_groups_listed
from breakdown.data.table import Table
from breakdown.model.sparse import squared
from breakdown.model.transforms import Transform
from breakdown.results.witnesses import in_own_columns


class Removed(NamedTuple):
    """Copies that leave the table. Rows are counted as in `Table.first_copies`."""

    rows: Ints
    counts: Ints


class Added(NamedTuple):
    """Copies that enter it. A flip removes a copy, and adds it again with another label."""

    places: Ints
    """Among some points, which start with the table's own rows."""
    labels: Ints
    counts: Ints


def own_rows(table: Table) -> Any:
    """The features of `first_copies`. A table that lists no row twice is not copied."""
    first = table.first_copies()
    return table.features if len(first) == len(table.row_indices) else table.features[first]


def mean_row(table: Table) -> Floats:
    return np.asarray(table.copy_counts() @ own_rows(table) / table.dataset.n_rows)


def distances(
    table: Table, scale: Floats, rows: Any = None, transform: Transform | None = None
) -> Floats:
    """To the table's mean row, where the model is fitted. By default, from each of its own."""
    rows, mean = own_rows(table) if rows is None else rows, mean_row(table)
    if transform is not None:
        rows = transform.apply(rows)
        mean = np.average(transform.apply(own_rows(table)), 0, table.copy_counts())
    if not issparse(rows):
        blocks = ((rows[block] - mean) / scale for block in row_blocks(len(rows)))
        return np.concatenate([np.linalg.norm(block, axis=1) for block in blocks])
    squares = (
        squared(rows) @ scale**-2.0 - 2 * rows @ (mean / scale**2) + np.sum((mean / scale) ** 2)
    )
    return np.sqrt(np.maximum(squares, 0))


class BadSets:
    def __init__(
        self, table: Table, threat: Contamination, scale: Floats, transform: Transform | None = None
    ) -> None:
        """`scale` and `transform` are the clean model's, in which a radius is measured."""
        self.table, self.threat, self.scale, self.transform = table, threat, scale, transform
        self.rows, self.labels, self.copies = (
            own_rows(table),
            table.row_labels(),
            table.copy_counts(),
        )
        self._first = table.first_copies()
        self.suspects = np.add.reduceat(suspect_copies(threat, table), self._first)
        """The copies of each row that can go bad."""
        groups = group_of_each(threat, table)
        self.groups = None if groups is None else groups[self._first]
        self.most = most_bad(threat, table)
        traits = threat.traits
        self.relabels, self.places_points = traits.only_relabels, traits.moves_features
        self.removes = not traits.adds_rows
        self.ranges = table.ranges if getattr(threat, "within", None) else None

    @cached_property
    def radius(self) -> float | None:
        if not self.places_points or self.threat.reaches_anywhere:
            return None
        given: float | None = getattr(self.threat, "radius", None)
        if given or self.ranges is not None:
            return given
        return float(distances(self.table, self.scale, None, self.transform).max())

    def allows(self, points: Any) -> Bools:
        """Whether a new row may have these features."""
        allowed = np.ones(points.shape[0], bool)
        if self.radius is not None:
            apart = distances(self.table, self.scale, points, self.transform)
            allowed &= apart <= self.radius * (1 + 1e-12)
        return allowed if self.ranges is None else allowed & self.ranges.holds(points)

    @cached_property
    def copyable(self) -> Bools:
        """The table's own rows whose features a new row may have."""
        return self.allows(self.rows)

    def at_random(self, count: int, rng: np.random.Generator) -> BadRows:
        """Every suspect copy or group is as likely as any other, and so is every wrong class.

        A new row has the features of a random row that is `copyable`.
        """
        taken = self._taken(min(count, self.most), rng) if self.removes else np.zeros(0, int)
        count = int(taken.sum()) if self.removes else count
        removed, sources = Removed(np.flatnonzero(taken), taken[taken > 0]), taken * self.relabels
        if self.places_points:
            chances = self.copies * self.copyable
            sources = rng.multinomial(count, chances / chances.sum())
        places, others = rng.permutation(np.flatnonzero(sources)), self.table.n_classes - 1
        counts = rng.multinomial(sources[places], np.full(others, 1 / others))
        at, steps = np.nonzero(counts)
        labels = (self.labels[places[at]] + steps + 1) % self.table.n_classes
        return self.of(removed, Added(places[at], labels, counts[at, steps]), self.rows)

    def _taken(self, count: int, rng: np.random.Generator) -> Ints:
        """How many of each row's copies go bad."""
        if self.groups is None:
            return _some_of(self.suspects, count, rng)
        chosen = rng.choice(self._suspect_groups, count, replace=False)
        return self.suspects * np.isin(self.groups, chosen)

    @cached_property
    def _suspect_groups(self) -> Ints:
        assert self.groups is not None
        return np.flatnonzero(np.bincount(self.groups, self.suspects))

    def of(self, removed: Removed, added: Added, points: Any) -> BadRows:
        """Flips are read from `added` alone. Replacements pair the two in order."""
        return with_groups_listed(self.threat, self.table, self._rows_of(removed, added, points))

    def _rows_of(self, removed: Removed, added: Added, points: Any) -> BadRows:
        table = self.table
        if self.relabels:
            flips = [
                self._replacement(added.places[at], added.counts[at], label, {"features": None})
                for label in np.unique(added.labels).tolist()
                for at in [added.labels == label]
            ]
            return BadRows(replacements=flips)
        if not self.places_points:
            indices, ids, counts = table.named(self._first[removed.rows], removed.counts)
            return BadRows(
                replacements=[],
                dropped_row_indices=indices,
                dropped_row_ids=ids or None,
                dropped_counts=counts or None,
            )
        new = [*zip(fields_of(points[added.places]), added.labels.tolist(), strict=True)]
        if not self.removes:
            weight = table.heaviest_copy
            inserted = [
                Insertion(**fields, label=table.class_name(label), count=count, weight=weight)
                for (fields, label), count in zip(new, added.counts.tolist(), strict=True)
            ]
            return in_own_columns(BadRows(replacements=[], inserted=inserted), table)
        replacements = [
            self._replacement(rows, counts, label, fields)
            for (fields, label), (rows, counts) in zip(
                new, _dealt(removed, added.counts), strict=True
            )
        ]
        return in_own_columns(BadRows(replacements=replacements), table)

    def _replacement(
        self, rows: Ints, copies: Ints, label: int, point: dict[str, Any]
    ) -> Replacement:
        indices, ids, counts = self.table.named(self._first[rows], copies)
        name = self.table.class_name(label)
        return Replacement(row_indices=indices, row_ids=ids, counts=counts, label=name, **point)


def _some_of(copies: Ints, count: int, rng: np.random.Generator) -> Ints:
    """How many of each row's copies are among `count` that are drawn without replacement.

    A table may stand for 10¹² copies, so a coin decides for each, and only the few that are then
    too many or too few are drawn one by one.
    """
    taken = rng.binomial(copies, count / copies.sum())
    lacking = count - int(taken.sum())
    pool = copies - taken if lacking > 0 else taken
    chosen = rng.choice(int(pool.sum()), abs(lacking), replace=False)
    rows = np.searchsorted(np.cumsum(pool), chosen, "right")
    return taken + np.sign(lacking) * np.bincount(rows, minlength=len(copies))


def _dealt(removed: Removed, hands: Ints) -> list[Removed]:
    """The removed copies, in order, in parts of these sizes."""
    ends, last = np.cumsum(removed.counts), np.cumsum(hands)
    cuts = np.union1d(ends, last)
    rows, counts = removed.rows[np.searchsorted(ends, cuts)], np.diff(cuts, prepend=0)
    starts = np.searchsorted(cuts, last[:-1], "right")
    return [*map(Removed, np.split(rows, starts), np.split(counts, starts))][: len(hands)]


def fields_of(points: Any) -> list[dict[str, Any]]:
    """A sparse point gives only its entries. One at 0 keeps an entry, to have some."""
    if not issparse(points):
        return [{"features": features} for features in points.tolist()]
    return [
        {
            "features": points.data[start:end].tolist() or [0.0],
            "feature_indices": points.indices[start:end].tolist() or [0],
        }
        for start, end in zip(points.indptr[:-1], points.indptr[1:], strict=True)
    ]
