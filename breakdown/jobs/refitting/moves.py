"""Everything that one bad row may be, as far as the search goes.

A *move* removes a copy of a row, adds a point with a label, or flips a label, which is both. A
replacement is two moves, one of each kind. The points are the training rows and, where the threat
allows new ones, the watched rows and a few that lie far out.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from breakdown.api_schemas.witnesses import BadRows
from breakdown.arrays import Floats, Ints
from breakdown.results.retraining.bad_sets import Added, BadSets, Removed, distances, mean_row
from breakdown.sparse_rows import canonical

_FAR, _MOST_FAR_ENTRIES = 1000.0, 50
"""An arbitrary point lies so many times as far out as the farthest row."""


class Chosen(NamedTuple):
    """Of one kind of move: their places in its list, and the copies of each."""

    moves: Ints
    counts: Ints


Choice = tuple[Chosen, ...]
"""One for each kind of move that the threat has. Removals come first."""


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
    def __init__(self, sets: BadSets, near: Any, places: Ints, labels: Ints) -> None:
        """`places` among the `near` points, with their `labels`, are what may be worth adding."""
        self.sets, self.points, self._first_far = sets, near, near.shape[0]
        weights, n = sets.table.row_weights() / sets.copies, len(sets.copies)
        self.kinds: list[Moves] = []
        if sets.removes and not sets.relabels:
            self.kinds.append(Moves(np.arange(n), sets.labels, np.full(n, -1), weights, True))
        if sets.relabels:
            places, labels = (each[labels != sets.labels[places]] for each in (places, labels))
            self.kinds.append(Moves(places, sets.labels[places], labels, weights[places], True))
        elif sets.places_points:
            far, far_labels = _far_points(sets)
            self.points = _stacked(near, far)
            places = np.append(places, self._first_far + np.arange(len(far)))
            allowed = sets.allows(self.points)[places]
            places, labels = places[allowed], np.append(labels, far_labels)[allowed]
            usual = np.average(weights, weights=sets.copies)
            weights = np.full(len(places), usual if sets.removes else sets.table.heaviest_copy)
            self.kinds.append(Moves(places, np.full(len(places), -1), labels, weights, False))
        self.nothing: Choice = tuple(Chosen(*np.zeros((2, 0), int)) for _ in self.kinds)

    def far_starts(self, size: int) -> list[Choice]:
        """So many copies of each far point. The rows that they replace are yet to be chosen."""
        return [
            (*self.nothing[:-1], Chosen(np.array([move]), np.array([size])))
            for move in np.flatnonzero(self.kinds[-1].places >= self._first_far)
        ]

    def goes_far(self, choice: Choice) -> bool:
        return bool((self.kinds[-1].places[choice[-1].moves] >= self._first_far).any())

    def bad_rows(self, choice: Choice) -> BadRows:
        (first, last), (out, into) = (self.kinds[0], self.kinds[-1]), (choice[0], choice[-1])
        removed = Removed(first.places[out.moves], out.counts)
        added = Added(last.places[into.moves], last.gained[into.moves], into.counts)
        return self.sets.of(removed, added, self.points)


def _far_points(sets: BadSets) -> tuple[Floats, Ints]:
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
    return np.reshape(points, (len(points), len(start))), np.array(labels, int)
