"""Proposes sets of bad rows, for real refits to judge.

The *watched* rows are those that the model decides most narrowly. A row's *lead* here is that of
the class which the clean model gives it. `Effects` predict what each move does to the leads: at
first from one likeness, and later from what the refits have shown. A proposal starts from a set
that was refitted, and from the leads that it really gave. It gives up the moves that seem least
missed, and takes those that seem to do most.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import nnls

from breakdown.arrays import Floats, Ints
from breakdown.jobs.refitting.likeness import likenesses
from breakdown.jobs.refitting.moves import (
    Bundles,
    Choice,
    Chosen,
    Moves,
    Repertoire,
    with_new_points,
)
from breakdown.model.classes import runners_up
from breakdown.results.retraining.bad_sets import BadSets
from breakdown.results.retraining.readings import leads as leads_of

_ROUNDS = 16
"""A large set is filled in so many parts, and the leads are predicted again after each."""
_FAINT = 1e-3
"""What a move that is like no watched row is worth, by its class alone."""

Effects = list[Any]
"""For each kind of move, what one copy adds to the leads: sparse, watched rows by options."""


@dataclass(frozen=True)
class Guess:
    """One idea of how the model responds."""

    effects: Effects
    strength: float
    softness: float


def ramp(leads: Floats, softness: float) -> Floats:
    """A row's step from one class to another, with tails long enough to reach far rows."""
    return np.asarray(0.5 + 0.5 * leads / np.sqrt(softness**2 + leads**2))


def _rivals(scores: Floats, classes: Ints) -> Ints:
    """The best class other than the given one."""
    return 1 - classes if scores.ndim == 1 else runners_up(scores, classes)


class Proposer:
    def __init__(
        self,
        sets: BadSets,
        training_scores: Floats,
        watched: Any,
        watched_scores: Floats,
        classes: Ints,
        rng: np.random.Generator,
    ) -> None:
        """The scores, squashed to lie within ±1, and the `classes` are the clean model's."""
        self.sets, self.rng, self.classes = sets, rng, classes
        self.rivals, self.leads = (
            _rivals(watched_scores, classes),
            leads_of(watched_scores, classes),
        )
        near, n_classes = with_new_points(sets, watched), sets.table.n_classes
        found = likenesses(near, sets.table.row_weights(), training_scores, watched, rng)
        # A row may get its nearest other class, and any point either class of a row like it.
        rows, places = np.hstack([each.tocoo().coords for each in found]).astype(int)
        codes = [n_classes * places + each[rows] for each in (classes, self.rivals)]
        rivals = _rivals(training_scores, sets.labels)
        codes.append(n_classes * np.arange(len(sets.labels)) + rivals)
        places, labels = np.divmod(np.unique(np.hstack(codes)), n_classes)
        self.repertoire = Repertoire(sets, near, places, labels, rivals)
        self.priors = [
            [self._effects(each, kind) for kind in self.repertoire.kinds] for each in found
        ]

    def _effects(self, likeness: Any, moves: Moves) -> Any:
        likeness.resize(likeness.shape[0], self.repertoire.points.shape[0])
        effects = likeness.tocsc()[:, moves.places].tocoo()
        rows, at = effects.coords
        effects.data *= moves.directions(self.classes[rows], self.rivals[rows], at)
        effects.eliminate_zeros()
        return moves.for_options(effects).tocoo()

    def importances(self, classes: Ints, weights: Floats) -> Floats:
        """What a metric loses with each lead. It gains where the rival is the right class."""
        return np.asarray(weights * (1.0 * (classes == self.classes) - (classes == self.rivals)))

    def prior(self, number: int) -> Guess:
        """Each likeness in turn."""
        strength, softness = self._between([0.7, 0.1], [4.0, 0.5])
        return Guess(self.priors[number % len(self.priors)], strength, softness)

    def guess(self, learnt: Effects) -> Guess:
        return Guess(learnt, *self._between([1.0, 0.05], [2.0, 0.3]))

    def _between(self, low: list[float], high: list[float]) -> Floats:
        return np.exp(self.rng.uniform(np.log(low), np.log(high)))

    def learnt(self, choices: Sequence[Choice], leads: Sequence[Floats]) -> Effects:
        """From refitted sets, with the most telling last, and the leads that they gave."""
        counts = [
            _as_columns([choice[at] for choice in choices], moves.n_options)
            for at, moves in enumerate(self.repertoire.kinds)
        ]
        changes = np.column_stack(leads) - self.leads[:, None]
        mixed, noise = self._mixed(counts, changes)
        _correct(mixed, sparse.vstack(counts, "csc"), changes, noise)
        ends = np.cumsum([0, *(each.shape[0] for each in counts)])
        return [mixed[:, start:end].tocoo() for start, end in pairwise(ends)]

    def _mixed(self, counts: list[Any], changes: Floats) -> tuple[Any, float]:
        """The mix of the likenesses that best explains the changes, and the variance it leaves."""
        terms = np.array(
            [[(e @ c).toarray() for e, c in zip(each, counts, strict=True)] for each in self.priors]
        )
        # A lead that is far from 0 matters less, and has been squashed.
        heed = 1 / np.hypot(0.5, self.leads)[:, None]
        design = (terms * heed).reshape(-1, changes.size).T
        shares = nnls(design, (changes * heed).ravel())[0].reshape(terms.shape[:2])
        # No likeness is ruled out, since the sets so far may not have tested it.
        shares += 0.1 * (shares.mean() or 1.0)
        kinds = [
            sum(share * each[at] for share, each in zip(shares[:, at], self.priors, strict=True))
            for at in range(len(counts))
        ]
        noise = float(np.mean((changes - np.tensordot(shares, terms)) ** 2))
        return sparse.hstack(kinds, "csc"), noise + 1e-12

    def revised(
        self,
        choice: Choice,
        leads: Floats,
        importances: Floats,
        guess: Guess,
        size: int,
        swaps: int,
    ) -> tuple[Choice, Floats]:
        """Of `size` rows or groups, at least `swaps` of them new, with the predicted leads.

        `leads` are those under `choice`.
        """
        revised, leads = [], leads.copy()
        for at, chosen in enumerate(choice):
            if at and self.sets.groups is not None and self.repertoire.goes_far(choice):
                # Every row of the groups goes as far, however many they have.
                counts = chosen.counts * size // chosen.counts.sum()
                chosen = Chosen(chosen.moves[counts > 0], counts[counts > 0])
            filling = _Filling(self, at, chosen, leads, importances, guess)
            filling.give_up(max(int(chosen.counts.sum()) - max(size - swaps, 0), 0))
            filling.fill(size)
            revised.append(filling.chosen)
            # If too few rows can be removed, as few are added.
            rows = int(self.repertoire.kinds[at].unbundled(filling.chosen).counts.sum())
            swaps = swaps if self.sets.groups is None else swaps * rows // max(size, 1)
            size = rows
        return tuple(revised), leads


def _correct(effects: Any, counts: Any, changes: Floats, noise: float) -> None:
    """Puts what is unexplained at a row down to the set's moves, the more so the larger they are.

    For each set in turn, it is a Kalman step in which every effect is as doubtful as it is large.
    """
    doubts = effects.data**2
    for change, (first, last) in zip(changes.T, pairwise(counts.indptr), strict=True):
        moves = counts.indices[first:last]
        ends, sizes = effects.indptr[moves + 1], effects.indptr[moves + 1] - effects.indptr[moves]
        at = np.repeat(ends - np.cumsum(sizes), sizes) + np.arange(sizes.sum())
        rows, copies = effects.indices[at], np.repeat(counts.data[first:last], sizes)
        left = change - np.bincount(rows, effects.data[at] * copies, len(change))
        total = noise + np.bincount(rows, doubts[at] * copies**2, len(change))
        effects.data[at] += doubts[at] * copies * (left / total)[rows]


def _as_columns(each: Sequence[Chosen], n_moves: int) -> Any:
    starts = np.cumsum([0, *(len(chosen.moves) for chosen in each)])
    moves, counts = map(np.concatenate, zip(*each, strict=True))
    return sparse.csc_array((counts.astype(float), moves, starts), (n_moves, len(each)))


class _Filling:
    """One kind of move in a proposal. It changes `leads` as its moves are predicted to."""

    def __init__(
        self,
        proposer: Proposer,
        kind: int,
        chosen: Chosen,
        leads: Floats,
        importances: Floats,
        guess: Guess,
    ) -> None:
        self._proposer, self._moves = proposer, proposer.repertoire.kinds[kind]
        self._effects, self._leads, self._importances = guess.effects[kind], leads, importances
        self._strength, self._softness = guess.strength, guess.softness
        self._total_weight, self._blur = proposer.sets.table.total_weight, 0.2
        if not (proposer.sets.relabels or proposer.sets.places_points):
            # A drop acts mostly by moving a split, which no likeness foresees, so more are tried.
            self._blur += proposer.rng.uniform(0, 2)
        self._counts = np.zeros(self._moves.n_options, int)
        self._counts[chosen.moves] = chosen.counts
        self._given_up = np.zeros(len(self._counts), bool)

    @property
    def chosen(self) -> Chosen:
        return Chosen(np.flatnonzero(self._counts), self._counts[self._counts > 0])

    def _gains(self, copies: Ints, blur: float) -> Floats:
        """For each copy, if a move had so many more. They are blurred, so that proposals differ."""
        rows, at = self._effects.coords
        moved = self._leads[rows] + self._strength * self._effects.data * copies[at]
        falls = ramp(self._leads, self._softness)[rows] - ramp(moved, self._softness)
        totals = np.bincount(at, self._importances[rows] * falls, len(copies))
        gains = totals / np.where(copies, copies, 1) + _FAINT * self._by_class()
        return np.asarray(gains * self._proposer.rng.lognormal(0, blur, len(gains)))

    def _by_class(self) -> Floats:
        """What each move would gain if it were equally like every watched row."""
        proposer, moves, table = self._proposer, self._moves, self._proposer.sets.table
        slopes = self._importances * self._softness**2 / np.hypot(self._softness, self._leads) ** 3
        # The last place stands for no class.
        by_class = np.bincount(proposer.rivals, slopes, table.n_classes + 1)
        by_class -= np.bincount(proposer.classes, slopes, table.n_classes + 1)
        gains = (by_class[moves.gained] - by_class[moves.lost]) * moves.weights / self._total_weight
        return np.asarray(moves.for_options(gains))

    def _change(self, at: Ints, most: Ints, total: int, sign: int) -> int:
        """Each of these moves in turn, by up to its `most` copies, until there are `total`."""
        steps = np.zeros(len(self._counts), int)
        steps[at] = sign * _up_to(most, total)
        self._counts += steps
        self._given_up |= steps < 0
        self._leads += self._strength * (self._effects @ steps.astype(float))
        return abs(int(steps.sum()))

    def give_up(self, count: int) -> None:
        part = -(-count // _ROUNDS)
        while count > 0:
            held = np.flatnonzero(self._counts)
            fewer = np.minimum(self._counts, part)
            held = held[np.argsort(self._gains(-fewer, 0.7)[held], kind="stable")]
            count -= self._change(held, fewer[held], min(part, count), -1)

    def fill(self, size: int) -> None:
        lacking = size - int(self._counts.sum())
        part, bundles = -(-lacking // _ROUNDS), self._moves.bundles
        while lacking > 0:
            part = min(part, lacking)
            best, most = self._best_moves(part) if bundles is None else self._best_of(bundles, part)
            if not len(best):
                return
            lacking -= self._change(best, most[best], part, 1)

    def _ranked(self, most: Ints, count: int) -> Ints:
        """The best options among those that may have more copies."""
        gains = self._gains(most, self._blur)
        # What was just given up comes back only if nothing else is left.
        gains[self._given_up] -= np.ptp(gains)
        usable = np.flatnonzero(most > 0)
        return usable[np.argsort(-gains[usable], kind="stable")[:count]]

    def _best_moves(self, part: int) -> tuple[Ints, Ints]:
        """Also how many more copies each move may have."""
        moves, sets = self._moves, self._proposer.sets
        if not moves.removes:
            most = np.full(len(moves.places), max(part // 4, min(part, int(sets.copies.mean()))))
            return self._ranked(most, part), most
        gone = np.bincount(moves.places, self._counts, len(sets.copies))
        # Every class keeps a row, since no model comes of a table that lacks one.
        spare = np.bincount(sets.labels, sets.copies - gone).astype(int) - 1
        left = (sets.suspects - gone)[moves.places]
        most = np.minimum(left, spare[moves.lost]).clip(max=part).astype(int)
        best = _first_of_each(self._ranked(most, part), moves.places)
        for label in np.unique(moves.lost[best]):
            own = best[moves.lost[best] == label]
            most[own] = _up_to(most[own], spare[label])
        return best, most

    def _best_of(self, bundles: Bundles, part: int) -> tuple[Ints, Ints]:
        """Likewise. A group goes bad in one way at most."""
        so_far = self._counts @ bundles.changes
        free = ~np.isin(bundles.groups, bundles.groups[self._counts > 0])
        most = 1 * (free & bundles.keep_every_class(so_far + bundles.changes))
        best = _first_of_each(self._ranked(most, part), bundles.groups)
        together = bundles.keep_every_class(so_far + np.cumsum(bundles.changes[best], axis=0))
        return best[np.logical_and.accumulate(together)], most


def _first_of_each(options: Ints, owners: Ints) -> Ints:
    """In order, without those whose row or group an earlier one has."""
    return options[np.sort(np.unique(owners[options], return_index=True)[1])]


def _up_to(counts: Ints, total: int) -> Ints:
    """Each in turn, until they add up to `total`."""
    return np.diff(np.minimum(np.cumsum(counts), total), prepend=0)
