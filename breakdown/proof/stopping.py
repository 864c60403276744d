"""How far from a minimiser a solver may stop.

docs/proofs.md has the argument, under "A solver that stops near the minimum".
"""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeGuard

import numpy as np

from breakdown.arrays import Floats
from breakdown.model.hessian import weighted_gram
from breakdown.model.steps import Part
from breakdown.proof.binary import BinaryQuestion
from breakdown.proof.limits import Limits, Probes
from breakdown.proof.question import Question
from breakdown.proof.rigour import effect_of
from breakdown.proof.steps.drift import Drift, changed_parts, drift_of, row_shifts
from breakdown.proof.steps.fills import lacking_rows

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
    is_binary = isinstance(question, BinaryQuestion)
    return is_binary and plain and dense and spanned and _keeps_its_coordinates(question)


def _keeps_its_coordinates(question: Question) -> bool:
    """Whether the solver's are θ's, scaled and centred, and any for new levels as they come."""
    parts, steps = changed_parts(question), question.steps
    if steps is None or Part.LEVELS not in parts:
        return True
    scaled = {int(at) for one in steps.scalers for at in one.columns}
    return Part.BASELINES not in parts and not any(c.columns[0] in scaled for c in steps.categories)


class Stopping(NamedTuple):
    """A fit within the tolerance lies in an ellipsoid that has its minimiser on the surface."""

    spread: Floats
    """S, such that |a·(θ − θ*)|² ≤ aᵀSa for every a."""
    steps: Floats
    """The ellipsoid's diameter from θ* is a sum of these rows, each times at most 1 in size."""

    def moves(self, probes: Probes) -> Floats:
        """The most that each probe differs from the minimiser's."""
        whole = lengths(probes, self.spread)
        return (whole + np.minimum(np.abs(probes.vectors @ self.steps.T).sum(axis=1), whole)) / 2


def stopping_of(question: BinaryQuestion, rows: int, limits: Limits) -> Stopping | None:
    """None if nothing bounds it."""
    problem = question.problem
    scores = Probes(np.insert(problem.features, 0, 1.0, axis=1), np.zeros(problem.n_distinct))
    unasked = np.full(len(scores), -math.inf)
    farthest = np.maximum(-limits.least(scores, unasked), -limits.least(-scores, unasked))
    if not np.isfinite(farthest).all():
        return None
    drift = drift_of(question, rows)
    weights = problem.per_copy(problem.weights)
    if effect_of(question).flips:
        flipped = question.weights_as(-problem.signs) / problem.n_rows
        weights = np.where(question.suspects.exposed, np.minimum(weights, flipped), weights)
    weights = weights * drift.weights.low.min()
    residuals, of_levels = residuals_of(question, rows, drift)
    allowed, moved = np.zeros(len(scores)), _moved_cells(question, drift)
    for _ in range(_ROUNDS):
        curvatures = weights * problem.loss.curvature(farthest + allowed)
        if (inverse := _inverse_hessian(question, rows, scores, curvatures, drift)) is None:
            return None
        # Moving the cells takes at most this share off any length under the Hessian.
        shrunk = math.sqrt(curvatures * problem.row_copies @ moved(inverse) ** 2)
        if not shrunk < _MOST_LEVERAGE:
            return None
        inverse /= (1 - shrunk) ** 2
        steps = _PADDING * residuals @ inverse
        found = Stopping(
            (_most_on_cube(steps @ residuals.T) + _PADDING * of_levels) * inverse, steps
        )
        moves = found.moves(scores) + moved(found.spread)
        if np.all(moves < allowed):
            return found
        allowed = _WIDENING * moves + 1e-12
    return None


def _most_on_cube(matrix: Floats) -> float:
    """At least rᵀ·matrix·r, while no entry of r exceeds 1 in size."""
    sums = np.abs(matrix).sum(axis=1) + 1e-100
    return float(np.linalg.eigvalsh(matrix / np.sqrt(np.outer(sums, sums)))[-1] * sums.sum())


def _moved_cells(question: BinaryQuestion, drift: Drift) -> Callable[[Floats], Floats]:
    """At least the length, under a matrix, of what retrained steps add to each row."""
    shifts, fills = row_shifts(question, drift), drift.fills.farthest
    missing = {
        one.column: lacking_rows(question, one)
        for one in (question.steps.imputers if question.steps else ())
        if fills[one.column]
    }

    def each_row(matrix: Floats) -> Floats:
        units = np.sqrt(matrix.diagonal()[1:])
        of_all = np.full(question.problem.n_distinct, shifts @ units if shifts.any() else 0.0)
        return sum((lack * fills[at] * units[at] for at, lack in missing.items()), of_all)

    return each_row


def residuals_of(question: BinaryQuestion, rows: int, drift: Drift) -> tuple[Floats, float]:
    """A row for each entry of the solver's gradient: its most, in the space's coordinates.

    Then the sum, over new levels' coefficients, of the entry's square over the ridge's curvature.
    """
    space, problem, of_levels = question.space, question.problem, 0.0
    # The solver's objective is a mean over the bad table's weights, class weights included.
    total = problem.weights.sum() + rows * max(question.class_weights) / problem.n_rows
    most = total * drift.weights.high.max() * question.tolerance
    if question.steps and Part.LEVELS in changed_parts(question):
        # Each new row may bring a coefficient in each category, which the ridge alone holds.
        of_levels = rows * len(question.steps.categories) * most**2 / (2 * problem.ridge)
    columns = np.insert(space.direction(np.eye(len(space.origin))), 0, 0.0, axis=1)
    columns *= (drift.scales.high + drift.centres.farthest)[:, None]
    intercept = np.append(1.0, -space.direction(space.origin))
    return most * (np.vstack([intercept, columns]) if problem.has_intercept else columns), of_levels


def _inverse_hessian(
    question: BinaryQuestion, rows: int, scores: Probes, curvatures: Floats, drift: Drift
) -> Floats | None:
    """Of a matrix below every bad table's Hessian. `curvatures` are of one copy of each row."""
    problem, effect = question.problem, effect_of(question)
    lost = 0 if effect.keeps or effect.flips else rows
    free = slice(0 if problem.has_intercept else 1, None)
    factors = drift.scales.low**2 if Part.SCALES in changed_parts(question) else 1.0
    ridge = np.diag(np.append(0.0, np.full(problem.dimension, 2 * problem.ridge) * factors))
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
        leverages = curvatures * lengths(scores, inverse) ** 2 if lost else np.zeros(1)
        share = float(question.suspects.worst_sum(leverages, lost)) if lost else 0.0
        if share <= _MOST_LEVERAGE:
            return inverse / (1 - share)
        # Crediting a row with less curvature is always safe, and then less can be taken away.
        curvatures = curvatures / np.maximum(1, 2 * lost * leverages * question.suspects.exposed)
    return None


def lengths(probes: Probes, matrix: Floats) -> Floats:
    return np.sqrt(np.abs(np.einsum("ij,ij->i", probes.vectors @ matrix, probes.vectors)))
