"""From limits on every minimiser to limits on every fit at which a solver may stop.

docs/proofs.md has the argument, under "A solver that stops near the minimum".
"""

import math
from dataclasses import dataclass
from typing import TypeGuard

import numpy as np

from breakdown.arrays import Floats
from breakdown.model.hessian import weighted_gram
from breakdown.proof.binary import BinaryQuestion
from breakdown.proof.limits import Limits, Probes
from breakdown.proof.question import Question
from breakdown.proof.rigour import effect_of

_ROUNDS, _WIDENING = 10, 1.2
_MOST_LEVERAGE = 0.75
_WORST_CONDITION, _PADDING = 1e10, 1 + 1e-4
_MOST_DIMENSIONS = 2500


def takes_a_tolerance(question: Question) -> TypeGuard[BinaryQuestion]:
    """Binary logistic regression on dense rows that span its space, with no ℓ1 penalty."""
    problem, space = question.problem, question.space
    plain = problem.loss.bell_curvature and not problem.lasso
    plain = plain and problem.intercept_scaling in (0, math.inf)
    spanned = space.lift is None and space.collinearity is None and not question.has_outside
    dense = isinstance(problem.features, np.ndarray) and problem.dimension <= _MOST_DIMENSIONS
    return isinstance(question, BinaryQuestion) and plain and dense and spanned


def where_solvers_stop(question: Question, rows: int, limits: Limits) -> Limits:
    """`limits` hold for the minimisers after up to so many bad rows."""
    if not question.tolerance:
        return limits
    if not takes_a_tolerance(question) or (spread := _spread(question, rows, limits)) is None:
        return Limits()
    return _Stopped(question, limits, spread)


def _spread(question: BinaryQuestion, rows: int, limits: Limits) -> Floats | None:
    """S, such that a fit within the tolerance has |a·(θ − θ*)|² ≤ aᵀSa for every a."""
    problem = question.problem
    scores = Probes(np.insert(problem.features, 0, 1.0, axis=1), np.zeros(problem.n_distinct))
    unasked = np.full(len(scores), -math.inf)
    farthest = np.maximum(-limits.least(scores, unasked), -limits.least(-scores, unasked))
    if not np.isfinite(farthest).all():
        return None
    weights = problem.per_copy(problem.weights)
    if effect_of(question).flips:
        weights = np.minimum(weights, question.weights_as(-problem.signs) / problem.n_rows)
    # The solver's objective is a mean over the bad table's weights, class weights included.
    total = problem.weights.sum() + rows * max(question.class_weights) / problem.n_rows
    residuals, allowed = total * question.tolerance * _of_residuals(question), np.zeros(len(scores))
    for _ in range(_ROUNDS):
        curvatures = weights * problem.loss.curvature(farthest + allowed)
        if (inverse := _inverse_hessian(question, rows, scores, curvatures)) is None:
            return None
        spread = _PADDING * np.abs(residuals @ inverse @ residuals.T).sum() * inverse
        moves = _lengths(scores, spread)
        if np.all(moves < allowed):
            return spread
        allowed = _WIDENING * moves + 1e-12
    return None


def _of_residuals(question: BinaryQuestion) -> Floats:
    """A row for each entry of the solver's gradient: what it is in the space's coordinates."""
    space = question.space
    columns = np.insert(space.direction(np.eye(len(space.origin))), 0, 0.0, axis=1)
    intercept = np.append(1.0, -space.direction(space.origin))
    return np.vstack([intercept, columns]) if question.problem.has_intercept else columns


def _inverse_hessian(
    question: BinaryQuestion, rows: int, scores: Probes, curvatures: Floats
) -> Floats | None:
    """Of a matrix below every bad table's Hessian. `curvatures` are of one copy of each row."""
    problem, effect = question.problem, effect_of(question)
    lost = 0 if effect.keeps or effect.flips else rows
    free = slice(0 if problem.has_intercept else 1, None)
    ridge = np.diag(np.append(0.0, np.full(problem.dimension, 2 * problem.ridge)))
    inverse = np.zeros_like(ridge)
    for _ in range(_ROUNDS):
        hessian = (weighted_gram(problem.features, curvatures * problem.row_copies) + ridge)[
            free, free
        ]
        if not np.all(hessian.diagonal() > 1e-200):
            return None
        units = np.outer(*[hessian.diagonal() ** -0.5] * 2)
        if not np.linalg.cond(hessian * units) < _WORST_CONDITION:
            return None
        inverse[free, free] = np.linalg.inv(hessian * units) * units
        leverages = curvatures * _lengths(scores, inverse) ** 2 if lost else np.zeros(1)
        share = float(question.suspects.worst_sum(leverages, lost)) if lost else 0.0
        if share <= _MOST_LEVERAGE:
            return inverse / (1 - share)
        # Crediting a row with less curvature is always safe, and then less can be taken away.
        curvatures = curvatures / np.maximum(1, 2 * lost * leverages)
    return None


def _lengths(probes: Probes, matrix: Floats) -> Floats:
    return np.sqrt(np.abs(np.einsum("ij,ij->i", probes.vectors @ matrix, probes.vectors)))


@dataclass(frozen=True)
class _Stopped(Limits):
    question: BinaryQuestion
    exact: Limits
    spread: Floats

    def least(self, probes: Probes, wanted: Floats | None = None) -> Floats:
        moves = _lengths(probes, self.spread)
        return self.exact.least(probes, None if wanted is None else wanted + moves) - moves

    @property
    def _along(self) -> tuple[Floats, float]:
        """The reference's direction, and the least that a minimiser has of it."""
        vector = np.append(0.0, self.question.direction)
        return vector, float(self.exact.least(Probes(vector[None], np.zeros(1)))[0])

    def most_lost(self, probes: Probes, weights: Floats, wanted: float = 0.0) -> float:
        (vector, least), moves = self._along, _lengths(probes, self.spread)
        joint = math.inf
        if least > 0:
            # Each minimiser has vector·θ ≥ least, so this lowers every probe by at least its move.
            lowered = Probes(probes.vectors - np.outer(moves / least, vector), probes.outside)
            joint = self.exact.most_lost(lowered, weights, wanted)
        return joint if joint < wanted else min(joint, super().most_lost(probes, weights))

    def widest_turn(self, wanted: float = 0.0) -> float:
        """The clean fit, from which the turn is taken, has stopped near its minimiser too."""
        question, least = self.question, self._along[1]
        image = question.metric_times(question.reference)
        if not least > 0:
            return 180.0
        shortest = least * np.linalg.norm(image) / math.sqrt(question.reference @ image)
        move = question.metric_stretch * math.sqrt(np.linalg.eigvalsh(self.spread[1:, 1:])[-1])
        extra = 2 * math.degrees(math.asin(move / shortest)) if move < shortest else 180.0
        return min(self.exact.widest_turn(max(wanted - extra, 0.0)) + extra, 180.0)
