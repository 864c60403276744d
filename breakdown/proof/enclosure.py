"""How far a computed fit can be from every true minimiser of a convex problem."""

import math
from dataclasses import replace

import numpy as np

from breakdown.arrays import Floats
from breakdown.model.losses import HINGE
from breakdown.model.problem import Solution, TrainingProblem
from breakdown.model.sparse import squared_lengths
from breakdown.model.wald import weighted_gram
from breakdown.proof.duality import distance_to_minimiser
from breakdown.proof.limits import Doubt
from breakdown.proof.region.ellipsoid import Inequality

_SUM_ROUNDING = 1e-13
_MOST_DIMENSIONS = 2500
_MOST_MOVE = 0.1
"""Of a margin, within an enclosure that has no ridge behind it."""


def proved_doubt(problem: TrainingProblem, fit: Solution, residual: float = 0.0) -> Doubt | None:
    """None if nothing bounds it. Otherwise a minimiser exists, and all lie within the doubt."""
    if not problem.loss.convex or (fit.theta[0] and not problem.has_intercept):
        return None
    if problem.ridge > 0:
        slopes = (
            problem.loss.slope(problem.margins(fit.theta)) if fit.slopes is None else fit.slopes
        )
        beta = distance_to_minimiser(problem, fit.theta, slopes, residual)
        if problem.free_intercept:
            intercept = _intercept_doubt(problem, fit.theta, beta, residual)
        else:
            intercept = problem.intercept_scaling * beta
        return Doubt(intercept, beta) if intercept + beta < math.inf else None
    # Any doubt about a hinge's β = 0 would hold models of every direction.
    if residual or (problem.loss.shape == HINGE and fit.constant):
        return None
    if problem.free_intercept or not problem.lasso:
        return _without_ridge(problem, fit.theta, fit.slopes)
    lifted = _without_ridge(problem.lifted(), problem.lift(fit.theta), fit.slopes)
    return lifted and Doubt(problem.intercept_scaling * lifted.beta, lifted.beta)


def _without_ridge(problem: TrainingProblem, theta: Floats, slopes: Floats | None) -> Doubt | None:
    if problem.loss.shape != HINGE:
        return _lasso_doubt(problem, theta) if problem.lasso else _newton_doubt(problem, theta)
    if slopes is None or problem.dimension > _MOST_DIMENSIONS or not np.isfinite(theta).all():
        return None
    return _corner_doubt(problem, theta, slopes)


def _corner_doubt(problem: TrainingProblem, theta: Floats, slopes: Floats) -> Doubt | None:
    """The objective rises linearly from a corner, where enough terms sit at their kinks."""
    loss, weights, beta = problem.loss, problem.weights, theta[1:]
    slopes, margins = np.clip(slopes, -loss.scale, 0), problem.margins(theta)
    pulls = weights * problem.signs * slopes
    gradient = np.append(pulls.sum(), pulls @ problem.features)
    penalty_slopes = np.clip(-gradient[1:], -problem.lasso, problem.lasso)
    gradient[1:] += penalty_slopes
    lengths = np.sqrt(squared_lengths(problem.features))
    sizes = 1 + abs(theta[0]) + lengths * np.linalg.norm(beta)
    gaps = loss.value(margins) + slopes * (1 - margins) + _SUM_ROUNDING * loss.scale * sizes
    gap = weights @ gaps + (problem.lasso * (1 + _SUM_ROUNDING) * np.abs(beta)).sum()
    gap -= penalty_slopes @ beta

    sharpness = weights * np.minimum(-slopes, loss.scale + slopes)
    matrix = weighted_gram(problem.features, sharpness**2)
    matrix[1:, 1:] += np.diag((problem.lasso - np.abs(penalty_slopes)) ** 2)
    if (axes := _axes_of(matrix, problem)) is None:
        return None
    leverages = np.sqrt(squared_lengths(axes[0] + problem.features @ axes[1:]))
    terms = np.append(np.abs(pulls).sum(), np.abs(pulls) @ np.abs(problem.features))
    tilt = np.linalg.norm(gradient @ axes) + _SUM_ROUNDING * np.linalg.norm(terms @ np.abs(axes))
    radius = 4 * float(gap)
    return _spanned(axes, radius) if tilt < 0.45 and radius * leverages.max() < _MOST_MOVE else None


def _axes_of(matrix: Floats, problem: TrainingProblem) -> Floats | None:
    """Of the ellipsoid dᵀ·matrix·d ≤ 1, if it is one. It overwrites the matrix."""
    if not problem.has_intercept:
        # The others' axes are then those of the model without b, which has none of its own.
        matrix[0] = matrix[:, 0] = np.arange(len(matrix)) == 0
    matrix -= np.diag(1e-12 * matrix.diagonal())
    if (ellipsoid := Inequality(matrix, np.zeros(len(matrix)), 1).ellipsoid()) is None:
        return None
    ellipsoid.axes[0, 0] *= problem.has_intercept
    return ellipsoid.axes


def _spanned(axes: Floats, radius: float) -> Doubt:
    return Doubt(radius * float(np.linalg.norm(axes[0])), radius * float(np.linalg.norm(axes[1:])))


def _intercept_doubt(
    problem: TrainingProblem, theta: Floats, beta: float, residual: float
) -> float:
    """Past it, the objective rises with |b − b̂| whatever β is within its own doubt."""
    lengths = np.sqrt(squared_lengths(problem.features))
    if residual:
        lengths += np.sqrt(residual / np.where(problem.weights > 0, problem.weights, np.inf))
    scores, signs = problem.scores(theta), problem.signs
    blur = beta * lengths + _SUM_ROUNDING * (1 + np.abs(scores))

    def rises(side: float, step: float) -> bool:
        slopes = problem.loss.slope(signs * (scores + side * (step - blur)))
        pulls = side * signs * problem.weights * slopes
        return bool(pulls.sum() > _SUM_ROUNDING * np.abs(pulls).sum())

    step = max(2 * float(blur.mean()), 1e-8)
    while step < 1e3 and not (rises(1, step) and rises(-1, step)):
        step *= 4
    return step if step < 1e3 else math.inf


def _lasso_doubt(problem: TrainingProblem, theta: Floats) -> Doubt | None:
    """Encloses the minimiser with θ's signs and zeros, and checks that it keeps both."""
    active = theta[1:] != 0
    kept = theta[np.append(True, active)]
    smooth = replace(problem, features=problem.features[:, active])
    doubt = _newton_doubt(smooth, kept)
    if doubt is None or not np.all(np.abs(kept[1:]) > doubt.beta):
        return None
    margins, idle = smooth.margins(kept), problem.features[:, ~active]
    moves = doubt.intercept + doubt.beta * np.sqrt(squared_lengths(smooth.features))
    moves += _SUM_ROUNDING * (1 + np.abs(margins))
    low, high = (problem.weights * problem.loss.slope(margins + side * moves) for side in (-1, 1))
    spread = (high - low + _SUM_ROUNDING * (np.abs(low) + np.abs(high))) @ np.abs(idle)
    pulls = (np.abs(problem.signs * (low + high) @ idle) + spread) / 2
    return doubt if np.all(pulls < problem.lasso * (1 - _SUM_ROUNDING)) else None


def _newton_doubt(problem: TrainingProblem, theta: Floats) -> Doubt | None:
    """The gradient points outward all over a small ellipsoid about the fit, with β's signs held."""
    margins = problem.margins(theta)
    # Each curvature has one peak, so on an interval it is least at an end.
    ends = (problem.loss.curvature(margins + side * _MOST_MOVE) for side in (-1, 1))
    axes = _axes_of(weighted_gram(problem.features, problem.weights * np.minimum(*ends)), problem)
    if axes is None or margins.min() < -250:
        return None
    pulls = problem.weights * problem.signs * problem.loss.slope(margins)
    leverages = np.sqrt(squared_lengths(axes[0] + problem.features @ axes[1:]))
    gradient = np.append(pulls.sum(), pulls @ problem.features + problem.lasso * np.sign(theta[1:]))
    # A slope near 0 may be the difference of two numbers near 1.
    sizes = np.abs(pulls) + problem.weights * problem.loss.curvature(margins)
    radius = 1.1 * float(np.linalg.norm(gradient @ axes) + _SUM_ROUNDING * (sizes @ leverages))
    return _spanned(axes, radius) if radius * leverages.max() <= _MOST_MOVE else None
