"""How far a computed fit can be from every true minimiser of a convex problem."""

import math
from dataclasses import replace

import numpy as np

from breakdown.arrays import Floats
from breakdown.model.hessian import weighted_gram
from breakdown.model.losses import Loss
from breakdown.model.problem import BinaryProblem, Solution
from breakdown.model.sparse import squared_lengths
from breakdown.proof.duality import distance_to_minimiser
from breakdown.proof.geometry import Inequality
from breakdown.proof.limits import Doubt

_SUM_ROUNDING = 1e-13
_MOST_DIMENSIONS = 2500
_MOST_MOVE = 0.1
"""Of a margin, within an enclosure that the rows' curvature is behind."""
FINE_ENOUGH = 1e-4
"""A doubt about the scores that is not worth a Hessian to lessen."""


def loss_obstacle(loss: Loss) -> str | None:
    """Why no fit of this convex loss can be enclosed, if so."""
    return loss.obstacle("exact_from", "slope_range", "curvature_peak")


def proved_doubt(problem: BinaryProblem, fit: Solution, residual: float = 0.0) -> Doubt | None:
    """None if nothing bounds it. Otherwise a minimiser exists, and all lie within the doubt."""
    if not problem.loss.convex or (fit.theta[0] and not problem.has_intercept):
        return None
    if loss_obstacle(problem.loss):
        return None
    if not problem.ridge:
        return _by_rows(problem, fit, residual)
    slopes = problem.loss.slope(problem.margins(fit.theta)) if fit.slopes is None else fit.slopes
    beta = distance_to_minimiser(problem, fit.theta, slopes, residual)
    if problem.free_intercept:
        intercept = _intercept_doubt(problem, fit.theta, beta, residual)
    else:
        intercept = problem.intercept_scaling * beta
    doubt = Doubt(intercept, beta)
    # A ridge says little of a column in large units, whose own curvature dwarfs it.
    affordable = isinstance(problem.features, np.ndarray) and problem.dimension <= _MOST_DIMENSIONS
    if affordable and doubt.of_rows(problem.features).max() > FINE_ENOUGH:
        doubt = doubt.within(_by_rows(problem, fit, residual))
    return doubt if doubt.intercept + doubt.beta < math.inf else None


def _by_rows(problem: BinaryProblem, fit: Solution, residual: float) -> Doubt | None:
    # Any doubt about β = 0 at a corner would hold models of every direction.
    if residual or (problem.loss.has_corner and fit.constant):
        return None
    if problem.free_intercept or not problem.regularization or not problem.has_intercept:
        return _enclosed(problem, fit.theta, fit.slopes)
    if (lifted := _enclosed(problem.lifted(), problem.lift(fit.theta), fit.slopes)) is None:
        return None
    *entries, last = lifted.entries
    return Doubt(problem.intercept_scaling * last, lifted.beta, tuple(entries))


def _enclosed(problem: BinaryProblem, theta: Floats, slopes: Floats | None) -> Doubt | None:
    """For an intercept that is free or held at 0."""
    if not problem.loss.has_corner:
        return _lasso_doubt(problem, theta) if problem.lasso else _newton_doubt(problem, theta)
    if slopes is None or problem.dimension > _MOST_DIMENSIONS or not np.isfinite(theta).all():
        return None
    return _corner_doubt(problem, theta, slopes)


def _corner_doubt(problem: BinaryProblem, theta: Floats, slopes: Floats) -> Doubt | None:
    """The objective rises linearly from a corner, where enough terms sit at their kinks."""
    loss, weights, beta = problem.loss, problem.weights, theta[1:]
    slopes, margins = np.clip(slopes, *loss.slope_range), problem.margins(theta)
    score_slopes = weights * problem.signs * slopes
    gradient = np.append(
        score_slopes.sum(), score_slopes @ problem.features + 2 * problem.ridge * beta
    )
    penalty_slopes = np.clip(-gradient[1:], -problem.lasso, problem.lasso)
    gradient[1:] += penalty_slopes
    sizes = 1 + abs(theta[0]) + np.abs(problem.features) @ np.abs(beta)
    gaps = loss.value(margins) + slopes * (loss.corner - margins)
    gaps += _SUM_ROUNDING * loss.scale * sizes
    gap = weights @ gaps + (problem.lasso * (1 + _SUM_ROUNDING) * np.abs(beta)).sum()
    gap -= penalty_slopes @ beta

    sharpness = weights * np.minimum(-slopes, loss.scale + slopes)
    matrix = weighted_gram(problem.features, sharpness**2)
    matrix[1:, 1:] += np.diag(
        (problem.lasso - np.abs(penalty_slopes)) ** 2 + gap * problem.ridge / 2
    )
    if (axes := _axes_of(matrix, problem)) is None:
        return None
    leverages = np.sqrt(squared_lengths(axes[0] + problem.features @ axes[1:]))
    terms = np.append(np.abs(score_slopes).sum(), np.abs(score_slopes) @ np.abs(problem.features))
    tilt = np.linalg.norm(gradient @ axes) + _SUM_ROUNDING * np.linalg.norm(terms @ np.abs(axes))
    radius = 4 * float(gap)
    return _spanned(axes, radius) if tilt < 0.45 and radius * leverages.max() < _MOST_MOVE else None


def _axes_of(matrix: Floats, problem: BinaryProblem) -> Floats | None:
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
    intercept, *entries = (radius * np.sqrt(squared_lengths(axes))).tolist()
    return Doubt(intercept, radius * float(np.linalg.norm(axes[1:])), tuple(entries))


def _intercept_doubt(problem: BinaryProblem, theta: Floats, beta: float, residual: float) -> float:
    """Past it, the objective rises with |b − b̂| whatever β is within its own doubt."""
    lengths = np.sqrt(squared_lengths(problem.features))
    if residual:
        lengths += np.sqrt(residual / np.where(problem.weights > 0, problem.weights, np.inf))
    scores, signs = problem.scores(theta), problem.signs
    score_errors = beta * lengths + _SUM_ROUNDING * (1 + np.abs(scores))

    def rises(side: float, step: float) -> bool:
        slopes = problem.loss.slope(signs * (scores + side * (step - score_errors)))
        score_slopes = side * signs * problem.weights * slopes
        return bool(score_slopes.sum() > _SUM_ROUNDING * np.abs(score_slopes).sum())

    step = max(2 * float(score_errors.mean()), 1e-8)
    while step < 1e3 and not (rises(1, step) and rises(-1, step)):
        step *= 4
    return step if step < 1e3 else math.inf


def _lasso_doubt(problem: BinaryProblem, theta: Floats) -> Doubt | None:
    """Encloses the minimiser with θ's signs and zeros, and checks that it keeps both."""
    active = theta[1:] != 0
    kept = theta[np.append(True, active)]
    smooth = replace(problem, features=problem.features[:, active])
    doubt = _newton_doubt(smooth, kept)
    if doubt is None or not np.all(np.abs(kept[1:]) > doubt.entries):
        return None
    margins, idle = smooth.margins(kept), problem.features[:, ~active]
    moves = doubt.of_rows(smooth.features) + _SUM_ROUNDING * (1 + np.abs(margins))
    low, high = (problem.weights * problem.loss.slope(margins + side * moves) for side in (-1, 1))
    spread = (high - low + _SUM_ROUNDING * (np.abs(low) + np.abs(high))) @ np.abs(idle)
    steepest = (np.abs(problem.signs * (low + high) @ idle) + spread) / 2
    if not np.all(steepest < problem.lasso * (1 - _SUM_ROUNDING)):
        return None
    entries = np.zeros(len(active))
    entries[active] = doubt.entries
    return replace(doubt, entries=tuple(entries.tolist()))


def _newton_doubt(problem: BinaryProblem, theta: Floats) -> Doubt | None:
    """The gradient points outward all over a small ellipsoid about the fit, with β's signs held."""
    margins = problem.margins(theta)
    # Each curvature has one peak, so on an interval it is least at an end.
    ends = (problem.loss.curvature(margins + side * _MOST_MOVE) for side in (-1, 1))
    matrix = weighted_gram(problem.features, problem.weights * np.minimum(*ends))
    matrix[1:, 1:] += 2 * problem.ridge * np.eye(problem.dimension)
    axes = _axes_of(matrix, problem)
    if axes is None or margins.min() < problem.loss.exact_from:
        return None
    score_slopes = problem.weights * problem.signs * problem.loss.slope(margins)
    leverages = np.sqrt(squared_lengths(axes[0] + problem.features @ axes[1:]))
    of_penalty = 2 * problem.ridge * theta[1:] + problem.lasso * np.sign(theta[1:])
    gradient = np.append(score_slopes.sum(), score_slopes @ problem.features + of_penalty)
    # A slope near 0 may be the difference of two numbers near 1.
    sizes = np.abs(score_slopes) + problem.weights * problem.loss.curvature(margins)
    radius = 1.1 * float(np.linalg.norm(gradient @ axes) + _SUM_ROUNDING * (sizes @ leverages))
    return _spanned(axes, radius) if radius * leverages.max() <= _MOST_MOVE else None
