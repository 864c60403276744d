"""One attack's course: corrupt the rows that most favour a target in Δ⁻, refit, and repeat."""

import math
from dataclasses import dataclass

import numpy as np

from breakdown.arrays import Bools, Floats, Ints
from breakdown.attack.moves import Move, preference
from breakdown.model.problem import Solution
from breakdown.proof.binary import Question
from breakdown.proof.changes import Change, Edit, Point
from breakdown.proof.corruption import Corruption
from breakdown.proof.limits import Doubt
from breakdown.proof.question import Trained
from breakdown.proof.worst_rows import largest, most_below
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
        """What a copy of each clean row would gain the target, and what each taken one does."""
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
        gains, held = worth(slice(None), offered) - clean, -clean[corruption.rows]
        for choice in np.unique(corruption.choices).tolist():
            places = corruption.choices == choice
            held[places] += worth(corruption.rows[places], corruption.change_of(choice))
        if not question.contamination.inserts:
            gains, held = gains * question.shares, held * question.shares[corruption.rows]
        gains[~self.eligible] = -np.inf
        return gains, held, offered

    def best_free(self, gains: Floats, taken: Corruption, count: int) -> tuple[Ints, Ints]:
        """The rows of the best copies that are not taken, up to `count`, and how many of each."""
        return largest(gains, count, taken.free(self.question) * np.isfinite(gains))

    def grown(
        self, position: Position, most: int, batches: int, fewest: int = 1
    ) -> Position | None:
        """Adds about 1/`batches` of the rows that seem to be missing. None if no row is left."""
        gains, _, offered = self._gains(position)
        taken = position.corruption
        ranked, free = self.best_free(gains, taken, most - len(taken))
        if not len(ranked):
            return None
        gap = self.question.problem.n_rows * (position.target.objective - position.best.objective)
        missing = most_below(np.maximum(gains[ranked], 0), free, gap) + 1
        count = max(fewest, math.ceil(missing / batches), len(taken) // 50)
        places, counts = largest(gains[ranked], count, free)
        corruption = taken.adding(ranked[places], offered, counts)
        return self.refit(corruption, position.best, position.target)

    def spare(self, position: Position) -> int:
        """How many rows to try to do without, at first."""
        return max(1, len(position.corruption) // 16)

    def shrunk(self, position: Position, count: int) -> Position:
        """Without the rows that gain least."""
        _, held, _ = self._gains(position)
        taken = position.corruption
        corruption = taken.keeping(*largest(held, len(taken) - count, taken.row_counts))
        return self.refit(corruption, position.best, position.target)

    def repicked(self, position: Position, rounds: int, until_broken: bool = True) -> Position:
        """Trades the weakest corruptions for better ones, in smaller lots after each failure."""
        size = len(position.corruption)
        lot = math.ceil(size / 4)
        for _ in range(rounds):
            if lot == 0 or (until_broken and position.broken):
                break
            gains, held, offered = self._gains(position)
            sizes = position.corruption.row_counts
            kept = position.corruption.keeping(*largest(held, size - lot, sizes))
            rows, counts = self.best_free(gains, kept, lot)
            weakest, given_up = largest(-held, lot, sizes)
            if counts.sum() < lot or gains[rows] @ counts <= held[weakest] @ given_up + 1e-12:
                break
            trial = self.refit(kept.adding(rows, offered, counts), position.best, position.target)
            if trial.distance < position.distance:
                position = trial
            else:
                lot //= 2
        return position
