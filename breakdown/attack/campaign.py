"""One attack's course: corrupt the rows that most favour a target in Δ⁻, refit, and repeat."""

import math
from dataclasses import dataclass

import numpy as np

from breakdown.arrays import Bools, Floats, Ints
from breakdown.attack.corruption import Corruption, Point
from breakdown.attack.moves import Move, preference
from breakdown.multistart import best_of, descend, or_constant
from breakdown.problem import Solution
from breakdown.question import Question
from breakdown.solvers import best_constant, solve


@dataclass(frozen=True)
class Position:
    corruption: Corruption
    best: Solution
    """The best refit that is known."""
    target: Solution
    """The best one a little inside Δ⁻."""


@dataclass(frozen=True)
class Campaign:
    question: Question
    move: Move
    depth: float
    """How far inside Δ⁻ the target lies."""
    eligible: Bools
    """The rows that may be corrupted."""

    def refit(self, corruption: Corruption, best: Solution, target: Solution) -> Position:
        direction = self.question.direction
        with corruption.applied(self.question) as problem:
            found = [descend(problem, best)]
            level = min(0.0, float(found[0].beta @ direction)) - self.depth
            constant = best_constant(problem)
            if not target.constant:
                target = solve(problem, target, direction, level)
                if not problem.loss.convex:
                    found.append(descend(problem, target))
            else:
                target = constant
        return Position(corruption, or_constant(best_of(found), constant), target)

    def broken(self, position: Position) -> bool:
        beta = position.best.beta
        return bool(beta @ self.question.direction <= -1e-6 * np.linalg.norm(beta))

    def _distance(self, position: Position) -> float:
        if self.question.problem.loss.convex and not position.target.constant:
            return float(position.best.beta @ self.question.direction)
        return position.target.objective - position.best.objective

    def _gains(self, position: Position) -> tuple[Floats, Floats, Point | None]:
        """What each clean row would gain the target (−∞ if taken), and what each taken row does."""
        question, corruption = self.question, position.corruption
        problem, thetas = question.problem, (position.best.theta, position.target.theta)
        best, target = (problem.scores(theta) for theta in thetas)
        clean = preference(question, best, target, problem.signs)

        def worth(rows: Ints | slice, point: Point | None) -> Floats:
            if point is None:
                return preference(question, best[rows], target[rows], -problem.signs[rows])
            first, second = (theta[:1] + point.features @ theta[1:] for theta in thetas)
            return preference(question, first, second, np.array([point.sign]))

        offered = self.move.offer(*thetas)
        gains, held = worth(slice(None), offered) - clean, -clean
        for rows, point in corruption.groups():
            held[rows] += worth(rows, point)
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
        ranked = _top(gains, free)
        gap = self.question.problem.n_rows * (position.target.objective - position.best.objective)
        missing = int(np.count_nonzero(np.cumsum(np.maximum(gains[ranked], 0)) < gap)) + 1
        count = max(fewest, math.ceil(missing / batches), len(position.corruption) // 50)
        corruption = position.corruption.adding(ranked[:count], offered)
        return self.refit(corruption, position.best, position.target)

    def shrunk(self, position: Position, count: int) -> Position:
        """Without the rows that gain least."""
        _, held, _ = self._gains(position)
        corruption = position.corruption.keeping(_top(held, len(held) - count))
        return self.refit(corruption, position.best, position.target)

    def repicked(self, position: Position, rounds: int, until_broken: bool = True) -> Position:
        """Trades the weakest corruptions for better ones, in smaller lots after each failure."""
        size = len(position.corruption)
        lot = math.ceil(size / 4)
        for _ in range(rounds):
            if lot == 0 or (until_broken and self.broken(position)):
                break
            gains, held, offered = self._gains(position)
            kept = position.corruption.keeping(_top(held, size - lot))
            gains[kept.rows] = -np.inf
            rows = _top(gains, lot)
            if gains[rows].sum() <= np.sort(held)[:lot].sum() + 1e-12:
                break
            trial = self.refit(kept.adding(rows, offered), position.best, position.target)
            if self._distance(trial) < self._distance(position):
                position = trial
            else:
                lot //= 2
        return position


def _top(values: Floats, count: int) -> Ints:
    """The places of the largest values, largest first."""
    if count <= 0:
        return np.empty(0, int)
    places = np.argpartition(-values, count - 1)[:count]
    return places[np.argsort(-values[places], kind="stable")]
