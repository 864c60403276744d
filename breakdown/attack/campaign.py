"""One attack's course: corrupt the rows that most favour a target in Δ⁻, refit, and repeat."""

import math
from dataclasses import dataclass

import numpy as np

from breakdown.arrays import Bools, Floats, Ints
from breakdown.attack.moves import Move, preference
from breakdown.model.problem import Solution
from breakdown.proof.changes import Change, Edit, Point
from breakdown.proof.corruption import Corruption
from breakdown.proof.criteria.base import Trained
from breakdown.proof.limits import Doubt
from breakdown.proof.question import Question
from breakdown.solvers import best_constant, solve
from breakdown.solvers.multistart import best_of, descend, or_constant

ROOM = 1e-6
"""The share of β that a campaign's refit must be broken by."""


@dataclass(frozen=True)
class Position:
    corruption: Corruption
    best: Solution
    """The best refit that is known."""
    target: Solution
    """The best one a little inside Δ⁻."""
    distance: float = math.inf
    """What the campaign tries to lower."""
    broken: bool = False
    """With room to spare, so that the witness is likely to be confirmed."""
    nudge: float = 0.0
    """For an ascent, how many units of gain a unit of slack is."""


@dataclass(frozen=True)
class Campaign:
    question: Question
    move: Move
    depth: float
    """How far inside Δ⁻ the target lies."""
    eligible: Bools
    """The rows that may be corrupted."""

    def refit(self, corruption: Corruption, best: Solution, target: Solution) -> Position:
        normal, problem = self.question.normal, corruption.applied(self.question)
        found = [descend(problem, best)]
        level = min(0.0, float(found[0].theta @ normal)) - self.depth
        constant = best_constant(problem)
        if not target.constant:
            target = solve(problem, target, normal, level)
            if not problem.loss.convex:
                found.append(descend(problem, target))
        else:
            target = constant
        best = or_constant(best_of(found), constant)
        distance = target.objective - best.objective
        if problem.loss.convex and not target.constant:
            distance = float(best.theta @ normal)
        doubt = Doubt.relative(best.beta, self.question.column_sizes, ROOM)
        model = Trained(problem, best.theta, doubt)
        broken = self.question.criterion.broken(self.question, model)
        return Position(corruption, best, target, distance, broken)

    def _gains(self, position: Position) -> tuple[Floats, Floats, Change]:
        """What each clean row would gain the target (−∞ if taken), and what each taken row does."""
        question, corruption = self.question, position.corruption
        problem, thetas = question.problem, (position.best.theta, position.target.theta)
        best, target = (problem.scores(theta) for theta in thetas)
        # An inserted point takes nothing away.
        clean = preference(question, best, target, problem.signs) * (
            not question.contamination.inserts
        )

        def worth(rows: Ints | slice, change: Change) -> Floats:
            if isinstance(change, Point):
                first, second = (theta[:1] + change.features @ theta[1:] for theta in thetas)
                return preference(question, first, second, np.array([change.sign]))
            if change is Edit.DROP:
                return np.zeros(1)
            return preference(question, best[rows], target[rows], -problem.signs[rows])

        offered = self.move.offer(*thetas)
        gains, held = worth(slice(None), offered) - clean, -clean
        for rows, change in corruption.groups():
            held[rows] += worth(rows, change)
        if not question.contamination.inserts:
            gains, held = gains * question.shares, held * question.shares
        gains[~self.eligible] = -np.inf
        return gains, held[corruption.rows], offered

    def grown(
        self, position: Position, most: int, batches: int, fewest: int = 1
    ) -> Position | None:
        """Adds about 1/`batches` of the rows that seem to be missing. None if no row is left."""
        gains, _, offered = self._gains(position)
        gains[position.corruption.rows] = -np.inf
        free = min(most - len(position.corruption), int(np.isfinite(gains).sum()))
        if free <= 0:
            return None
        ranked = self.top(gains, free)
        gap = self.question.problem.n_rows * (position.target.objective - position.best.objective)
        missing = int(np.count_nonzero(np.cumsum(np.maximum(gains[ranked], 0)) < gap)) + 1
        count = max(fewest, math.ceil(missing / batches), len(position.corruption) // 50)
        corruption = position.corruption.adding(ranked[:count], offered)
        return self.refit(corruption, position.best, position.target)

    def spare(self, position: Position) -> int:
        """How many rows to try to do without, at first."""
        return max(1, len(position.corruption) // 16)

    def shrunk(self, position: Position, count: int) -> Position:
        """Without the rows that gain least."""
        _, held, _ = self._gains(position)
        corruption = position.corruption.keeping(self.top(held, len(held) - count))
        return self.refit(corruption, position.best, position.target)

    def repicked(self, position: Position, rounds: int, until_broken: bool = True) -> Position:
        """Trades the weakest corruptions for better ones, in smaller lots after each failure."""
        size = len(position.corruption)
        lot = math.ceil(size / 4)
        for _ in range(rounds):
            if lot == 0 or (until_broken and position.broken):
                break
            gains, held, offered = self._gains(position)
            kept = position.corruption.keeping(self.top(held, size - lot))
            gains[kept.rows] = -np.inf
            rows = self.top(gains, lot)
            if gains[rows].sum() <= np.sort(held)[:lot].sum() + 1e-12:
                break
            trial = self.refit(kept.adding(rows, offered), position.best, position.target)
            if trial.distance < position.distance:
                position = trial
            else:
                lot //= 2
        return position

    @staticmethod
    def top(values: Floats, count: int) -> Ints:
        """The places of the largest values, largest first."""
        if count <= 0:
            return np.empty(0, int)
        places = np.argpartition(-values, count - 1)[:count]
        return places[np.argsort(-values[places], kind="stable")]
