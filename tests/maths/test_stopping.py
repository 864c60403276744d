"""Limits with a `tol` hold for every fit whose gradient is that small, however it was reached."""

import itertools

import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import breakdown

TOL, C = 2e-3, 0.3
WEIGHTS = {0: 1.0, 1: 1.7}


def table(seed):
    rng = np.random.default_rng(seed)
    y = np.arange(45) % 2
    return (rng.normal(size=(45, 2)) + 1.3 * y[:, None]) * [1, 3] + [2, -4], y


def with_gradient(X, y, gradient, intercept):
    """The fit at which scikit-learn's objective has exactly this gradient."""
    rows, weights = np.insert(X, 0, 1.0 * intercept, axis=1), np.where(y, WEIGHTS[1], WEIGHTS[0])
    ridge, theta = np.diag([0 if intercept else 1, 1 / C, 1 / C]), np.zeros(3)
    target = weights.sum() * np.array(gradient) * [intercept, 1, 1]
    for _ in range(25):
        chances = expit(rows @ theta)
        hessian = (rows.T * weights * chances * (1 - chances)) @ rows + ridge
        theta -= np.linalg.solve(
            hessian, rows.T @ (weights * (chances - y)) + ridge @ theta - target
        )
    return theta


def single_corruptions(X, y, threat):
    for row in range(len(y)):
        if threat == "drop":
            yield np.delete(X, row, 0), np.delete(y, row)
        elif threat == "insert":
            yield np.vstack([X, 0.8 * X.mean(axis=0) + 0.2 * X[row]]), np.append(y, 1 - y[row])
        else:
            yield X, np.where(np.arange(len(y)) == row, 1 - y, y)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("threat", ["label_flip", "drop", "insert"])
def test_the_worst_fits_within_the_tolerance_keep_to_the_limits(threat, intercept):
    X, y = table(0)
    spec = {"loss": "logistic", "C": C, "class_weight": WEIGHTS, "standardize": False}
    radius = {"radius": 0.2 * np.linalg.norm(X - X.mean(axis=0), axis=1).max()}
    contamination = {"type": threat} | (radius if threat == "insert" else {})
    asked = {"rows": 1, "contamination": contamination, "effort": "quick"}
    exact, loose = (
        breakdown.guarantee(spec | {"fit_intercept": intercept}, X, y, tol=tol, **asked)
        for tol in (None, TOL)
    )
    corners = [*itertools.product((-TOL, TOL), repeat=3)]
    fits = np.array(
        [
            with_gradient(*bad, g, intercept)
            for bad in single_corruptions(X, y, threat)
            for g in corners
        ]
    )
    scores = fits[:, :1] + fits[:, 1:] @ X.T

    def holds(result):
        limits = result.scores()
        return np.all(
            (limits["proved_low"].to_numpy() <= scores)
            & (scores <= limits["proved_high"].to_numpy())
        )

    assert holds(loose) and (threat == "insert" or not holds(exact))
    assert 0 < loose.metrics.accuracy.proved <= ((scores > 0) == y).mean(axis=1).min() + 1e-9
    for limits, values in zip(loose.coefficients, fits[:, 1:].T, strict=True):
        assert limits.proved_low <= values.min() and values.max() <= limits.proved_high
    cleans = np.array([with_gradient(X, y, g, intercept) for g in corners])[:, 1:]
    units = [each / np.linalg.norm(each, axis=1, keepdims=True) for each in (cleans, fits[:, 1:])]
    assert np.degrees(np.arccos((units[0] @ units[1].T).min())) <= (
        loose.angle_degrees.proved or 180
    )


@pytest.mark.parametrize("solver", ["lbfgs", "newton-cg", "newton-cholesky"])
def test_a_loose_solvers_own_refits_keep_to_the_limits(solver):
    X, y = table(1)
    model = LogisticRegression(C=C, tol=1e-3, solver=solver, class_weight=WEIGHTS)
    result = breakdown.guarantee(model, X, y, rows=1, effort="quick")
    assert "solver_tolerance" in {each.code for each in result.assumptions}
    assert "exact minimum" not in result.summary
    low, high = (result.scores()[end].to_numpy() for end in ("proved_low", "proved_high"))
    for bad in single_corruptions(X, y, "label_flip"):
        scores = model.fit(*bad).decision_function(X)
        assert np.all((low <= scores) & (scores <= high))


def test_a_proof_that_cannot_take_the_tolerance_says_that_it_is_about_the_exact_minimum():
    X, y = table(1)
    gate = {"type": "metric", "metric": "accuracy", "at_least": 0.6}
    turn, metric = (
        breakdown.audit(LogisticRegression(C=C), X, y, criterion=one, effort="quick")
        for one in (None, gate)
    )
    assert turn.rows_lower > 1 and "exact minimum" in turn.summary
    assert metric.rows_lower > 1 and "exact minimum" not in metric.summary
