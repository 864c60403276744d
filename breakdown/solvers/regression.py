"""Fits a regression by Newton's method, each step of which is a weighted least squares."""

import numpy as np

from breakdown.arrays import Floats
from breakdown.model.problem import Solution
from breakdown.model.regression import RegressionFit, RegressionProblem

_MOST_STEPS, _MOST_HALVINGS = 100, 40
_CLOSE, _STILL = 1e-11, 1e-6
_FARTHEST_START, _LONGEST_MOVE, _AS_IF_INFINITE = 15.0, 1e3, 40.0


def solve_regression(problem: RegressionProblem, start: Solution | None = None) -> RegressionFit:
    """`start` is a fit of the same rows, under other weights or outcomes."""
    afresh = problem.loss.start(problem.outcomes)
    if isinstance(start, RegressionFit) and start.converged and not problem.loss.quadratic:
        near = np.clip(start.scores, afresh - _FARTHEST_START, afresh + _FARTHEST_START)
        fit = _descent(problem, np.where(start.projection.roots > 0, near, afresh))
        if fit.converged:
            return fit
    return _descent(problem, afresh)


def _descent(problem: RegressionProblem, scores: Floats) -> RegressionFit:
    loss, live = problem.loss, problem.live_weights > 0
    projection, beta = problem.projection(scores), np.zeros(problem.dimension)
    # From the offsets, so that the first step lands among the scores that a model can give.
    first = _newton_targets(problem, scores) + scores - problem.offsets
    beta, moves, decrement = projection.fitted(first, beta)
    scores, converged, rank = problem.offsets + moves, False, projection.rank
    for _ in range(_MOST_STEPS if live.any() else 0):
        projection = projection if loss.quadratic else problem.projection(scores)
        # Where no fit exists, some scores go on moving until their curvature is lost to rounding.
        if projection.rank < rank:
            break
        step, moves, decrement = projection.fitted(_newton_targets(problem, scores), beta)
        scale = np.linalg.norm(projection.roots * (np.abs(scores) + (not loss.quadratic)))
        scale += np.linalg.norm(problem.residuals(scores)) * (1 + 1e-4 * projection.condition)
        longest = 0.0 if loss.quadratic else float(np.abs(moves[live]).max())
        if converged := bool(decrement <= _CLOSE * scale and longest < _STILL):
            break
        shortened = _LONGEST_MOVE / max(longest, _LONGEST_MOVE)
        step, moves = shortened * step, shortened * moves
        if not (share := _downhill(problem, beta, scores, step, moves)):
            break
        beta, scores = beta + share * step, scores + share * moves
    constant = scores - problem.offsets - problem.features @ beta
    intercept = projection.has_intercept and live.any() and np.average(constant, weights=live)
    return RegressionFit(
        np.append(intercept, beta),
        problem.objective_at(beta, scores),
        converged,
        scores=np.where(problem.infinite_sides, _AS_IF_INFINITE * problem.infinite_sides, scores),
        projection=projection,
        decrement=decrement,
    )


def _newton_targets(problem: RegressionProblem, scores: Floats) -> Floats:
    return -problem.loss.slope(scores, problem.outcomes) / problem.curvatures(scores)


def _downhill(
    problem: RegressionProblem, beta: Floats, scores: Floats, step: Floats, moves: Floats
) -> float:
    """The share of the step to take. It is 0 if none lowers the objective."""
    before = problem.objective_at(beta, scores)
    loss, outcomes = problem.loss, problem.outcomes
    terms = np.abs(loss.value(scores, outcomes)) + np.abs(scores * loss.slope(scores, outcomes))
    rounding = 1e-13 * (abs(before) + float(problem.live_weights @ terms))
    for share in 0.5 ** np.arange(_MOST_HALVINGS):
        if problem.objective_at(beta + share * step, scores + share * moves) <= before + rounding:
            return float(share)
    return 0.0
