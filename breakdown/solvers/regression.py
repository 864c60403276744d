"""Fits a regression by Newton's method, each step of which is a weighted least squares."""

import numpy as np

from breakdown.arrays import Floats
from breakdown.model.problem import Solution
from breakdown.model.regression import RegressionFit, RegressionProblem

_MOST_STEPS, _MOST_HALVINGS = 100, 40
_CLOSE = 1e-11


def solve_regression(problem: RegressionProblem, start: Solution | None = None) -> RegressionFit:
    """`start` is a fit of the same rows, under other weights or outcomes."""
    loss, outcomes = problem.loss, problem.outcomes
    scores = loss.start(outcomes)
    if isinstance(start, RegressionFit) and start.converged and not loss.quadratic:
        scores = start.scores
    projection, beta = problem.projection(scores), np.zeros(problem.dimension)
    # From the offsets, so that the first step lands among the scores that a model can give.
    first = _newton_targets(problem, scores) + scores - problem.offsets
    beta, moves, _ = projection.fitted(first, beta)
    scores, converged = problem.offsets + moves, False
    for _ in range(_MOST_STEPS):
        projection = projection if loss.quadratic else problem.projection(scores)
        targets = _newton_targets(problem, scores)
        step, moves, decrement = projection.fitted(targets, beta)
        scale = np.linalg.norm(projection.roots * (np.abs(targets) + np.abs(scores)))
        # Where no fit exists, the decrement falls to 0 while some scores go on moving.
        still = loss.quadratic or np.abs(moves[problem.weights > 0]).max() < 1e-6
        if converged := bool(decrement <= _CLOSE * scale and still):
            break
        if not (share := _downhill(problem, beta, scores, step, moves)):
            break
        beta, scores = beta + share * step, scores + share * moves
    constant = scores - problem.offsets - problem.features @ beta
    intercept = np.average(constant, weights=problem.weights) * projection.has_intercept
    return RegressionFit(
        np.append(intercept, beta),
        problem.objective_at(beta, scores),
        converged,
        scores=scores,
        projection=projection,
        decrement=decrement,
    )


def _newton_targets(problem: RegressionProblem, scores: Floats) -> Floats:
    slopes = problem.loss.slope(scores, problem.outcomes)
    return -slopes / np.maximum(problem.loss.curvature(scores, problem.outcomes), 1e-150)


def _downhill(
    problem: RegressionProblem, beta: Floats, scores: Floats, step: Floats, moves: Floats
) -> float:
    """The share of the step to take. It is 0 if none lowers the objective."""
    before = problem.objective_at(beta, scores)
    rounding = 1e-13 * float(problem.weights @ np.abs(problem.loss.value(scores, problem.outcomes)))
    for share in 0.5 ** np.arange(_MOST_HALVINGS):
        if problem.objective_at(beta + share * step, scores + share * moves) <= before + rounding:
            return float(share)
    return 0.0
