"""The search for the worst bad rows of a model that can only be refitted.

Sets are proposed in batches of a fixed size, so the answer is the same however many are trained at
once. Of each refit only a few numbers are kept.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count, cycle, islice
from typing import Any

import numpy as np

from breakdown.api_schemas import criteria
from breakdown.arrays import Floats, Ints
from breakdown.budget import Budget
from breakdown.errors import MethodError
from breakdown.jobs.refitting.moves import Choice, Chosen
from breakdown.jobs.refitting.proposals import Effects, Guess, Proposer, ramp
from breakdown.results.retraining.bad_sets import BadSets, own_rows
from breakdown.results.retraining.goals import Goal
from breakdown.results.retraining.procedure import Retrained, Rows
from breakdown.results.retraining.readings import Readings, Replay, leads
from breakdown.sparse_rows import canonical, entry_count

BATCH = 6
_MOST_WATCHED, _MOST_LEARNT_FROM = 1500, 60
_SOFTNESS = 0.15
_MOST_PASSED_OVER = 100
_STREAM = 2


def refits_for(budget: Budget) -> int:
    return budget.pick(60, 180, 720)


@dataclass(frozen=True, eq=False)
class _Trial:
    choice: Choice
    leads: Floats
    """Of the watched rows, squashed."""
    slacks: dict[Goal, float]
    """Each goal's, with the watched rows' steps made ramps, so that coming near counts too."""

    @property
    def size(self) -> int:
        """In rows, or in groups if they go bad whole."""
        return int(self.choice[0].counts.sum())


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
        self._in_turn: dict[int, Iterator[Ints]] = {}
        self._learnt: Effects | None = None
        self._priors, self._goals = count(), cycle(goals[1:] or goals)
        self._smallest: _Trial | None = None
        """Of those that reach a goal."""

    @cached_property
    def _threshold(self) -> float:
        """Where two classes part. It is 0, unless the model has a threshold that we cannot read."""
        scores, predicted = (
            self.readings.clean.margins("training"),
            self.readings.clean.predicted("training"),
        )
        if scores.ndim > 1 or np.array_equal(scores > 0, predicted > 0):
            return 0.0
        return float(np.quantile(scores, 1 - predicted.mean()))

    @cached_property
    def _unit(self) -> float:
        """A usual lead. Scores may be probabilities, votes or log-odds."""
        clean = self.readings.clean
        usual = np.abs(
            leads(clean.margins("training") - self._threshold, clean.predicted("training"))
        )
        return float(np.median(usual[usual > 0])) if usual.any() else 1.0

    def _squashed(self, scores: Floats) -> Floats:
        if scores.ndim == 1:
            return np.tanh((scores - self._threshold) / self._unit)
        # A difference of two of these is then like the one score of two classes.
        middle = np.partition(scores, -2, axis=1)[:, -2:].mean(axis=1, keepdims=True)
        return np.tanh(2 * (scores - middle) / self._unit) / 2

    @cached_property
    def _watched(self) -> Ints:
        """The rows that the model decides most narrowly, with each class in turn."""
        clean = self.readings.clean
        predicted = clean.predicted(self._rows)
        own = leads(self._squashed(clean.margins(self._rows)), predicted)
        order = np.lexsort((np.abs(own), predicted))
        ranks = np.arange(len(order)) - np.searchsorted(predicted[order], predicted[order])
        return np.sort(order[np.argsort(ranks, kind="stable")[:_MOST_WATCHED]])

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
        scores = self._squashed(clean.margins("training"))
        watched = self._squashed(clean.margins(self._rows)[self._watched])
        classes = clean.predicted(self._rows)[self._watched]
        return Proposer(self.sets, scores, rows, watched, classes, self.rng)

    @cached_property
    def _importances(self) -> dict[Goal, Floats]:
        at = self._watched
        return {
            goal: self.proposer.importances(goal.classes[at], goal.weights[at])
            for goal in self.goals
        }

    @cached_property
    def _clean(self) -> _Trial:
        return self._trial(self.proposer.repertoire.nothing, self.readings.clean)

    def _trial(self, choice: Choice, model: Retrained) -> _Trial:
        scores = self._squashed(model.margins(self._rows)[self._watched])
        own = leads(scores, self.proposer.classes)
        ramps = ramp(own, _SOFTNESS)
        slacks = {
            goal: goal.slack(model) + goal.is_of_rows * float(importances @ ramps)
            for goal, importances in self._importances.items()
        }
        return _Trial(choice, own, slacks)

    @property
    def _goes_on(self) -> bool:
        return self.done < self.refits and not self.budget.expired()

    def _judge(self, proposals: Sequence[Choice | None]) -> None:
        """One batch. A place for which nothing new was proposed counts as a refit all the same."""
        proposals = proposals[: self.refits - self.done]
        new = [each for each in proposals if each is not None]
        sets = [*map(self.proposer.repertoire.bad_rows, new)]
        replays = self.readings.replayed_each(sets, self.sets.radius)
        self.done, self._learnt = self.done + len(proposals) - len(new), None
        for choice in new:
            if self.budget.expired():
                return
            if replay := next(replays):
                self.see(replay)
                self._trials.append(trial := self._trial(choice, replay.model))
                smaller = self._smallest is None or trial.size < self._smallest.size
                if smaller and any(goal.is_reached(replay.model) for goal in self.goals):
                    self._smallest = trial
            self.done += 1
            self.budget.progress(self.done / self.refits, "searching by refits")

    def _guess(self) -> Guess:
        """From the latest refits. Those with a far point, or with far too many rows, mislead."""
        most = 2 * self._smallest.size if self._smallest else math.inf
        near = [each for each in self._trials if each.size <= most]
        near = [each for each in near if not self.proposer.repertoire.goes_far(each.choice)]
        if not near:
            return self.proposer.prior(next(self._priors))
        if self._learnt is None:
            near = sorted(near[-_MOST_LEARNT_FROM:], key=lambda t: -t.slacks[self.goals[0]])
            self._learnt = self.proposer.learnt([t.choice for t in near], [t.leads for t in near])
        return self.proposer.guess(self._learnt)

    def _new(self, start: _Trial, goal: Goal, guess: Guess, size: int, swaps: int) -> Choice | None:
        """None if a few tries give only sets that were proposed before."""
        choice, predicted = start.choice, start.leads
        for _ in range(3):
            choice, predicted = self.proposer.revised(
                choice, predicted, self._importances[goal], guess, size, swaps
            )
            if self._is_new(choice):
                return choice
            swaps = max(swaps, 1)
        return self._next_in_turn(goal, guess, size)

    def _is_new(self, choice: Choice) -> bool:
        """It is so only once."""
        key = np.concatenate([part for chosen in choice for part in chosen]).tobytes()
        is_new = bool(key) and key not in self._proposed
        self._proposed.add(key)
        return is_new

    def _next_in_turn(self, goal: Goal, guess: Guess, size: int) -> Choice | None:
        """Groups are often few, so the refits that are left over go through every set of them."""
        repertoire = self.proposer.repertoire
        if (bundles := repertoire.kinds[0].bundles) is None:
            return None
        sets = self._in_turn.setdefault(size, bundles.every_set(min(size, self.sets.most)))
        for groups in islice(sets, _MOST_PASSED_OVER):
            if bundles.keep_every_class(bundles.changes[groups].sum(axis=0)):
                start = Chosen(groups, np.ones_like(groups)), *repertoire.nothing[1:]
                choice, _ = self.proposer.revised(
                    start, self._clean.leads, self._importances[goal], guess, len(groups), 0
                )
                if self._is_new(choice):
                    return choice
        return None

    def _fresh(self, goal: Goal, size: int) -> Choice | None:
        """Each likeness is tried alone before they are mixed."""
        number = next(self._priors)
        untried = number < len(self.proposer.priors)
        guess = self.proposer.prior(number) if untried else self._guess()
        return self._new(self._clean, goal, guess, size, 0)

    def _far(self, size: int) -> list[Choice | None]:
        starts = self.proposer.repertoire.far_starts(size)
        return [
            self._new(
                replace(self._clean, choice=each), self.goals[0], self.proposer.prior(0), size, 0
            )
            for each in starts
        ]

    def _varied(self, goal: Goal, size: int, parent: _Trial | None = None) -> Choice | None:
        """By default, from one of the best sets that are no larger."""
        if parent is None:
            fitting = (each for each in self._trials if each.size <= size)
            if not (ranked := sorted(fitting, key=lambda each: each.slacks[goal])):
                return self._fresh(goal, size)
            parent = ranked[min(int(self.rng.geometric(0.7)), len(ranked)) - 1]
        swaps = int(np.ceil(size * self.rng.uniform(0, 0.3))) * (parent.size == size)
        return self._new(parent, goal, self._guess(), size, swaps)

    def _goal_at(self, place: int, first: Goal) -> Goal:
        """The last place in a batch goes to each of the others in turn."""
        return first if place < BATCH - 1 else next(self._goals)

    def _nearest_goal(self) -> Goal:
        """The one that has fallen most."""
        clean = self._clean
        trials = [clean, *self._trials] if self._smallest is None else [self._smallest]
        return max(
            self.goals, key=lambda goal: max(clean.slacks[goal] - t.slacks[goal] for t in trials)
        )

    def worsen(self, size: int, until: int | None = None) -> None:
        """Looks for the worst set of this size.

        With `until`, it stops at that many refits, or as soon as a goal is reached.
        """
        last, size = until or self.refits, min(size, self.sets.most)
        if not (size and self._goes_on):
            return
        self._judge(self._far(size))
        fresh = self.done + max(2 * BATCH, (last - self.done) // 5)
        while self._goes_on and self.done < last and not (until and self._smallest):
            propose = self._fresh if self.done < fresh else self._varied
            first = self._nearest_goal() if until else self.goals[0]
            self._judge([propose(self._goal_at(at, first), size) for at in range(BATCH)])

    def shrink(self, sizes: Sequence[int], refits: int, budget: Budget) -> None:
        """After `worsen`, with so many more refits: the worst of each smaller size.

        The best sets are cut down from one size to the next, beside some that are new.
        """
        self.budget, self.done, self.refits = budget, 0, refits
        for left, size in reversed([*enumerate(sizes, 1)]):
            last = self.done + (refits - self.done) // left
            while self._goes_on and self.done < last:
                proposals = []
                for at in range(min(BATCH, last - self.done)):
                    goal = self.goals[0] if at % 2 == 0 else next(self._goals)
                    near = [each for each in self._trials if each.size <= 3 * size]
                    best = min(near, key=lambda each: each.slacks[goal], default=None)
                    proposals.append(self._varied(goal, size, best if at < 2 else None))
                self._judge(proposals)

    def fewest(self, least: int = 1) -> None:
        """Tries ever larger sets until a goal is reached, and then prunes the one that did it."""
        self._gallop(least)
        self._prune()

    def _gallop(self, size: int) -> None:
        """Sets that were hard to find, as a gate's are, grow more gently at first."""
        most, growth = self.sets.most, 1.4 if self._trials else 2.0
        if self._smallest is None and self.sets.threat.reaches_anywhere and self._goes_on:
            self._judge(self._far(size))
        while self._goes_on and self._smallest is None:
            sizes = [min(math.ceil(size * growth**at), most) for at in range(BATCH)]
            goal, proposals = self._nearest_goal(), []
            for at, each in enumerate(sizes):
                propose = self._varied if growth < 2 or (at % 2 and size > 1) else self._fresh
                proposals.append(propose(self._goal_at(at, goal), each))
            self._judge(proposals)
            # Once the whole table has been tried, the largest sizes are tried again.
            size = 2 * sizes[-1] if sizes[-1] < most else math.ceil(most / 2 ** (BATCH - 1))
            growth = 2.0

    def _prune(self) -> None:
        """Each batch tries several smaller sizes, which close in on the smallest as they fail."""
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
