"""A first cell that holds every minimiser, from a ceiling on the contaminated objective."""

import math
from dataclasses import replace

import numpy as np

from breakdown.arrays import Floats
from breakdown.proof.cells.cell import Cell
from breakdown.proof.cells.setting import Setting
from breakdown.proof.cells.terms import steepest
from breakdown.proof.question import Question
from breakdown.proof.rigour import ROUNDING, InvalidProof, effect_of
from breakdown.proof.tree.check import distances_from
from breakdown.proof.worst_rows import largest, largest_sum


class Start:
    def __init__(self, question: Question, rows: int) -> None:
        problem = question.problem
        if problem.regularization == 0 or not 0 <= rows <= problem.n_rows:
            raise InvalidProof("A cover needs a penalty, and no more bad rows than there are rows.")
        if problem.lasso and question.has_outside:
            raise InvalidProof("An ℓ1 penalty needs a space that holds every model.")
        self.question, self.rows, fit = question, rows, question.fit.theta
        self.ceiling = min(self._at_most(fit), self._at_most(0 * fit)) * (1 + ROUNDING)
        # The penalty alone reaches the ceiling on this ball, since ‖β‖₁ ≥ ‖β‖.
        root = math.sqrt(problem.lasso**2 + 4 * problem.ridge * self.ceiling)
        self.ball = 2 * self.ceiling / (problem.lasso + root)
        self.mean = problem.weights @ problem.features / problem.weights.sum()
        self.swings = self.ball * distances_from(question, self.mean)

    def _at_most(self, rival: Floats) -> float:
        """The most that the contaminated objective can be at the rival."""
        question, problem = self.question, self.question.problem
        effect, loss, margins = effect_of(question), problem.loss, problem.margins(rival)
        added = 0.0
        if effect.flips:
            flipped = question.weights_as(-problem.signs) * loss.value(-margins)
            kept = question.weights_as(problem.signs) * loss.value(margins) * (not effect.keeps)
            added += float(largest_sum(flipped - kept, self.rows, problem.copies))
        if effect.adds_point and self.rows:
            ends = np.outer([-1, 1], question.score_range(rival))
            added += self.rows * float(np.max(loss.value(ends).T * question.class_weights))
        return problem.objective(rival) + added / problem.n_rows

    def excludes(self, reach: float) -> bool:
        """Whether the objective is above the ceiling wherever |mean score| ≥ reach."""
        problem, removes = self.question.problem, not effect_of(self.question).keeps
        favoured = problem.loss.least(reach - self.swings, np.full(problem.n_distinct, math.inf))
        wronged = problem.loss.least(np.full(problem.n_distinct, -math.inf), self.swings - reach)
        for side in (1, -1):
            terms = problem.weights * np.where(problem.signs == side, favoured, wronged)
            terms, left = problem.per_copy(terms), problem.n_rows - self.rows * removes
            places, counts = largest(-terms, left, problem.row_copies)
            if not terms[places] @ counts * (1 - ROUNDING) > self.ceiling:
                return False
        return True

    def outside(self, reach: float) -> float:
        """A bound on ‖f⊥‖: the penalty's slope there is balanced by the rows' slopes."""
        question, problem = self.question, self.question.problem
        spread = max(question.class_weights) / min(question.class_weights)
        exposure = spread * math.sqrt(question.residual * problem.weights.sum())
        farthest = reach + float(self.swings.max())
        if effect_of(question).adds_point and self.rows and question.has_outside:
            middle, radius = question.point_ball
            weight = self.rows * max(question.class_weights) / problem.n_rows
            exposure += weight * question.point_outside
            away = float(np.linalg.norm(middle - self.mean)) + question.point_middle_outside
            farthest += self.ball * (radius + away)
        if not exposure:
            return 0.0
        balance = steepest(problem.loss, farthest) * exposure / (2 * problem.ridge)
        return min(self.ball, balance * (1 + ROUNDING))


def first_cell(question: Question, rows: int, reach: float) -> Cell:
    start, size = Start(question, rows), question.problem.dimension + 1
    if not (reach > 0 and start.excludes(reach)):
        raise InvalidProof("A minimiser may have a mean score beyond the reach.")
    # The least ellipsoid about the cylinder |mean score| ≤ reach, ‖β‖ ≤ ball.
    shape = np.eye(size) * start.ball * math.sqrt(size / (size - 1))
    shape[0] = np.append(reach * math.sqrt(size), -start.mean @ shape[1:, 1:])
    setting = Setting(question, rows, "minimisers", np.zeros(size), shape)
    cell = Cell.root(setting, start.outside(reach))
    widths = np.full(len(cell.low), start.ball)
    widths[: len(start.swings)] = reach + start.swings
    high = np.append(np.minimum(cell.high, widths * (1 + ROUNDING) + 1e-11), reach)
    return replace(cell, cuts=np.append(1, start.mean)[None], low=-high, high=high)
