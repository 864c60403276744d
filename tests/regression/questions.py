"""Small regressions, and their refits by statsmodels with a dummy for every level."""

import numpy as np
import statsmodels.api as sm

from breakdown.model.outcomes import OUTCOME_LOSSES
from breakdown.model.projection import by_levels
from breakdown.model.regression import RegressionProblem
from breakdown.proof.contamination import Drop
from breakdown.proof.criteria.linear import Sign
from breakdown.proof.regression.question import RegressionQuestion, space_of
from breakdown.solvers.regression import solve_regression


def panel(seed, n=24, levels=(), weighted=False, columns=2, **fields):
    """`levels` has each factor's number of them. The groups are uneven."""
    rng = np.random.default_rng(seed)
    features = rng.standard_t(8, (n, columns)) * 10.0 ** rng.integers(-2, 3, columns) + 3
    factors = [np.unique(rng.integers(count, size=n), return_inverse=True)[1] for count in levels]
    effects = sum(rng.normal(size=n)[codes] for codes in factors)
    outcomes = features @ (1 / features.std(axis=0)) + effects + rng.standard_t(4, n)
    weights = rng.uniform(0.4, 2.5, n) if weighted else np.ones(n)
    loss, offsets = OUTCOME_LOSSES["least_squares"], np.zeros(n)
    return RegressionProblem(
        features, outcomes, weights / weights.sum(), loss, offsets, by_levels(factors), **fields
    )


def asked(problem, contamination=None):
    fit = solve_regression(problem)
    criterion = Sign(0, float(np.sign(fit.beta[0])))
    return RegressionQuestion(
        space_of(problem), problem, fit, criterion=criterion, contamination=contamination or Drop()
    )


def with_dummies(problem):
    dummies = [np.eye(codes.max() + 1)[codes] for codes in problem.factors]
    constant = np.full(problem.n_distinct, float(problem.has_intercept))
    return np.column_stack([problem.features, constant, *dummies])


def least_squares_without(problem, dropped=()):
    """β. A ridge is a few more rows."""
    design, kept = with_dummies(problem), np.delete(np.arange(problem.n_distinct), dropped)
    ridge = np.sqrt(problem.regularization) * np.eye(problem.dimension, design.shape[1])
    outcomes = np.append(problem.outcomes[kept], np.zeros(len(ridge)))
    weights = np.append(problem.weights[kept], np.ones(len(ridge)))
    fit = sm.WLS(outcomes, np.vstack([design[kept], ridge]), weights).fit(method="pinv")
    return fit.params[: problem.dimension]
