"""A lower bound on a convex problem's minimum over a half-space, from any row slopes."""

import math

import numpy as np
from scipy.optimize import minimize_scalar

from breakdown.arrays import Floats
from breakdown.problem import Problem
from breakdown.proof.claim import ROUNDING


def dual_floor(problem: Problem, slopes: Floats, against: Floats, residual: float = 0.0) -> float:
    """Bounds the objective over β·against ≤ 0 by ℓ(u) ≥ slope·u − ℓ*(slope).

    `residual` is the ε of a kernel's factor, so that the bound holds for the true kernel.
    """
    if problem.regularization == 0:
        return -math.inf
    slopes = np.clip(slopes, problem.loss.slope(-math.inf), problem.loss.slope(math.inf))
    # The intercept is free, so the two classes' pulls on it must cancel.
    pulls = problem.weights * problem.signs * slopes
    upward, downward = pulls[pulls > 0].sum(), -pulls[pulls < 0].sum()
    slopes *= min(upward, downward) / np.maximum(np.where(pulls > 0, upward, downward), 1e-300)
    gradient = (problem.weights * problem.signs * slopes) @ problem.features
    gradient += _multiplier(problem, gradient, against) * against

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


def _multiplier(problem: Problem, gradient: Floats, against: Floats) -> float:
    if problem.lasso == 0:
        return max(0.0, -float(gradient @ against / (against @ against)))

    def excess(multiplier: float) -> float:
        sizes = np.abs(gradient + multiplier * against)
        if problem.ridge == 0:
            return float(sizes.max())
        return float(np.linalg.norm(np.maximum(sizes - problem.lasso, 0)))

    most = 2 * float(np.abs(gradient).sum() / np.abs(against).max()) + 1e-300
    return float(minimize_scalar(excess, bounds=(0, most), options={"xatol": 1e-13 * most}).x)
