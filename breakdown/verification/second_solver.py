"""Refits a convex problem with cvxpy, which shares neither our solvers nor our losses."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import issparse

from breakdown.model.problem import Solution, TrainingProblem
from breakdown.verification.evidence import NOTE, require

MOST_ROWS = 10_000
MOST_CELLS = 250_000


def second_opinion(what: str, loss: str, problem: TrainingProblem, fit: Solution) -> Iterator[str]:
    if not problem.loss.convex or (np.ptp(problem.signs) == 0 and problem.free_intercept):
        return
    # Its factor of sparse rows fills in, up to the square of their shorter side.
    cells = max(problem.features.size, min(problem.features.shape) ** 2)
    if problem.n_distinct > MOST_ROWS or cells > MOST_CELLS:
        yield (
            f"{NOTE} {what} was not compared with cvxpy, which is asked up to {MOST_ROWS:,} rows "
            f"and {MOST_CELLS:,} cells."
        )
        return
    stated, least = _objectives(loss, problem, fit)
    # Whatever point cvxpy stops at, no minimiser is above it.
    allowed = 1e-6 * stated + 1e-10 * float(problem.weights.sum())
    require(
        not least < stated - allowed,
        f"cvxpy improves on {what}: its objective is {least:.9g}, and not {stated:.9g}.",
    )
    if least <= stated + 100 * allowed:
        yield f"cvxpy reaches the same minimum as {what}."
    else:
        yield f"{NOTE} {what} was not compared with cvxpy, which did not converge."


def _objectives(loss: str, problem: TrainingProblem, fit: Solution) -> tuple[float, float]:
    """At the fit, and at cvxpy's own solution; NaN if it has none."""
    import cvxpy as cp  # A second to import, which bounded losses and large tables are spared.

    # Columns of one size, for the sake of the solver's absolute tolerances.
    peaks = abs(problem.features).max(axis=0)
    sizes = (peaks.toarray() if issparse(peaks) else peaks) + np.sqrt(problem.regularization)
    sizes[sizes == 0] = 1
    intercept, scaled = cp.Variable(), cp.Variable(problem.dimension)
    offset = intercept * float(problem.has_intercept)
    margins = cp.multiply(problem.signs, offset + (problem.features / sizes) @ scaled)
    objective = problem.weights @ _loss(cp, loss, margins)
    if problem.ridge:
        objective += cp.sum_squares(cp.multiply(np.sqrt(problem.ridge) / sizes, scaled))
    if problem.lasso:
        objective += cp.norm1(cp.multiply(problem.lasso / sizes, scaled))
    if problem.has_intercept and not problem.free_intercept:
        weight = intercept / problem.intercept_scaling
        objective += problem.ridge * cp.square(weight) + problem.lasso * cp.abs(weight)
    intercept.value, scaled.value = fit.theta[0], fit.beta * sizes
    stated = float(objective.value)
    intercept.value = scaled.value = None
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        try:
            cp.Problem(cp.Minimize(objective)).solve(cp.CLARABEL)
        except cp.SolverError:
            return stated, np.nan
        return stated, np.nan if scaled.value is None else float(objective.value)


def _loss(cp: Any, name: str, margins: Any) -> Any:
    return {
        "hinge": lambda: cp.pos(1 - margins),
        "squared_hinge": lambda: cp.square(cp.pos(1 - margins)),
        "logistic": lambda: cp.logistic(-margins),
        "exponential": lambda: cp.exp(-margins),
        "modified_huber": lambda: cp.huber(cp.pos(1 - margins), 2),
        "square": lambda: cp.square(1 - margins),
    }[name]()
