"""Small regressions, and their refits by statsmodels with a dummy for every level."""

from dataclasses import replace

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


FAMILIES = {
    "least_squares": sm.families.Gaussian(),
    "poisson": sm.families.Poisson(),
    "logistic": sm.families.Binomial(),
    "probit": sm.families.Binomial(sm.families.links.Probit()),
}


def counts(seed, loss, n=60, levels=(), most_trials=1, weighted=False, **fields):
    """A Poisson or a binomial with offsets."""
    rng, plain = np.random.default_rng([seed, 1]), panel(seed, n, levels, weighted)
    inputs = (plain.features - plain.features.mean(axis=0)) / plain.features.std(axis=0)
    offsets, trials = rng.normal(0, 0.2, n), rng.integers(1, most_trials + 1, n).astype(float)
    effects = sum(rng.normal(0, 0.3, n)[codes] for codes in plain.factors)
    means = FAMILIES[loss].fitted(inputs @ [0.4, -0.2] + offsets + effects + (loss == "poisson"))
    drawn = rng.poisson(means) if loss == "poisson" else rng.binomial(trials.astype(int), means)
    return replace(
        plain,
        loss=OUTCOME_LOSSES[loss],
        outcomes=drawn / trials,
        weights=plain.weights * trials,
        offsets=offsets,
        trials=trials if most_trials > 1 else None,
        **fields,
    )


def glm_of(problem, loss):
    """statsmodels' fit to the rows that have a weight. β comes first."""
    kept = problem.weights > 0
    design, weights = with_dummies(problem)[kept], problem.weights[kept] * problem.n_distinct
    model = sm.GLM(
        problem.outcomes[kept], design, FAMILIES[loss], problem.offsets[kept], var_weights=weights
    )
    return model.fit(tol=1e-13, wls_method="pinv")
