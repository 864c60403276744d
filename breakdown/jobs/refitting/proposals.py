"""Proposes sets of bad rows, for real refits to judge.

A *move* removes a copy of a row, adds a point with a label, or flips a label, which is both. A
likeness predicts what each move does to the leads of the *watched* rows, those that the model
barely decides. A proposal starts from a set that was refitted and from the leads that it really
gave. It gives up the moves that seem least missed, and takes those that seem to do most.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from breakdown.api_schemas.witnesses import BadRows
from breakdown.arrays import Floats, Ints
from breakdown.jobs.refitting.likeness import likenesses
from breakdown.model.classes import runners_up
from breakdown.results.retraining.bad_sets import Added, BadSets, Removed, distances, mean_row
from breakdown.sparse_rows import canonical

_ROUNDS = 16
"""A large set is filled in so many parts, and the leads are predicted again after each."""
_FAR, _MOST_FAR_ENTRIES = 1000.0, 50
_FAINT = 1e-3
"""What a move that is like no watched row is worth, by its class alone."""


class Chosen(NamedTuple):
    """Of one kind of move: their places in its list, and the copies of each."""

    moves: Ints
    counts: Ints


Choice = tuple[Chosen, ...]
"""One for each kind of move that the threat has."""


@dataclass(frozen=True, eq=False)
class Watch:
    """What is to be lost: each watched row's class, and how much it counts."""

    classes: Ints
    weights: Floats


@dataclass(frozen=True)
class Guess:
    """One idea of how the model responds."""

    likeness: int
    strength: float
    softness: float


@dataclass(frozen=True)
class _Moves:
    places: Ints
    """Among the points, which start with the training rows."""
    lost: Ints
    """The class that the move takes from the table, or −1."""
    gained: Ints
    """Likewise, that it adds."""
    weights: Floats
    """Of one copy."""

    @property
    def removes(self) -> bool:
        return bool(self.lost[0] >= 0)

    def pulls(self, classes: Ints, rivals: Ints, at: Any = slice(None)) -> Floats:
        """Towards a row's class and away from its rival, for each unit of likeness."""
        gained, lost = self.gained[at], self.lost[at]
        signs = (
            1.0 * (gained == classes) - (gained == rivals) - (lost == classes) + (lost == rivals)
        )
        return np.asarray(signs * self.weights[at])


def ramp(leads: Floats, softness: float) -> Floats:
    """A row's step from wrong to right, with tails long enough to reach far rows."""
    return np.asarray(0.5 + 0.5 * leads / np.hypot(softness, leads))


class Proposer:
    def __init__(
        self,
        sets: BadSets,
        training_scores: Floats,
        watched: Any,
        watched_scores: Floats,
        rng: np.random.Generator,
    ) -> None:
        """The scores are the clean model's, squashed to lie within ±1."""
        self.sets, self.rng, self._scores = sets, rng, watched_scores
        self._row_scores, self._weights = training_scores, sets.table.row_weights()
        self.points = sets.rows
        if sets.places_points:
            stack = sparse.vstack if sparse.issparse(watched) else np.vstack
            self.points = stack([sets.rows, watched, self._far[0]])
            self.points = canonical(self.points) if sparse.issparse(watched) else self.points
        near = self.points[: self.points.shape[0] - len(self._far[1])]
        self._likenesses = likenesses(near, self._weights, training_scores, watched, rng)
        for each in self._likenesses:
            each.resize(each.shape[0], self.points.shape[0])
        self._kinds = [self._removals()] if sets.removes and not sets.relabels else []
        self._kinds += [self._additions()] if sets.relabels or sets.places_points else []
        self._effects: dict[tuple[Watch, int], list[Any]] = {}
        self.nothing: Choice = tuple(Chosen(*np.zeros((2, 0), int)) for _ in self._kinds)

    @property
    def n_likenesses(self) -> int:
        return len(self._likenesses)

    def guess(self, likeness: int) -> Guess:
        strength, softness = np.exp(self.rng.uniform(np.log([0.7, 0.1]), np.log([4.0, 0.5])))
        return Guess(likeness % self.n_likenesses, strength, softness)

    def _removals(self) -> _Moves:
        sets, n = self.sets, len(self._weights)
        return _Moves(np.arange(n), sets.labels, np.full(n, -1), self._weights / sets.copies)

    def _additions(self) -> _Moves:
        """Each row with its nearest other class, and each point with the two classes between which
        the model hesitates at a watched row that is like it. The far points come last."""
        sets, n, n_classes = self.sets, len(self._weights), self.sets.table.n_classes
        rows, places = np.hstack([each.tocoo().coords for each in self._likenesses])
        first = _rivals(self._scores, np.full(len(self._scores), -1))
        codes = [n_classes * np.arange(n) + _rivals(self._row_scores, sets.labels)]
        codes += [
            n_classes * places.astype(int) + each[rows]
            for each in (first, _rivals(self._scores, first))
        ]
        far = np.arange(self.points.shape[0] - len(self._far[1]), self.points.shape[0])
        codes.append(n_classes * far + self._far[1])
        places, labels = np.divmod(np.unique(np.concatenate(codes)), n_classes)
        if sets.relabels:
            places, labels = (each[labels != sets.labels[places]] for each in (places, labels))
            weights = (self._weights / sets.copies)[places]
            return _Moves(places, sets.labels[places], labels, weights)
        allowed = sets.allows(self.points)[places]
        places, labels = places[allowed], labels[allowed]
        weight = (
            self._weights.sum() / sets.copies.sum() if sets.removes else sets.table.heaviest_copy
        )
        return _Moves(places, np.full(len(places), -1), labels, np.full(len(places), weight))

    @cached_property
    def _far(self) -> tuple[Any, Ints]:
        """Points as far out as the threat allows, and their labels.

        They sway smooth models and scalers, as no neighbour does. Each starts from the most central
        row and goes the way of one class, in every column or in the most telling ones.
        """
        sets, table = self.sets, self.sets.table
        if not sets.places_points:
            return sets.rows[:0], np.zeros(0, int)
        is_sparse, apart = sparse.issparse(sets.rows), distances(table, sets.scale)
        mean, start = mean_row(table), sets.rows[[int(apart.argmin())]]
        start = (start.toarray() if is_sparse else start)[0]
        reach, points, labels = sets.radius or _FAR * apart.max(), [], []
        largest = np.argsort(-np.bincount(sets.labels, self._weights), kind="stable")[:2]
        for own, other in (largest, largest[::-1]):
            members = self._weights * (sets.labels == own)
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
        found = np.reshape(points, (len(points), len(start)))
        return canonical(found) if is_sparse else found, np.array(labels, int)

    def far_starts(self, size: int) -> list[Choice]:
        """So many copies of each far point. `revised` chooses the rows that they replace."""
        first = self.points.shape[0] - len(self._far[1])
        return [
            (*self.nothing[:-1], Chosen(np.array([move]), np.array([size])))
            for move in np.flatnonzero(self._kinds[-1].places >= first)
        ]

    def _effects_on(self, watch: Watch, likeness: int) -> list[Any]:
        """For each kind of move, what one copy does to the leads: watched rows by moves."""
        if (watch, likeness) not in self._effects:
            rivals, found = _rivals(self._scores, watch.classes), []
            for moves in self._kinds:
                effects = self._likenesses[likeness].tocsc()[:, moves.places].tocoo()
                rows, at = effects.coords
                effects.data *= moves.pulls(watch.classes[rows], rivals[rows], at)
                effects.data *= watch.weights[rows] > 0
                effects.eliminate_zeros()
                found.append(effects)
            self._effects[watch, likeness] = found
        return self._effects[watch, likeness]

    def revised(
        self, choice: Choice, leads: Floats, watch: Watch, guess: Guess, size: int, swaps: int
    ) -> Choice:
        """Of `size` rows, of which at least `swaps` are new. `leads` are those under `choice`."""
        revised, leads = [], leads.copy()
        for moves, effects, chosen in zip(
            self._kinds, self._effects_on(watch, guess.likeness), choice, strict=True
        ):
            filling = _Filling(self, moves, effects, chosen, leads, watch, guess)
            filling.give_up(max(int(chosen.counts.sum()) - max(size - swaps, 0), 0))
            filling.fill(size)
            revised.append(filling.chosen)
            # If too few rows can be removed, as few are added.
            size = int(filling.chosen.counts.sum())
        return tuple(revised)

    def faint_gains(self, moves: _Moves, leads: Floats, watch: Watch, softness: float) -> Floats:
        """What each move would do if it were equally like every watched row."""
        n_classes = self.sets.table.n_classes
        slopes = watch.weights * softness**2 / np.hypot(softness, leads) ** 3
        rivals = _rivals(self._scores, watch.classes)
        pulls = np.bincount(rivals, slopes, n_classes) - np.bincount(
            watch.classes, slopes, n_classes
        )
        pulls = np.append(pulls, 0.0)
        gains = (pulls[moves.gained] - pulls[moves.lost]) * moves.weights
        return np.asarray(_FAINT * gains / self._weights.sum())

    def bad_rows(self, choice: Choice) -> BadRows:
        first, last = self._kinds[0], self._kinds[-1]
        removed = Removed(first.places[choice[0].moves], choice[0].counts)
        added = Added(
            last.places[choice[-1].moves], last.gained[choice[-1].moves], choice[-1].counts
        )
        return self.sets.of(removed, added, self.points)


def _rivals(scores: Floats, classes: Ints) -> Ints:
    """The best class other than the given one, which may be −1 for none."""
    return runners_up(scores if scores.ndim > 1 else np.column_stack([-scores, scores]), classes)


class _Filling:
    """One kind of move in a proposal. It changes `leads` as its moves are predicted to."""

    def __init__(
        self,
        proposer: Proposer,
        moves: _Moves,
        effects: Any,
        chosen: Chosen,
        leads: Floats,
        watch: Watch,
        guess: Guess,
    ) -> None:
        self._proposer, self._moves, self._effects = proposer, moves, effects
        self._leads, self._watch, self._guess = leads, watch, guess
        self._counts = np.zeros(len(moves.places), int)
        self._counts[chosen.moves] = chosen.counts
        self._given_up = np.zeros(len(moves.places), bool)

    @property
    def chosen(self) -> Chosen:
        return Chosen(np.flatnonzero(self._counts), self._counts[self._counts > 0])

    def _gains(self, copies: Ints, noise: float) -> Floats:
        """For each copy, if a move had so many more. They are blurred, so that proposals differ."""
        (rows, at), softness = self._effects.coords, self._guess.softness
        moved = self._leads[rows] + self._guess.strength * self._effects.data * copies[at]
        falls = ramp(self._leads, softness)[rows] - ramp(moved, softness)
        gains = np.bincount(at, self._watch.weights[rows] * falls, len(copies))
        faint = self._proposer.faint_gains(self._moves, self._leads, self._watch, softness)
        each = gains / np.where(copies, copies, 1) + faint
        return np.asarray(each * self._proposer.rng.lognormal(0, noise, len(gains)))

    def _change(self, at: Ints, most: Ints, total: int, sign: int) -> int:
        """Each of these moves in turn, by up to its `most` copies, until there are `total`."""
        steps = np.zeros(len(self._counts), int)
        steps[at] = sign * np.diff(np.minimum(np.cumsum(most), total), prepend=0)
        self._counts += steps
        self._given_up |= steps < 0
        self._leads += self._guess.strength * (self._effects @ steps.astype(float))
        return abs(int(steps.sum()))

    def give_up(self, count: int) -> None:
        if count:
            held = np.flatnonzero(self._counts)
            held = held[np.argsort(self._gains(-self._counts, 1.0)[held], kind="stable")]
            self._change(held, self._counts[held], count, -1)

    def fill(self, size: int) -> None:
        moves, sets = self._moves, self._proposer.sets
        lacking = size - int(self._counts.sum())
        part = -(-lacking // _ROUNDS)
        while lacking > 0:
            part = min(part, lacking)
            most = np.full(len(moves.places), max(part // 4, min(part, int(sets.copies.mean())), 1))
            if moves.removes:
                used = np.bincount(moves.places, self._counts, len(sets.copies)).astype(int)
                # Every class keeps a row, since no model comes of a table that lacks one.
                spare = np.bincount(sets.labels, sets.copies - used).astype(int) - 1
                most = np.minimum(
                    np.minimum((sets.copies - used)[moves.places], spare[moves.lost]), part
                )
            gains = self._gains(most, 0.2)
            # What was just given up comes back only if nothing else is left.
            gains[self._given_up] -= np.ptp(gains)
            usable = np.flatnonzero(most > 0)
            best = usable[np.argsort(-gains[usable], kind="stable")[:part]]
            if moves.removes:
                best = best[np.sort(np.unique(moves.places[best], return_index=True)[1])]
                for label in np.unique(moves.lost[best]):
                    own = best[moves.lost[best] == label]
                    most[own] = np.diff(np.minimum(np.cumsum(most[own]), spare[label]), prepend=0)
            if not len(best):
                return
            lacking -= self._change(best, most[best], part, 1)
