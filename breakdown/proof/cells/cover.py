"""Limits on every minimiser after some bad rows, from ellipsoids that together hold them all.

The first of them comes from a ceiling on the contaminated objective.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from breakdown.arrays import Floats
from breakdown.model.kernels import squared_lengths
from breakdown.proof.binary import BinaryQuestion
from breakdown.proof.cells.cell import Cell, Setting, spectral_norm
from breakdown.proof.cells.terms import loss_obstacle
from breakdown.proof.cells.walk import Balance, finite, moves_from_json, walk
from breakdown.proof.geometry import (
    distances_from,
)
from breakdown.proof.limits import Limits, Probes, Rising
from breakdown.proof.rigour import ROUNDING, InvalidProof, effect_of
from breakdown.proof.steps.allowance import Allowance


class Start:
    def __init__(self, question: BinaryQuestion, rows: int) -> None:
        problem = question.problem
        if reason := loss_obstacle(problem.loss):
            raise InvalidProof(reason)
        if problem.regularization == 0 or not 0 <= rows <= problem.n_rows:
            raise InvalidProof("A cover needs a penalty, and no more bad rows than there are rows.")
        if problem.lasso and question.has_outside:
            raise InvalidProof("An ℓ1 penalty needs a space that holds every model.")
        self.question, self.rows, fit = question, rows, question.fit.theta
        self.allowance = Allowance.of(question, rows)
        self.ceiling = min(self._at_most(fit), self._at_most(0 * fit)) * (1 + ROUNDING)
        # The penalty alone reaches the ceiling on this ball, since ‖β‖₁ ≥ ‖β‖.
        root = math.sqrt(problem.lasso**2 + 4 * problem.ridge * self.ceiling)
        self.ball = 2 * self.ceiling / (problem.lasso + root) / self.allowance.least_scale
        self.mean = problem.weights @ problem.features / problem.weights.sum()
        self.deviations = self.ball * distances_from(question, self.mean)

    def _at_most(self, rival: Floats) -> float:
        """The most that the contaminated objective can be at the rival."""
        question, problem, allowance = self.question, self.question.problem, self.allowance
        effect, loss, margins = effect_of(question), problem.loss, problem.margins(rival)
        added = 0.0
        if effect.flips:
            flipped = question.weights_as(-problem.signs) * loss.value(-margins)
            kept = question.weights_as(problem.signs) * loss.value(margins) * (not effect.keeps)
            high = allowance.weights.high
            gains = high[1 - problem.labels] * flipped - high[problem.labels] * kept
            added += float(question.suspects.worst_sum(gains, self.rows))
        if effect.adds_point and self.rows:
            ends = np.outer([-1, 1], allowance.score_range(rival))
            added += self.rows * float(np.max(loss.value(ends).T * allowance.heaviest))
        return allowance.most_objective(rival) + added / problem.n_rows

    def excludes(self, reach: float) -> bool:
        """Whether the objective is above the ceiling wherever |mean score| ≥ reach."""
        problem, removes = self.question.problem, not effect_of(self.question).keeps
        favoured = problem.loss.least(
            reach - self.deviations, np.full(problem.n_distinct, math.inf)
        )
        wronged = problem.loss.least(
            np.full(problem.n_distinct, -math.inf), self.deviations - reach
        )
        weights = problem.weights * self.allowance.weights.low[problem.labels]
        for side in (1, -1):
            terms = weights * np.where(problem.signs == side, favoured, wronged)
            left = self.question.suspects.least_left(problem.per_copy(terms), self.rows * removes)
            if not left * (1 - ROUNDING) > self.ceiling:
                return False
        return True

    def outside(self, reach: float) -> float:
        """A bound on ‖f⊥‖: the penalty's slope there is balanced by the rows' slopes."""
        question, problem = self.question, self.question.problem
        heaviest = float(self.allowance.heaviest.max())
        spread = heaviest / min(question.class_weights)
        exposure = spread * math.sqrt(question.residual * problem.weights.sum())
        farthest = reach + float(self.deviations.max())
        if effect_of(question).adds_point and self.rows and question.has_outside:
            middle, radius = question.point_ball
            weight = self.rows * heaviest / problem.n_rows
            exposure += weight * question.point_outside
            away = float(np.linalg.norm(middle - self.mean)) + question.point_middle_outside
            farthest += self.ball * (radius + away)
        if not exposure:
            return 0.0
        balance = problem.loss.steepest(farthest) * exposure / (2 * problem.ridge)
        return min(self.ball, balance * (1 + ROUNDING))


def first_cell(question: BinaryQuestion, rows: int, reach: float) -> Cell:
    start, size = Start(question, rows), question.problem.dimension + 1
    if not (reach > 0 and start.excludes(reach)):
        raise InvalidProof("A minimiser may have a mean score beyond the reach.")
    # The least ellipsoid about the cylinder |mean score| ≤ reach, ‖β‖ ≤ ball.
    shape = np.eye(size) * start.ball * math.sqrt(size / (size - 1))
    shape[0] = np.append(reach * math.sqrt(size), -start.mean @ shape[1:, 1:])
    setting = Setting(question, rows, "minimisers", np.zeros(size), shape)
    cell = Cell.root(setting, start.outside(reach))
    widths = np.full(len(cell.low), start.ball)
    widths[: len(start.deviations)] = reach + start.deviations
    high = np.append(np.minimum(cell.high, widths * (1 + ROUNDING) + 1e-11), reach)
    return replace(cell, cuts=np.append(1, start.mean)[None], low=-high, high=high)


@dataclass(frozen=True)
class Hull:
    """The models centre + shape·ξ + f⊥, for ‖ξ‖ ≤ 1 and ‖f⊥‖ ≤ outside."""

    centre: Floats
    shape: Floats
    outside: float
    balance: Balance | None

    @classmethod
    def of(cls, cell: Cell, balance: Balance | None = None) -> "Hull":
        return cls(cell.centre, cell.shape, cell.outside, balance)

    def least(self, probes: Probes) -> Floats:
        vectors = probes.linear.vectors
        widths = np.sqrt(squared_lengths(vectors @ self.shape))
        size = np.abs(vectors) @ np.abs(self.centre) + widths
        floors = vectors @ self.centre - widths - ROUNDING * size
        if self.balance is not None:
            floors = np.maximum(floors, self.balance.least(vectors))
        return floors + probes.sure_offsets - probes.outside * self.outside * (1 + ROUNDING)

    def widest_turn(self, question: BinaryQuestion) -> float:
        """From the least that β can be along the reference, and the most across it."""
        reference, parts = question.reference, np.column_stack([self.centre, self.shape])[1:]
        shares = question.direction @ parts / (question.direction @ reference)
        across, outside = parts - np.outer(reference, shares), self.outside
        if question.metric == "covariance":
            across = question.problem.deviations(question.problem.features @ across)
            outside *= math.sqrt(question.residual / question.lightest)
        length = math.sqrt(float(reference @ question.metric_times(reference)))
        along = length * (shares[0] - np.linalg.norm(shares[1:]))
        along -= outside * (question.metric == "covariance") + ROUNDING * length * abs(shares[0])
        sideways = np.linalg.norm(across[:, 0]) + spectral_norm(across[:, 1:])
        sideways = (
            sideways + outside if question.metric == "covariance" else math.hypot(sideways, outside)
        )
        return math.degrees(math.atan2(sideways, along)) + 1e-7 if along > 0 else 180.0


class Cover(Limits):
    """A minimiser lies in some leaf's hull, and in the hulls of all its ancestors."""

    def __init__(self, question: BinaryQuestion, hulls: list[tuple[int, Hull, bool]]) -> None:
        self._question, self._hulls = question, hulls

    def _on_leaves(self, floors: Callable[[Hull], Floats]) -> Iterator[Floats]:
        path: list[Floats] = []
        for depth, hull, leaf in self._hulls:
            del path[depth:]
            path.append(np.maximum(floors(hull), path[-1]) if path else floors(hull))
            if leaf:
                yield path[-1]

    def least(self, probes: Probes, wanted: Floats | None = None) -> Floats:
        least = np.full(len(probes), math.inf)
        for floors in self._on_leaves(lambda hull: hull.least(probes)):
            least = np.minimum(least, floors)
        return least

    def most_lost(self, probes: Probes, weights: Floats, wanted: float = 0.0) -> float:
        leaves = self._on_leaves(lambda hull: hull.least(probes))
        return max(float(weights[~(floors > 0)].sum()) for floors in leaves)

    def least_of(self, sets: Sequence[Probes], figure: Rising) -> float:
        leaves = self._on_leaves(lambda hull: np.array([[*map(hull.least, sets)]]))
        return min(float(figure(floors)[0]) for floors in leaves)

    def widest_turn(self, wanted: float = 0.0) -> float:
        if not self._question.direction.any():
            return 180.0
        leaves = self._on_leaves(lambda hull: np.array(-hull.widest_turn(self._question)))
        return -float(min(leaves))


def checked_cover(question: BinaryQuestion, rows: int, certificate: dict[str, Any]) -> Limits:
    """They hold after any number of bad rows up to `rows`."""
    try:
        root = first_cell(question, rows, float(finite(certificate["reach"])))
        cells = walk(root, moves_from_json(certificate["tree"]))
        hulls = [(depth, Hull.of(cell, balance), leaf) for depth, cell, balance, leaf in cells]
    except (IndexError, KeyError, TypeError, ValueError) as error:
        raise InvalidProof(f"The cover is malformed: {error}") from error
    if not any(leaf for _, _, leaf in hulls):
        raise InvalidProof("The cover holds no model at all.")
    return Cover(question, hulls)
