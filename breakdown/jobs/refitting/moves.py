"""Everything that one bad row may be, as far as the search goes.

A *move* removes a copy of a row, adds a point with a label, or flips a label, which is both. A
replacement is two moves, one of each kind. The points are the training rows and, where the threat
allows new ones, the watched rows and a few that lie far out. Where whole groups go bad, the moves
that remove or flip rows are chosen only in *bundles*, each of all of a group's suspects.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from breakdown.api_schemas.witnesses import BadRows
from breakdown.arrays import Bools, Floats, Ints
from breakdown.results.retraining.bad_sets import Added, BadSets, Removed, distances, mean_row
from breakdown.sparse_rows import canonical

_FAR, _MOST_FAR_ENTRIES = 1000.0, 50
"""An arbitrary point lies so many times as far out as the farthest row."""


class Chosen(NamedTuple):
    """Of one kind of move: the places of those moves or bundles, and the copies of each."""

    moves: Ints
    counts: Ints


Choice = tuple[Chosen, ...]
"""One for each kind of move that the threat has. Removals come first."""


@dataclass(frozen=True)
class Bundles:
    copies: Any
    """Sparse, moves by bundles."""
    groups: Ints
    """Of each bundle, from 0. The first bundles are one for each group, in order."""
    changes: Ints
    """What each adds to the size of each class."""
    class_sizes: Ints

    def keep_every_class(self, changes: Ints) -> Bools:
        """No model comes of a table that lacks one."""
        return np.asarray((self.class_sizes + changes > 0).all(axis=-1))

    def every_set(self, most: int) -> Iterator[Ints]:
        """Of up to so many groups, the largest first."""
        groups = range(self.groups.max() + 1)
        sets = (each for size in range(most, 0, -1) for each in combinations(groups, size))
        return map(np.array, sets)


@dataclass(frozen=True)
class Moves:
    """Of one kind."""

    places: Ints
    """Among the points."""
    lost: Ints
    """The class that the move takes from the table, or −1."""
    gained: Ints
    """Likewise, that it adds."""
    weights: Floats
    """Of one copy."""
    removes: bool
    bundles: Bundles | None = None

    @property
    def n_options(self) -> int:
        """The moves, or else the bundles, that a `Chosen` is among."""
        return len(self.places if self.bundles is None else self.bundles.groups)

    def for_options(self, values: Any) -> Any:
        """From values whose last axis has the moves."""
        return values if self.bundles is None else values @ self.bundles.copies

    def unbundled(self, chosen: Chosen) -> Chosen:
        if self.bundles is None:
            return chosen
        counts = self.bundles.copies[:, chosen.moves].sum(axis=1)
        return Chosen(np.flatnonzero(counts), counts[counts > 0])

    def directions(self, classes: Ints, rivals: Ints, at: Ints) -> Floats:
        """Of those moves, towards a class and away from its rival."""
        gained, lost = self.gained[at], self.lost[at]
        towards = 1.0 * (gained == classes) + (lost == rivals)
        return np.asarray((towards - (gained == rivals) - (lost == classes)) * self.weights[at])


def with_new_points(sets: BadSets, watched: Any) -> Any:
    """The points but for the far ones."""
    return _stacked(sets.rows, watched) if sets.places_points else sets.rows


def _stacked(first: Any, second: Any) -> Any:
    if sparse.issparse(first):
        return canonical(sparse.vstack([first, canonical(second)]))
    return np.vstack([first, second])


class Repertoire:
    def __init__(self, sets: BadSets, near: Any, places: Ints, labels: Ints, rivals: Ints) -> None:
        """`places` among the `near` points, with their `labels`, are what may be worth adding.

        `rivals` has each training row's nearest other class.
        """
        self.sets, self.points, self._first_far = sets, near, near.shape[0]
        weights, rows = sets.table.row_weights() / sets.copies, np.flatnonzero(sets.suspects)
        self.kinds: list[Moves] = []
        if sets.removes and not sets.relabels:
            nothing = np.full(len(rows), -1)
            self.kinds.append(Moves(rows, sets.labels[rows], nothing, weights[rows], True))
        if sets.relabels:
            if sets.groups is not None:
                n_classes = sets.table.n_classes
                places, labels = np.divmod(np.arange(len(weights) * n_classes), n_classes)
            allowed = (labels != sets.labels[places]) & (sets.suspects[places] > 0)
            places, labels = places[allowed], labels[allowed]
            self.kinds.append(Moves(places, sets.labels[places], labels, weights[places], True))
        elif sets.places_points:
            far, far_labels = far_points(sets)
            self.points = _stacked(near, far)
            places = np.append(places, self._first_far + np.arange(len(far)))
            allowed = sets.allows(self.points)[places]
            places, labels = places[allowed], np.append(labels, far_labels)[allowed]
            usual = np.average(weights, weights=sets.copies)
            weights = np.full(len(places), usual if sets.removes else sets.table.heaviest_copy)
            self.kinds.append(Moves(places, np.full(len(places), -1), labels, weights, False))
        if sets.groups is not None:
            self.kinds[0] = replace(self.kinds[0], bundles=_bundles(sets, self.kinds[0], rivals))
        self.nothing: Choice = tuple(Chosen(*np.zeros((2, 0), int)) for _ in self.kinds)

    def far_starts(self, size: int) -> list[Choice]:
        """So many copies of each far point. The rows that they replace are yet to be chosen."""
        return [
            (*self.nothing[:-1], Chosen(np.array([move]), np.array([size])))
            for move in np.flatnonzero(self.kinds[-1].places >= self._first_far)
        ]

    def goes_far(self, choice: Choice) -> bool:
        last = self.kinds[-1]
        return not last.removes and bool((last.places[choice[-1].moves] >= self._first_far).any())

    def bad_rows(self, choice: Choice) -> BadRows:
        first, last = self.kinds[0], self.kinds[-1]
        out, into = first.unbundled(choice[0]), last.unbundled(choice[-1])
        removed = Removed(first.places[out.moves], out.counts)
        added = Added(last.places[into.moves], last.gained[into.moves], into.counts)
        return self.sets.of(removed, added, self.points)


def _bundles(sets: BadSets, moves: Moves, rivals: Ints) -> Bundles:
    """A group's rows are removed, or each gets its nearest other class.

    Among several classes, they may also all get the same one, but for those that have it.
    """
    assert sets.groups is not None
    n_classes, rival = sets.table.n_classes, rivals[moves.places]
    ways = [moves.gained == (rival if sets.relabels else -1)]
    if sets.relabels and n_classes > 2:
        ways += [moves.gained == np.where(moves.lost == to, rival, to) for to in range(n_classes)]
    known, groups = np.unique(sets.groups[moves.places], return_inverse=True)
    way, at = np.nonzero(ways)
    entries = sets.suspects[moves.places[at]], (at, way * len(known) + groups[at])
    copies = sparse.csc_array(entries, (len(groups), len(ways) * len(known)))
    changes = [
        (1 * (moves.gained == label) - (moves.lost == label)) @ copies for label in range(n_classes)
    ]
    sizes = np.bincount(sets.labels, sets.copies, n_classes).astype(np.int64)
    return Bundles(copies, np.tile(np.arange(len(known)), len(ways)), np.transpose(changes), sizes)


def far_points(sets: BadSets) -> tuple[Floats, Ints]:
    """As far out as the threat allows, with their labels.

    They move smooth models and scalers, as no neighbour does. Each starts from the most central
    row, and goes the way of one class with another's label: in every column, in the more telling
    half, or in the most telling one.
    """
    table, weights, is_sparse = sets.table, sets.table.row_weights(), sparse.issparse(sets.rows)
    apart, mean = distances(table, sets.scale), mean_row(table)
    start = sets.rows[[int(apart.argmin())]]
    start = (start.toarray() if is_sparse else start)[0]
    reach, points, labels = sets.radius or _FAR * apart.max(), [], []
    largest = np.argsort(-np.bincount(sets.labels, weights), kind="stable")[:2]
    for own, other in (largest, largest[::-1]):
        members = weights * (sets.labels == own)
        way = (members @ sets.rows / members.sum() - mean) / sets.scale
        if table.levels is not None:
            way[table.levels.columns] = 0
        # The counts and frequencies in a sparse table are never negative.
        way = np.maximum(way, 0) if is_sparse else way
        ranks, width = np.argsort(-np.abs(way)).argsort(), int(np.count_nonzero(way))
        width = min(width, _MOST_FAR_ENTRIES) if is_sparse else width
        for kept in sorted({width, (width + 1) // 2, min(width, 1)} - {0}):
            unit = way * (ranks < kept) / np.linalg.norm(way[ranks < kept])
            along = unit @ ((start - mean) / sets.scale)
            length = np.sqrt(max(reach**2 - apart.min() ** 2 + along**2, 0)) - along
            points.append(start + (1 - 1e-9) * length * unit * sets.scale)
            labels.append(other)
    far = np.reshape(points, (len(points), len(start)))
    return far if sets.ranges is None else sets.ranges.nearest(far), np.array(labels, int)
