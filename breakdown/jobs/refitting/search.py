"""The search for the worst bad rows of a model that can only be refitted.

Sets are proposed in batches of a fixed size, so the answer is the same however many are trained at
once. Of each refit only a few numbers are kept.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count, cycle
from typing import Any

import numpy as np

from breakdown.api_schemas import criteria
from breakdown.arrays import Floats, Ints
from breakdown.budget import Budget
from breakdown.errors import MethodError
from breakdown.jobs.refitting.proposals import Choice, Guess, Proposer, Watch, ramp
from breakdown.results.retraining.bad_sets import BadSets, own_rows
from breakdown.results.retraining.goals import Goal
from breakdown.results.retraining.procedure import Retrained, Rows
from breakdown.results.retraining.readings import Readings, Replay, leads
from breakdown.sparse_rows import canonical, entry_count

BATCH = 6
_MOST_WATCHED = 1500
_SOFTNESS = 0.15
_STREAM = 2


def refits_for(budget: Budget) -> int:
    return budget.pick(60, 180, 720)


@dataclass(frozen=True, eq=False)
class _Trial:
    choice: Choice
    guess: Guess | None
    """The one that proposed it."""
    scores: Floats
    """Of the watched rows, squashed."""
    slacks: dict[Goal, float]
    """Each goal's, with the watched rows' steps made ramps, so that coming near counts too."""

    @property
    def size(self) -> int:
        return int(self.choice[0].counts.sum())


Proposal = tuple[Choice, Guess]


class Search:
    """`see` is shown every model, and keeps what the answer needs of it."""

    def __init__(
        self,
        readings: Readings,
        sets: BadSets,
        goals: Sequence[Goal],
        budget: Budget,
        see: Callable[[Replay], None],
    ) -> None:
        self.readings, self.sets, self.goals = readings, sets, goals
        self.budget, self.see, self.refits, self.done = budget, see, refits_for(budget), 0
        self.rng = np.random.default_rng([budget.seed, 0, _STREAM])
        self._rows: Rows = goals[0].rows
        self._trials: list[_Trial] = []
        self._proposed: set[bytes] = set()
        self._likenesses, self._goals = count(), cycle(goals[1:] or goals)
        self._smallest: _Trial | None = None
        """Of those that reach a goal."""

    @cached_property
    def _unit(self) -> float:
        """A usual lead. Scores may be probabilities, votes or log-odds."""
        clean = self.readings.clean
        usual = np.abs(leads(clean.scores("training"), clean.predicted("training")))
        return float(np.median(usual[usual > 0])) if usual.any() else 1.0

    def _squashed(self, scores: Floats) -> Floats:
        if scores.ndim == 1:
            return np.tanh(scores / self._unit)
        # A difference of two of these is then like the one score of two classes.
        middle = np.partition(scores, -2, axis=1)[:, -2:].mean(axis=1, keepdims=True)
        return np.tanh(2 * (scores - middle) / self._unit) / 2

    @cached_property
    def _watched(self) -> Ints:
        """The rows that the model decides most narrowly, with each class in turn."""
        clean = self.readings.clean
        predicted = clean.predicted(self._rows)
        order = np.lexsort((np.abs(leads(clean.scores(self._rows), predicted)), predicted))
        ranks = np.arange(len(order)) - np.searchsorted(predicted[order], predicted[order])
        return np.sort(order[np.argsort(ranks, kind="stable")[:_MOST_WATCHED]])

    @cached_property
    def _watches(self) -> dict[Goal, Watch]:
        return {g: Watch(g.classes[self._watched], g.weights[self._watched]) for g in self.goals}

    @cached_property
    def proposer(self) -> Proposer:
        readings, clean = self.readings, self.readings.clean
        rows: Any = own_rows(readings.test)[self._watched]
        if isinstance(readings.criterion, criteria.PredictionCriterion):
            rows = readings.table.encode_row(readings.criterion.row)[None]
            rows = rows if entry_count(self.sets.rows) is None else canonical(rows)
        if not (self.sets.copyable.any() or self.sets.allows(rows).any()):
            raise MethodError(
                "radius_too_small",
                f"No row lies within {self.sets.radius:g} of the mean row, and the new rows for "
                "this model start from real ones. Raise `radius`, or leave it out.",
            )
        scores = self._squashed(clean.scores("training"))
        watched = self._squashed(clean.scores(self._rows)[self._watched])
        return Proposer(self.sets, scores, rows, watched, self.rng)

    @cached_property
    def _clean(self) -> _Trial:
        return self._trial(self.proposer.nothing, None, self.readings.clean)

    def _trial(self, choice: Choice, guess: Guess | None, model: Retrained) -> _Trial:
        scores, slacks = self._squashed(model.scores(self._rows)[self._watched]), {}
        for goal, watch in self._watches.items():
            ramps = ramp(leads(scores, watch.classes), _SOFTNESS)
            slacks[goal] = goal.slack(model) + goal.is_of_rows * float(watch.weights @ ramps)
        return _Trial(choice, guess, scores, slacks)

    @property
    def _goes_on(self) -> bool:
        return self.done < self.refits and not self.budget.expired()

    def _judge(self, proposals: Sequence[Proposal | None]) -> None:
        """One batch. A place for which nothing new was proposed counts as a refit all the same."""
        proposals = proposals[: self.refits - self.done]
        new = [each for each in proposals if each is not None]
        sets = [self.proposer.bad_rows(choice) for choice, _ in new]
        replays = self.readings.replayed_each(sets, self.sets.radius)
        self.done += len(proposals) - len(new)
        for choice, guess in new:
            if self.budget.expired():
                return
            if replay := next(replays):
                self.see(replay)
                self._trials.append(trial := self._trial(choice, guess, replay.model))
                smaller = self._smallest is None or trial.size < self._smallest.size
                if smaller and any(goal.is_reached(replay.model) for goal in self.goals):
                    self._smallest = trial
            self.done += 1
            self.budget.progress(self.done / self.refits, "searching by refits")

    def _new(
        self, parent: _Trial, goal: Goal, guess: Guess, size: int, swaps: int
    ) -> Proposal | None:
        watch = self._watches[goal]
        before = leads(parent.scores, watch.classes)
        for more in range(3):
            choice = self.proposer.revised(parent.choice, before, watch, guess, size, swaps + more)
            key = np.concatenate([part for chosen in choice for part in chosen]).tobytes()
            if key and key not in self._proposed:
                self._proposed.add(key)
                return choice, guess
            parent = _Trial(choice, guess, parent.scores, {})
        return None

    def _fresh(self, goal: Goal, size: int) -> Proposal | None:
        return self._new(self._clean, goal, self.proposer.guess(next(self._likenesses)), size, 0)

    def _far(self, size: int) -> list[Proposal | None]:
        guess = self.proposer.guess(0)
        starts = (
            _Trial(each, None, self._clean.scores, {}) for each in self.proposer.far_starts(size)
        )
        return [self._new(start, self.goals[0], guess, size, 0) for start in starts]

    def _varied(self, goal: Goal, size: int, parent: _Trial | None = None) -> Proposal | None:
        """By default, from one of the best sets that are no larger."""
        if parent is None:
            ranked = sorted(
                (t for t in self._trials if t.size <= size), key=lambda t: t.slacks[goal]
            )
            if not ranked:
                return self._fresh(goal, size)
            parent = ranked[min(int(self.rng.geometric(0.7)), len(ranked)) - 1]
        other = int(self.rng.integers(self.proposer.n_likenesses))
        keeps = parent.guess is not None and self.rng.random() < 0.5
        guess = self.proposer.guess(parent.guess.likeness if parent.guess and keeps else other)
        swaps = int(np.ceil(size * self.rng.uniform(0.05, 0.35))) * (parent.size == size)
        return self._new(parent, goal, guess, size, swaps)

    def _goal_at(self, place: int, first: Goal) -> Goal:
        """The first gets two places in three, and the others take turns."""
        return first if place % 3 < 2 else next(self._goals)

    def _nearest_goal(self) -> Goal:
        trials, clean = [self._clean, *self._trials], self._clean
        if self._smallest is not None:
            trials = [self._smallest]
        return max(
            self.goals, key=lambda goal: max(clean.slacks[goal] - t.slacks[goal] for t in trials)
        )

    def worsen(self, size: int, until: int | None = None) -> None:
        """Looks for the worst set of this size. With `until`, it stops at that many refits, or as
        soon as a goal is reached."""
        last = until or self.refits
        if far := self._far(size):
            self._judge(far)
        fresh = self.done + max(2 * BATCH, (last - self.done) // 5)
        while self._goes_on and self.done < last and not (until and self._smallest):
            propose = self._fresh if self.done < fresh else self._varied
            first = self._nearest_goal() if until else self.goals[0]
            self._judge([propose(self._goal_at(at, first), size) for at in range(BATCH)])

    def fewest(self, least: int = 1) -> None:
        """Doubles the size until a goal is reached, and then prunes the set that reached it."""
        size, most = least, self.sets.table.dataset.n_rows
        if self._smallest is None and self.sets.threat.reaches_anywhere:
            self._judge(self._far(size))
        while self._goes_on and self._smallest is None:
            sizes = [min(size * 2**at, most) for at in range(BATCH)]
            propose = self._varied if self._trials and size == most else self._fresh
            self._judge(
                [
                    propose(self._goal_at(at, self._nearest_goal()), each)
                    for at, each in enumerate(sizes)
                ]
            )
            size = (
                min(2 * sizes[-1], most) if sizes[-1] < most else max(most // 2 ** (BATCH - 1), 1)
            )
        cut = 0.6
        while self._goes_on and (best := self._smallest) and best.size > 1:
            goal, proposals = self._nearest_goal(), []
            for at, share in enumerate(np.linspace(cut, 0, BATCH, endpoint=False)):
                size = max(min(round(best.size * (1 - share)), best.size - 1), 1)
                if at % 3 == 0:
                    proposals.append(self._fresh(next(self._goals) if at else goal, size))
                else:
                    proposals.append(self._varied(goal, size, best if at % 3 == 1 else None))
            self._judge(proposals)
            cut *= 1.0 if self._smallest.size <= best.size * (1 - cut / 2) else 0.6
