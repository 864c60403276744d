"""The search for a vote's worst bad rows: one in each of the parts that matter most.

A bad row changes only its own part's votes. So one refit tries a *move* in each of many parts, and
what any set of those moves does is then a sum. Only the best sets are refitted whole.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count, cycle, islice
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit

from breakdown.api_schemas.contamination import DropContamination, InsertContamination
from breakdown.api_schemas.criteria import PredictionCriterion
from breakdown.api_schemas.witnesses import BadRows
from breakdown.arrays import Floats, Ints
from breakdown.budget import Budget
from breakdown.jobs.refitting.moves import far_points
from breakdown.model.classes import runners_up
from breakdown.results.retraining.bad_sets import Added, BadSets, Removed, own_rows
from breakdown.results.retraining.goals import Goal
from breakdown.results.retraining.readings import Readings, Replay
from breakdown.results.retraining.voting import Voted, Voting
from breakdown.sparse_rows import canonical

_MOST_WATCHED, _LEAST_TRIED, _MOST_ROUNDS = 1500, 12, 40
_STEPS = np.array([-2, -1, 1, 2])
"""What one part can do to a lead."""
_SHARPEST = 0.25
_STREAM = 3


def fits_for(budget: Budget) -> int:
    """Of single parts."""
    return budget.pick(500, 1500, 6000)


@dataclass(frozen=True, eq=False)
class _Move:
    part: int
    row: int = -1
    """The row of which a copy is flipped or removed."""
    label: int = -1
    point: Any = None
    """A new row's features, as a matrix of one row."""


class PartSearch:
    """`see` is shown every model that is refitted whole."""

    def __init__(
        self,
        readings: Readings,
        sets: BadSets,
        goals: Sequence[Goal],
        budget: Budget,
        see: Callable[[Replay], None],
    ) -> None:
        assert isinstance(readings.procedure, Voting)
        self.readings, self.voting, self.sets = readings, readings.procedure, sets
        self.goals, self.budget, self.see = goals, budget, see
        self.rng, self.fits = np.random.default_rng([budget.seed, 0, _STREAM]), 0
        self._rows, self._turn = goals[0].rows, cycle(goals)
        self._judged: dict[frozenset[_Move], bool] = {}
        """Whether each set that was refitted reaches a goal."""
        clean, precedence = self.voting.clean, self.voting.precedence
        tallies, predicted = clean.tallies(self._rows), clean.predicted(self._rows)
        rivals = runners_up(tallies * float(len(precedence)) - precedence, predicted)
        rows = np.arange(len(predicted))
        leads = tallies[rows, predicted] - tallies[rows, rivals]
        leads = leads + np.where(precedence[predicted] < precedence[rivals], 0.5, -0.5)
        self._watched = at = np.sort(np.argsort(leads, kind="stable")[:_MOST_WATCHED])
        self._classes, self._rivals, self._leads = predicted[at], rivals[at], leads[at]
        self._support = self._support_in(clean, range(self.voting.n_parts))
        self._moves: list[_Move] = []
        self._steps = sparse.csr_array((0, len(_STEPS) * len(at)))
        """Moves × (steps × watched rows): 1 where the move takes that step in that row."""
        self._kinds = [False] * sets.removes + [True] * sets.places_points
        """Whether a kind of move adds a point. A replacement is one move of each kind."""

    def _support_in(self, model: Voted, parts: Sequence[int]) -> Ints:
        """What each of these parts adds to each lead."""
        ballots = model.ballots(self._rows, parts)[:, self._watched]
        return np.asarray(1 * (ballots == self._classes) - (ballots == self._rivals))

    def _stakes(self, goal: Goal) -> Floats:
        classes, weights = goal.classes[self._watched], goal.weights[self._watched]
        return np.asarray(weights * (1.0 * (classes == self._classes) - (classes == self._rivals)))

    @cached_property
    def _members(self) -> list[Ints]:
        """Each part's rows, in a random order."""
        parts = self.voting.parts_of("training")
        order = np.lexsort((self.rng.random(len(parts)), parts))
        return np.split(order, np.searchsorted(parts[order], np.arange(1, self.voting.n_parts)))

    @cached_property
    def _untried(self) -> list[Iterator[_Move]]:
        """For each part, the flips or removals of its suspect rows."""
        sets, n_classes = self.sets, self.sets.table.n_classes

        def moves(part: int, rows: Ints) -> Iterator[_Move]:
            for shift in self.rng.permutation(n_classes - 1) + 1 if sets.relabels else [0]:
                for row in rows[sets.suspects[rows] > 0].tolist():
                    yield _Move(part, row, int(sets.labels[row] + shift) % n_classes)

        return [moves(*each) for each in enumerate(self._members)]

    @cached_property
    def _starts(self) -> Iterator[_Move | None]:
        """For new rows: far points, and watched rows with their rivals. None is a part's own."""
        readings, criterion = self.readings, self.readings.criterion
        watched = own_rows(readings.test)[self._watched]
        if isinstance(criterion, PredictionCriterion):
            watched = readings.table.encode_row(criterion.row)[None]
        form: Any = canonical if sparse.issparse(self.sets.rows) else np.asarray
        (far, labels), narrowest = far_points(self.sets), np.argsort(self._leads, kind="stable")
        for turn in count():
            if turn < 2 * len(far):
                yield _Move(-1, -1, int(labels[turn % len(far)]), form(far[[turn % len(far)]]))
            at = narrowest[min(int(self.rng.exponential(len(narrowest) / 10)), len(narrowest) - 1)]
            yield _Move(-1, -1, int(self._rivals[at]), form(watched[[at]]))
            yield from [None] * (turn % 3 == 0)

    def _new_rows(self, parts: Ints) -> list[_Move]:
        sets, n_classes = self.sets, self.sets.table.n_classes
        if (start := next(self._starts)) is None:
            rows = [self.rng.choice(self._members[at]) for at in parts if len(self._members[at])]
            points, homes = sets.rows[rows], self.voting.parts_of("training")[rows]
            labels = (sets.labels[rows] + self.rng.integers(1, n_classes, len(rows))) % n_classes
        elif (real := self._possible([start], adds=True)) is not None:
            points, homes = self.voting.rows_like(real.inserted[0], parts, self.rng)
            labels = np.full(len(homes), start.label)
        else:
            return []
        allowed = np.flatnonzero(sets.allows(points)) if len(homes) else homes
        firsts = allowed[np.unique(homes[allowed], return_index=True)[1]]
        return [_Move(int(homes[at]), -1, int(labels[at]), points[[at]]) for at in firsts]

    def _bad_rows(self, sets: BadSets, moves: Sequence[_Move]) -> BadRows:
        taken, new = ([m for m in moves if (m.point is None) == each] for each in (True, False))
        removed = Removed(np.array([each.row for each in taken], int), np.ones(len(taken), int))
        labels = np.array([each.label for each in new or taken], int)
        if not new:
            return sets.of(removed, Added(removed.rows, labels, removed.counts), sets.rows)
        stack = sparse.vstack if sparse.issparse(sets.rows) else np.vstack
        added = Added(np.arange(len(new)), labels, np.ones(len(new), int))
        return sets.of(removed, added, stack([each.point for each in new]))

    @cached_property
    def _alone(self) -> dict[bool, BadSets]:
        """For each kind, the sets that have only its moves."""
        if len(self._kinds) == 1:
            return {self._kinds[0]: self.sets}
        table, scale = self.sets.table, self.sets.scale
        return {
            False: BadSets(table, DropContamination(type="drop"), scale),
            True: BadSets(table, InsertContamination(type="insert"), scale),
        }

    def _possible(self, moves: list[_Move], adds: bool) -> BadRows | None:
        """Of moves that are all of one kind."""
        bad_rows = self._bad_rows(self._alone[adds], moves)
        return self.voting.possible(bad_rows, self.sets.radius, self.readings.in_range)

    def _try(self, moves: list[_Move], adds: bool) -> None:
        """They are in different parts."""
        bad_rows = self._possible(moves, adds)
        model = bad_rows and self.voting.attempt(bad_rows)
        if not isinstance(model, Voted):
            # Together they may take a whole class.
            for half in (moves[::2], moves[1::2]) if len(moves) > 1 else ():
                self._try(half, adds)
            return
        parts = [each.part for each in moves]
        steps = self._support_in(model, parts) - self._support[parts]
        marks = sparse.csr_array(np.hstack([steps == each for each in _STEPS]), dtype=float)
        self._moves, self._steps = self._moves + moves, sparse.vstack([self._steps, marks], "csr")

    def _explore(self, size: int, until: float) -> None:
        """Tries moves until that share of the fits is used, mostly where they could do most."""
        most = fits_for(self.budget)
        for turn in range(_MOST_ROUNDS):
            if self.fits >= until * most or self.budget.expired():
                return
            stakes = self._stakes(next(self._turn))
            leads, softness = self._chosen(stakes, size, 0)[1], 1 + size / 4
            at_best = _harm(stakes, leads - 1 - self._support, softness).sum(axis=1)
            order = np.argsort(-at_best, kind="stable")
            wanted = max(2 * size * len(self._kinds), _LEAST_TRIED)
            wanted = max(wanted, most // 4 * (not turn and not self._moves))
            adds = self._kinds[-1] if turn % 3 != 1 else self._kinds[0]
            if adds:
                moves = self._new_rows(order[:wanted])
            else:
                fresh = filter(None, (next(self._untried[part], None) for part in order))
                moves = [*islice(fresh, wanted)]
            if moves:
                self._try(moves, adds)
            elif not self._kinds[-1]:
                return
            self.fits += len(moves)
            self.budget.progress(min(self.fits / most, 1), "trying bad rows in each part")

    def _chosen(self, stakes: Floats, size: int, passes: int) -> tuple[list[_Move], Floats]:
        """Greedily, and then each is exchanged for a better one. Also the leads that they give."""
        parts = np.array([each.part for each in self._moves], int)
        adds = np.array([each.point is not None for each in self._moves], bool)
        leads, chosen = self._leads.copy(), list[int]()

        def take(kind: bool, softness: float) -> bool:
            nonlocal leads
            free = (adds == kind) & ~np.isin(parts, parts[chosen])
            if not free.any():
                return False
            after = _harm(stakes, leads + _STEPS[:, None], softness)
            gains = self._steps @ (after - _harm(stakes, leads, softness)).ravel()
            chosen.append(int(np.argmax(np.where(free, gains, -np.inf))))
            leads = leads + self._change(chosen[-1])
            return True

        for left in range(size, 0, -1):
            if not all(take(kind, _SHARPEST + left / 2) for kind in self._kinds[::-1]):
                break
        for softness in np.geomspace(1 + size / 8, _SHARPEST, passes):
            for _ in range(len(chosen)):
                leads = leads - self._change(move := chosen.pop(0))
                take(adds[move], softness)
        whole = len(chosen) - len(chosen) % len(self._kinds)
        return [self._moves[at] for at in chosen[:whole]], leads

    def _change(self, move: int) -> Floats:
        first, last = self._steps.indptr[move : move + 2]
        steps, rows = np.divmod(self._steps.indices[first:last], len(self._leads))
        return np.asarray(np.bincount(rows, _STEPS[steps], len(self._leads)), float)

    def _judge(self, size: int) -> bool:
        """Refits the best set of that size for each goal. True if one reaches any."""
        best = [self._chosen(self._stakes(goal), size, 3)[0] for goal in self.goals]
        for moves in filter(None, best):
            if frozenset(moves) in self._judged or self.budget.expired():
                continue
            if replay := self.readings.replayed(self._bad_rows(self.sets, moves), self.sets.radius):
                self.see(replay)
            reached = replay and any(each.is_reached(replay.model) for each in self.goals)
            self._judged[frozenset(moves)] = bool(reached)
        return any(self._judged.get(frozenset(moves)) for moves in best)

    def worsen(self, sizes: Sequence[int]) -> None:
        """Looks for the worst set of each size. The last is the greatest."""
        self._explore(min(sizes[-1], self.voting.n_parts), 1.0)
        for size in sizes[::-1]:
            self._judge(size)

    def fewest(self, least: int, tolerated: int) -> None:
        """Tries ever larger sets until a goal is reached, and then smaller ones."""
        most, size, share = min(self.voting.n_parts, self.sets.most), least, 0.3
        self._explore(min(max(least, tolerated), most), share)
        while not self._judge(size) and size < most and not self.budget.expired():
            size, share = min(math.ceil(1.5 * size), most), min(share + 0.1, 0.7)
            self._explore(size, share)
        self._explore(min(size, most), 1.0)
        bisect_left(range(least, size + 1), True, key=self._judge)
        if 0 < tolerated < size:
            self._judge(tolerated)


def _harm(stakes: Floats, leads: Any, softness: float) -> Floats:
    """Of each row, with its step from one class to the other made a ramp."""
    return np.asarray(stakes * expit(-leads / softness))
