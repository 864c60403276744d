"""The two minima and the paper's numbers."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit

from breakdown.budget import Budget
from breakdown.errors import MethodError
from breakdown.findings.gap import find_gap
from breakdown.model.kernels import Kernel
from breakdown.model.losses import LOSSES
from breakdown.model.spec import ModelSpec
from breakdown.solvers.fitting import fit_model
from breakdown.solvers.multistart import local_minima
from tests.maths.jobs import standardized
from tests.maths.reference import convex_minimum, two_clouds
from tests.shared_data import LABELS, binary_table


def gap_of(features, signs, loss, regularization, metric="euclidean", **model):
    budget = Budget("standard" if len(signs) < 1000 else "quick")
    spec = ModelSpec(LOSSES[loss], (regularization,), **model)
    return find_gap(fit_model(features, signs, spec, budget), metric, budget)


def scipy_minimum(rows, weights, regularization, against, starts):
    """The sigmoid's, with β written as its part across `against` less t·against, t ≥ 0."""
    size = rows.shape[1]
    basis, bounds = np.eye(size), [(None, None)] * size
    if against is not None:
        basis[1:, 1:] = np.linalg.qr(against[:, None], "complete")[0]
        basis[1:, 1], bounds[1] = -against, (0, None)
    rows = rows @ basis

    def objective(theta):
        losses = expit(-rows @ theta)
        gradient = -(weights * losses * (1 - losses)) @ rows
        gradient[1:] += 2 * regularization * theta[1:]
        return weights @ losses + regularization * theta[1:] @ theta[1:], gradient

    return min(minimize(objective, start, jac=True, bounds=bounds).fun for start in starts)


@pytest.mark.parametrize("name", LABELS)
def test_minima_are_no_worse_than_twenty_scipy_starts(name):
    features, signs = binary_table(name)
    gap = gap_of(features, signs, "sigmoid", 0.003, class_weight="balanced")
    rows = np.column_stack([signs, standardized(features, features) * signs[:, None]])
    starts = np.random.default_rng(0).normal(size=(20, rows.shape[1]))
    for ours, against in [(gap.fit, None), (gap.minus, gap.question.direction)]:
        theirs = scipy_minimum(rows, gap.question.problem.weights, 0.003, against, starts)
        assert ours.objective <= theirs + 1e-7


def test_jolts_reach_real_minima_when_most_rows_are_equal():
    features = np.repeat([[0.0, 0], [1, 0], [0, 1], [1, 1]], [26, 6, 5, 3], axis=0)
    noise = 0.3 * np.random.default_rng(0).normal(size=40)
    signs = np.where(features.sum(axis=1) + noise > 0.4, 1.0, -1.0)
    problem = gap_of(features, signs, "sigmoid", 0.01).question.problem
    # The sigmoid loss is below 1, so more than that is the penalty of a runaway start.
    assert max(found.objective for found in local_minima(problem, Budget())) < 1


@pytest.mark.parametrize("metric", ["euclidean", "covariance"])
def test_a_convex_gap_matches_cvxpy(metric):
    features, signs = two_clouds(3)
    gap = gap_of(features, signs, "hinge", 0.02, metric)
    problem, beta = gap.question.problem, gap.fit.beta
    against = beta if metric == "euclidean" else np.cov(problem.features.T) @ beta
    expected = (
        convex_minimum("hinge", problem, np.append(0, against))[0]
        - convex_minimum("hinge", problem)[0]
    )
    assert gap.value == pytest.approx(expected, abs=1e-6)


def test_the_covariance_angle_is_that_of_the_scores():
    question = gap_of(*two_clouds(3), "logistic", 0.02, "covariance").question
    other, features = np.array([1.0, -2, 0.5, 1]), question.problem.features
    correlation = np.corrcoef(features @ other, features @ question.reference)[0, 1]
    assert question.cosine(other) == pytest.approx(correlation)


def test_a_fit_that_was_not_global_is_replaced():
    rng = np.random.default_rng(0)
    signs = np.tile([1.0, -1.0], 30)
    features = (signs * np.where(np.arange(60) < 36, 3, -3) + rng.normal(0, 0.2, 60))[:, None]
    fitted = fit_model(features, signs, ModelSpec(LOSSES["sigmoid"], (0.003,)), Budget("quick"))
    trapped = fitted.problem.at(-fitted.solution.theta)
    gap = find_gap(replace(fitted, solution=trapped), "euclidean", Budget("quick"))
    assert gap.fit.objective == pytest.approx(fitted.solution.objective)
    assert gap.value > 0


def test_a_constant_fit_has_no_gap():
    with pytest.raises(MethodError, match="Lower `regularization`") as caught:
        gap_of(*two_clouds(0), "sigmoid", 100)
    assert caught.value.code == "degenerate_fit"


def test_the_papers_theorems():
    features, signs = two_clouds(0, dimension=2)
    linear = gap_of(features, signs, "hinge", 0.04)
    assert (linear.paper_lower_bound(), linear.paper_upper_bound()) == (0, 1)
    quadratic = gap_of(features, signs, "hinge", 0.04, kernel=Kernel("polynomial"))
    assert (quadratic.paper_lower_bound(), quadratic.paper_upper_bound()) == (0, 6)
    gaussian = gap_of(features, signs, "hinge", 0.04, kernel=Kernel("gaussian"))
    worst_loss = 1 + abs(gaussian.fit.theta[0]) + 5
    assert gaussian.paper_lower_bound() == pytest.approx(60 * gaussian.value / (4 * worst_loss))
    assert gaussian.paper_upper_bound() is None
