"""What any row slopes prove of a convex problem: a floor in a half-space, and where β lies."""

import math

import numpy as np
from scipy.optimize import minimize_scalar

from breakdown.arrays import Floats
from breakdown.model.problem import BinaryProblem
from breakdown.model.sparse import squared_lengths
from breakdown.proof.rigour import ROUNDING

_MARGIN_ROUNDING = 3e-16


def dual_floor(
    problem: BinaryProblem, slopes: Floats, against: Floats, residual: float = 0.0
) -> float:
    """Bounds the objective over θ·against ≤ 0 by ℓ(u) ≥ slope·u − ℓ*(slope). `against` may be 0.

    `residual` is the ε of a kernel's factor, so that the bound holds for the true kernel.
    """
    if problem.regularization == 0 or problem.loss.obstacle("slope_range", "conjugate"):
        return -math.inf
    if not problem.free_intercept:
        problem, against = problem.lifted(), problem.lift_probe(against)
    slopes = np.clip(slopes, *problem.loss.slope_range)
    score_slopes = problem.weights * problem.signs * slopes
    if score_slopes.sum() * against[0] < 0:
        # The half-space holds the intercept back, and that fixes its multiplier.
        gradient = score_slopes @ problem.features - score_slopes.sum() / against[0] * against[1:]
    else:
        slopes *= _balancing(score_slopes) if problem.has_intercept else 1.0
        gradient = (problem.weights * problem.signs * slopes) @ problem.features
        if against.any() and not against[0]:
            gradient += _multiplier(problem, gradient, against[1:]) * against[1:]

    if problem.ridge == 0:
        largest = float(np.abs(gradient).max()) * (1 + ROUNDING)
        slopes *= min(1.0, problem.lasso / max(largest, 1e-300))
        penalty = 0.0
    else:
        excess = np.maximum(np.abs(gradient) - problem.lasso, 0)
        unseen = residual * (problem.weights @ slopes**2)
        penalty = -float(excess @ excess + unseen) / (4 * problem.ridge)
    conjugates = problem.loss.conjugate(slopes)
    rounding = ROUNDING * (abs(penalty) + problem.weights @ np.abs(conjugates))
    return float(penalty - problem.weights @ conjugates - rounding)


def _balancing(score_slopes: Floats) -> Floats:
    """A factor for each row. The intercept is free, so the rows' slopes along it must cancel."""
    upward, downward = score_slopes[score_slopes > 0].sum(), -score_slopes[score_slopes < 0].sum()
    return min(upward, downward) / np.maximum(np.where(score_slopes > 0, upward, downward), 1e-300)


def distance_to_minimiser(
    problem: BinaryProblem, theta: Floats, slopes: Floats, residual: float = 0.0
) -> float:
    """Bounds ‖β − β*‖ by strong convexity. Only a loss with a corner needs the `slopes`.

    It subtracts no two objectives, so it keeps its digits however heavy the ridge is. A penalised
    intercept counts among the coefficients, as b/s.
    """
    if problem.ridge == 0 or problem.loss.obstacle("exact_from", "slope_range"):
        return math.inf
    if not problem.free_intercept:
        problem, theta = problem.lifted(), problem.lift(theta)
    loss, margins, beta = problem.loss, problem.margins(theta), theta[1:]
    lengths, gap = np.sqrt(squared_lengths(problem.features)), 0.0
    if np.any((margins < loss.exact_from) & (problem.weights > 0)):
        return math.inf
    if loss.has_corner:
        slopes = np.clip(slopes, *loss.slope_range)
        if problem.has_intercept:
            slopes = _balanced_at_the_kink(problem, slopes)
        sizes = abs(theta[0]) * beta.any() + len(theta) * lengths * np.linalg.norm(beta)
        errors = loss.scale * _MARGIN_ROUNDING * sizes
        gap = problem.weights @ (loss.value(margins) + slopes * (loss.corner - margins) + errors)
    else:
        slopes = loss.slope(margins)
    score_slopes = problem.weights * problem.signs * slopes
    gradient = score_slopes @ problem.features + 2 * problem.ridge * beta
    gradient += problem.lasso * np.sign(beta)
    left = np.maximum(np.abs(gradient) - problem.lasso * (beta == 0), 0)
    # On the way to the best intercept all those slopes move one way, by their imbalance in all.
    imbalance = (
        abs(score_slopes.sum()) * problem.has_intercept + ROUNDING * np.abs(score_slopes).sum()
    )
    unseen = math.sqrt(residual * (problem.weights @ slopes**2))
    longest = float(lengths.max())
    if residual:
        longest += math.sqrt(residual / problem.weights[problem.weights > 0].min())
    length = float(np.linalg.norm(left)) + imbalance * longest + unseen
    return math.sqrt(gap / problem.ridge + (length / (2 * problem.ridge)) ** 2)


def _balanced_at_the_kink(problem: BinaryProblem, slopes: Floats) -> Floats:
    """Rows with a slope between the corner's two take up the imbalance, at no cost to them."""
    steepest, signed = problem.loss.scale, problem.weights * problem.signs
    room = -slopes * (steepest + slopes)
    shift = float(signed @ slopes) / max(float(problem.weights @ room), 1e-300)
    slopes = np.clip(slopes - shift * problem.signs * room, -steepest, 0)
    return slopes * _balancing(signed * slopes)


def _multiplier(problem: BinaryProblem, gradient: Floats, against: Floats) -> float:
    if problem.lasso == 0:
        return max(0.0, -float(gradient @ against / (against @ against)))

    def excess(multiplier: float) -> float:
        sizes = np.abs(gradient + multiplier * against)
        if problem.ridge == 0:
            return float(sizes.max())
        return float(np.linalg.norm(np.maximum(sizes - problem.lasso, 0)))

    most = 2 * float(np.abs(gradient).sum() / np.abs(against).max()) + 1e-300
    return float(minimize_scalar(excess, bounds=(0, most), options={"xatol": 1e-13 * most}).x)
