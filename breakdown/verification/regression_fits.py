"""Checks that a regression's fit is a minimiser, with neither our solver nor our losses.

The objective is convex, so a point at which its gradient vanishes is one.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsmr
from scipy.special import expit, log_ndtr

from breakdown.arrays import Floats
from breakdown.model.problem import Solution
from breakdown.model.regression import RegressionFit, RegressionProblem
from breakdown.verification.evidence import NOTE, require

_NEAR = 1e-6
_OUT_OF_STEPS = 7


def is_same_fit(problem: RegressionProblem, stated: list[float] | None, own: Solution) -> bool:
    """Each entry is judged by what it adds to the scores."""
    if stated is None or len(stated) != own.theta.size:
        return False
    sizes = np.append(1, np.linalg.norm(problem.features, axis=0) / np.sqrt(problem.n_distinct))
    apart, whole = np.abs(stated - own.theta) * sizes, np.abs(own.theta) @ sizes
    return bool(apart.max() <= _NEAR * whole + 1e-12 * np.abs(problem.outcomes).max())


def _slope_terms(loss: str, scores: Floats, outcomes: Floats) -> tuple[Floats, Floats]:
    """A row's slope is the first less the second."""
    if loss == "least_squares":
        return 2 * scores, 2 * outcomes
    if loss == "poisson":
        return np.exp(scores), outcomes
    if loss == "logistic":
        return (1 - outcomes) * expit(scores), outcomes * expit(-scores)
    log_density = -(scores**2 + np.log(2 * np.pi)) / 2
    down, up = (np.exp(log_density - log_ndtr(side * scores)) for side in (-1, 1))
    return (1 - outcomes) * down, outcomes * up


def check_stationary(
    what: str, loss: str, problem: RegressionProblem, fit: RegressionFit
) -> Iterator[str]:
    """The fit's scores are only a hint at its fixed effects."""
    live = problem.live_weights > 0
    rows, scores, weights = problem.features[live], fit.scores[live], problem.weights[live]
    codes = [np.unique(each[live], return_inverse=True)[1] for each in problem.factors]
    codes = codes or [np.zeros(len(rows), np.int64)] * problem.has_intercept
    blocks = [sparse.eye_array(each.max() + 1, format="csr")[each] for each in codes]
    dummies = sparse.hstack([sparse.csr_array((len(rows), 0)), *blocks], format="csr")

    effects = scores - problem.offsets[live] - rows @ fit.beta - fit.theta[0]
    if problem.factors:
        scaled = dummies @ sparse.diags_array(dummies.sum(axis=0) ** -0.5)
        found, end = lsmr(scaled, effects, atol=1e-13, btol=1e-13, conlim=0, maxiter=20_000)[:2]
        if end == _OUT_OF_STEPS:
            yield f"{NOTE} the gradient at {what} was not checked: its fixed effects are too loose."
            return
        effects -= scaled @ found
    size = np.abs(scores).max() + (np.abs(rows) @ np.abs(fit.beta)).max()
    require(np.abs(effects).max() <= _NEAR * size, f"The scores of {what} are not a model's.")

    first, second = (weights * each for each in _slope_terms(loss, scores, problem.outcomes[live]))
    slopes, sizes, penalty = first - second, np.abs(first) + np.abs(second), problem.stiffness
    gradient = np.append(slopes @ rows + penalty * fit.beta, slopes @ dummies)
    # A level whose outcomes are all 0 has no size of its own.
    sizes += weights * (sizes.sum() / weights.sum())
    terms = np.append(sizes @ np.abs(rows) + penalty * np.abs(fit.beta).max(), sizes @ dummies)
    require(np.all(np.abs(gradient) <= _NEAR * terms), f"The gradient at {what} is not 0.")
    yield f"The gradient at {what} is 0, by formulas that our solver does not share."
